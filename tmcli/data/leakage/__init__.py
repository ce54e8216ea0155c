"""This package prevents data leakage by keeping duplicates and groups of rows in one split."""
