"""This package has a module for each command, with a function from its settings to its result."""
