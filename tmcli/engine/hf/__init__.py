"""This package loads, inspects and runs Hugging Face `transformers` models."""
