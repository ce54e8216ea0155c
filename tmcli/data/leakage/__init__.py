"""Find the rows that belong together, copies and groups, and keep them in one split."""
