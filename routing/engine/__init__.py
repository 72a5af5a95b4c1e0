"""Turns requests into timed tokens. `engine.Engine` is the front, and the rest is what it is made of."""
