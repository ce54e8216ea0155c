"""This package measures, without labels, how new texts differ from a model's own data."""
