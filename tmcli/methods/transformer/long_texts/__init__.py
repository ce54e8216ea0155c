"""This package handles inputs that are longer than a transformer's maximum length."""
