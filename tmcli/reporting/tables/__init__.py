"""This package turns results into tables for the terminal, Markdown and HTML."""
