"""Streams a Llama-family checkpoint into a cached ONNX graph, a tensor at a time."""
