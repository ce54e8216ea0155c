"""The parts of `tmcli compare`."""
