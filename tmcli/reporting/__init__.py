"""This package makes tables, charts and pages from run folders alone, without loading a model."""
