"""This package reads the value in a cell of a table, such as a text, list, number or date."""
