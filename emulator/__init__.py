"""Runs, profiles and the arithmetic between them. Needs no model runtime and no page."""
