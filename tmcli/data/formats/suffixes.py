"""This module lists the file extensions of every input format. Add new formats here."""

CSV = ".csv"
TSV = ".tsv"
EXCEL = (".xlsx", ".xlsm")
JSON = (".json", ".jsonl", ".ndjson")
PARQUET = ".parquet"
CONLLU = ".conllu"
CONLL = (".conll", ".iob", ".iob2", ".bio", ".bioes", ".biluo", ".bmes")
YAML = (".yml", ".yaml")

GENERAL_TABLES = (CSV, TSV, *EXCEL, *JSON, PARQUET)
"""These are the extensions of the table formats with no fixed columns, unlike CoNLL-U."""
DATA_SETS = (*GENERAL_TABLES, CONLLU, *CONLL)
"""A file with one of these extensions holds many examples, and is never a single text."""
UNSUPPORTED = (".xls", ".ods", ".numbers", ".docx", ".pdf", ".zip")
"""A file with one of these extensions is refused, with advice to convert it."""
