"""One module per verb: plain functions from typed settings to a result."""
