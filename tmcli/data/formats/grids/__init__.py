"""This package reads the files whose rows are plain cells: CSV, TSV and Excel."""
