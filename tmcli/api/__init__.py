"""This package holds the command table, and makes a Python API function from each of its rows.

The command line is made from the same rows. No heavy library is imported until a command runs.
"""
