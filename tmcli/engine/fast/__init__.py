"""This package speeds up `transformers` models, and parity tests check that results stay equal."""
