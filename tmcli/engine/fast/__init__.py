"""This package speeds up `transformers` models without changing what they compute."""
