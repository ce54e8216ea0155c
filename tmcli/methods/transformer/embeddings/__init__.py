"""These modules extract and cache a transformer's embeddings, and define the heads on them."""
