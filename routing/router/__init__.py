"""Decides which of the small model's tokens the large model should write instead."""
