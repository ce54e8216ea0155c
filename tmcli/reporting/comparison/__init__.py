"""This package ranks the runs of a comparison, and tests the differences between them."""
