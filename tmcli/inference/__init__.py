"""Load a trained model, and predict, explain, export or serve with it."""
