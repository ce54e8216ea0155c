"""Language models that predict each word from those before it."""
