"""This package trains an encoder so that two crops of one document get similar embeddings."""
