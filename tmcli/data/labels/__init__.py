"""Normalise the spelling of labels, and convert between tag schemes."""
