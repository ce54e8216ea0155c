"""This package exports transformer models to ONNX, and runs the exports without torch."""
