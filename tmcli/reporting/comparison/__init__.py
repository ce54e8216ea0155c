"""Rank the runs of a comparison, and test the differences between them."""
