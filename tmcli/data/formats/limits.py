"""This module sets the limits on what an input file may hold.

Each limit is far above real use, and bounds memory or time.
"""

LINE_CHARACTERS = 8_000_000
"""This is the most characters that one line, or one cell, may have."""
COLUMNS = 20_000
"""This is the most cells that one row may have."""
LABELS = 5_000
"""This is the most distinct labels that one file may have."""
WHOLE_JSON_CHARACTERS = 150_000_000
"""This is the most characters in a JSON array, which is parsed whole.

A JSON Lines file may be of any size.
"""
UNPACKED_EXCEL_BYTES = 500_000_000
"""This is the largest size that an Excel workbook may have once it is unzipped."""
