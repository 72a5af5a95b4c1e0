"""Real tokens: model backends, the engine, and the router between a small and a large model."""
