"""Pretrain a masked language model such as BERT."""
