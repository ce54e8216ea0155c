"""This package fine-tunes a transformer, with its head, LoRA, freezing and auxiliary tasks."""
