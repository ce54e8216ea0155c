"""This package plans and supervises the runs of `tmcli compare`."""
