"""Profiles, the times that they give, and fitting them to measured runs."""
