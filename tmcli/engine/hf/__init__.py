"""Load, inspect and run Hugging Face `transformers` models."""
