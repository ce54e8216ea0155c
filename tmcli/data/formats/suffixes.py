"""This module lists the file endings of every input format. Add a new format's endings here."""

CSV = ".csv"
TSV = ".tsv"
EXCEL = (".xlsx", ".xlsm")
JSON = (".json", ".jsonl", ".ndjson")
PARQUET = ".parquet"
CONLLU = ".conllu"
CONLL = (".conll", ".iob", ".iob2", ".bio", ".bioes")

GENERAL_TABLES = (CSV, TSV, *EXCEL, *JSON, PARQUET)
"""These are the endings of the table formats in which a file may have any columns."""
DATA_SETS = (*GENERAL_TABLES, CONLLU, *CONLL)
"""A file with one of these endings holds many examples, and is never a single text."""
UNSUPPORTED = (".xls", ".ods", ".numbers", ".docx", ".pdf", ".zip", ".spacy")
"""A file with one of these endings is refused, with advice to convert it."""
