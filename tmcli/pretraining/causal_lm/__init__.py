"""This package holds causal language models, which predict each word from those before it."""
