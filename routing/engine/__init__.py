"""Turns requests into timed tokens. Small, large and routed are policies of one step."""
