"""This package declares every setting of every command once, as a dataclass field.

That field determines the setting's flag, its key in a --config file, its entry in a trained model's
`run.json` and its row in `docs/commands.md`.
"""
