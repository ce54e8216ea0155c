"""Learning from plain text."""
