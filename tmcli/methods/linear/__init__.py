"""This package holds the linear models on sparse features. It never imports torch."""
