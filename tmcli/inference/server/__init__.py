"""The web application behind `tmcli serve`."""
