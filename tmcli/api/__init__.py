"""The command table, and the Python function that each of its rows gives.

The command line is made from the same rows. Nothing heavy is imported until a command runs.
"""
