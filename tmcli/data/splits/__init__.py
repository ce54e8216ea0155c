"""Cut data into train, dev and test splits, and draw subsamples from them."""
