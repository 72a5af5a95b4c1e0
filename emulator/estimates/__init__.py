"""The speed of any model on any hardware, from their specifications."""
