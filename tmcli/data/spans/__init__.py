"""This package reads entities that are given as offsets into a text."""
