"""The one training loop, and the ways to run an encoder."""
