"""The text that is streamed: prompts, scripted replies, and cutting text into tokens."""
