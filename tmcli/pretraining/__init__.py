"""This package trains language models, subword vocabularies and word vectors on plain text."""
