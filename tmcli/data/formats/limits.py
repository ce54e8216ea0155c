"""This module sets the limits on the size of the input.

They are far above what real data needs, and stop a malformed file from exhausting memory or time.
"""

from contextvars import ContextVar

factor: ContextVar[int] = ContextVar("limit_factor", default=1)
"""This is the current command's --limit-factor."""
REMEDY = "If the machine has the memory, --limit-factor 10 raises this limit tenfold."


def raised(limit: int) -> int:
    """Return one of the limits below, multiplied by --limit-factor."""
    return limit * factor.get()


LINE_CHARACTERS = 8_000_000
"""This is the most characters that one line, or one cell, may have."""
FREE_CHARACTERS = 200_000_000
MEAN_LINE_CHARACTERS = 200_000
"""Beyond its first `FREE_CHARACTERS`, a file's lines may be this long on average."""
COLUMNS = 20_000
"""This is the most cells that one row may have."""
LABELS = 5_000
"""This is the most distinct labels that one file may have."""
EXAMPLES = 10_000_000
"""This is the most labelled rows that one file may have. They are all held in memory."""
WHOLE_JSON_CHARACTERS = 150_000_000
"""This is the most characters allowed in a JSON file that must be parsed all at once.

A JSON Lines file is streamed, so it may be of any size.
"""
WHOLE_JSON_CONTAINERS = 5_000_000
"""This is the most objects and arrays in such a file."""
UNPACKED_EXCEL_BYTES = 500_000_000
"""This is the largest size that an Excel workbook may have once it is unzipped."""
YAML_CHARACTERS = 20_000_000
"""This is the most characters allowed in a YAML file."""
NESTING = 200
"""This is the deepest nesting allowed in a YAML file. The JSON parser has the same, fixed limit."""
BAD_ROWS = 100_000
"""This is the most rows of one file that may be unreadable, even with --skip-bad-rows."""
LINEAR_WEIGHTS = 100_000_000
"""A linear model keeps only its commonest features if features times labels would exceed this."""
ONE_VS_REST_LABELS = 1_000
"""This is the most labels for a linear model that is trained by optimisation, such as the SVM."""
