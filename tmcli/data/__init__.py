"""Readers, splits and tag schemes. Knows no model."""
