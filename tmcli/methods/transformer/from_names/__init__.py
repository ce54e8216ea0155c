"""These methods learn from the names and descriptions of the classes, with few or no labels."""
