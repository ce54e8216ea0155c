"""This package holds the methods that use a pretrained transformer, fine-tuned or frozen."""
