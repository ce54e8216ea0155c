"""Normalise raw text and split it into words and sentences."""
