"""This package is the command line. No other package prints to the terminal or exits."""
