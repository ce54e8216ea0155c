"""This package normalises label spellings, converts tag schemes, and detects class imbalance."""
