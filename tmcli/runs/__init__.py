"""This package writes, reads, checks and migrates run folders."""
