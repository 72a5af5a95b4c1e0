"""Each API reads its request into an `Ask`, and writes a reply's deltas in its own shape."""
