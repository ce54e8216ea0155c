"""This package normalises raw text, and splits it into words and sentences."""
