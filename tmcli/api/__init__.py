"""This package lists tmcli's commands, and makes a Python API function for each of them.

The command line is built from the same list. No heavy library is imported until a command runs.
"""
