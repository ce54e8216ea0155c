"""This package holds the checks of `tmcli check` that find faults in data without a model."""
