"""Metrics. Knows no model."""
