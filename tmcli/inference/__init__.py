"""This package loads a trained model, and predicts, explains, exports or serves with it."""
