"""The run folder: write, read, versions."""
