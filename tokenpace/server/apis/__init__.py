"""Each API reads its request into an `Ask`, and writes a reply's steps in its own shape."""
