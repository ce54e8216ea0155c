"""Read another tool's predictions, or several annotators' labels, and align them by row."""
