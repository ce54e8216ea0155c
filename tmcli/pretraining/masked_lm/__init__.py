"""This package pretrains a masked language model such as BERT."""
