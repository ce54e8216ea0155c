"""This package finds out which words drove a model's prediction, for `tmcli explain`."""
