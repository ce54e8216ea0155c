"""This package defines the tagging tasks, and how their tags are decoded and scored."""
