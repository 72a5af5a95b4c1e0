"""Timed requests under a plan of repeats, prompt lengths and load, against an endpoint or the local engine."""
