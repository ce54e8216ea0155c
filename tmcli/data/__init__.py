"""This package reads, checks and splits data sets. It does not depend on any model."""
