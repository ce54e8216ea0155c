"""This package holds the training loop, and the code that loads and runs neural encoders."""
