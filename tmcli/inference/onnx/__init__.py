"""Encoders as ONNX graphs: writing them, and running them without torch."""
