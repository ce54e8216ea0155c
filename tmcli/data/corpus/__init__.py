"""Read plain text without labels."""
