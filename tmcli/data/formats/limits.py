"""How much a file may hold. Each limit lies well above real use, and bounds memory or time."""

LINE_CHARACTERS = 8_000_000
"""Also of one cell."""
COLUMNS = 20_000
LABELS = 5_000
WHOLE_JSON_CHARACTERS = 150_000_000
"""A JSON array is parsed in one piece. JSON Lines may be of any size."""
UNPACKED_EXCEL_BYTES = 500_000_000
