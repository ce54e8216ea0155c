"""Linear models on sparse features. Nothing here imports torch."""
