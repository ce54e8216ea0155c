"""Networks over whole words: the small baselines, and ULMFiT's classifier."""
