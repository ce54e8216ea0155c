"""Word vectors: training them, their files, and what they say of words."""
