"""This package holds the word-level neural networks: the small baselines and ULMFiT."""
