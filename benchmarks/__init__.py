"""Speed, memory and crash trials. Run each from the repository's root with `python -m`."""
