"""This package declares every setting once.

A setting's flag, its TOML key, its entry in `run.json` and its row in the command reference all
follow from that declaration.
"""
