"""This package reads another tool's predictions or annotators' labels, and aligns the rows."""
