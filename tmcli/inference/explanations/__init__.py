"""Which words drove a prediction."""
