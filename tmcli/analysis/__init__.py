"""This package studies unlabelled texts, to choose which to label."""
