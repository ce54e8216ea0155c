"""This package holds the web application behind `tmcli serve`."""
