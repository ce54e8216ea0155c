"""This module sets the size limits on input files.

They are far above what real data needs, and stop a malformed file from exhausting memory or time.
"""

LINE_CHARACTERS = 8_000_000
"""This is the most characters that one line, or one cell, may have."""
COLUMNS = 20_000
"""This is the most cells that one row may have."""
LABELS = 5_000
"""This is the most distinct labels that one file may have."""
WHOLE_JSON_CHARACTERS = 150_000_000
"""This is the most characters allowed in a JSON file that must be parsed all at once.

A JSON Lines file is streamed, so it may be of any size.
"""
UNPACKED_EXCEL_BYTES = 500_000_000
"""This is the largest size that an Excel workbook may have once it is unzipped."""
YAML_CHARACTERS = 20_000_000
"""This is the most characters allowed in a YAML file."""
NESTING = 200
"""This is the deepest nesting allowed in a YAML file. The JSON parser has the same limit."""
BAD_ROWS = 100_000
"""This is the most rows of one file that may be unreadable, even with --skip-bad-rows."""
