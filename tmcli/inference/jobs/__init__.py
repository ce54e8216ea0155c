"""This package runs `predict` and `embed` block by block, resumably and on a cluster."""
