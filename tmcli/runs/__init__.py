"""This package writes, reads, verifies and migrates runs.

A run is the output folder of a training command. It holds the model, its results and `run.json`.
"""
