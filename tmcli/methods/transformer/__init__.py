"""Pretrained encoders, fine-tuned or frozen."""
