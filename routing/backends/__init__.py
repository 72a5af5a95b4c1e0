"""Ways to run a model, all behind `interface.Backend`."""
