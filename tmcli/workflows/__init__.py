"""This package implements each command as a function that takes settings and returns a result."""
