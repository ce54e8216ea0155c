"""This module runs the command line for `python -m tmcli`."""

from tmcli.cli.app import main

main()
