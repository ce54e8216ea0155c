"""Every setting, declared once. Its flag, its TOML key and its entry in `run.json` follow."""
