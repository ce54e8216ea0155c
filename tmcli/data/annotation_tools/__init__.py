"""This package handles the files of annotation tools, with one module for each tool."""
