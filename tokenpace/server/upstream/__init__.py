"""Replies from another server, held back to a profile's schedule."""
