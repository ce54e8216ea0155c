"""Handle inputs that are longer than a transformer's limit."""
