"""This package makes stratified train, dev and test splits, folds and subsamples."""
