"""Profiles: the latency model, its schedule, its fit to measured runs, and the presets."""
