"""This module makes tables of word vectors' nearest neighbours and benchmark scores."""

from typing import Any

from tmcli.reporting.tables.table import TextTable


def nearest_table(title: str, nearest: list[dict[str, Any]]) -> TextTable:
    """Return a table of the nearest words to a query, with their cosine similarities."""
    rows = [[neighbour["word"], f"{neighbour['cosine']:.3f}"] for neighbour in nearest]
    return TextTable(title, ["Word", "Cosine"], rows)


def benchmark_tables(results: list[dict[str, Any]]) -> list[TextTable]:
    """Return tables of word vectors' scores on analogy and word-similarity benchmarks.

    `results` has an item for each benchmark file. Each analogy file gets a table of its accuracy by
    section. The last table is a summary, with a row for each file.
    """
    tables = []
    for result in results:
        if sections := result.get("sections"):
            rows = [
                [name, f"{section['n']:,}", _percent(section["accuracy"])]
                for name, section in sections.items()
            ]
            tables.append(TextTable(result["file"], ["Section", "Scored", "Accuracy %"], rows))
    rows = [
        [
            result["file"],
            f"{result['n']:,} of {result['questions']:,}",
            _percent(result["coverage"]),
            _percent(result.get("accuracy")),
            "-" if result.get("spearman") is None else f"{result['spearman']:.3f}",
        ]
        for result in results
    ]
    columns = ["File", "Scored", "Coverage %", "Accuracy %", "Spearman"]
    notes = [
        "Questions with an unknown word are not scored, so compare scores only at like coverage."
    ]
    if any("spearman" in result and result["spearman"] is None for result in results):
        notes.append("A correlation needs more known pairs, with different scores.")
    return [*tables, TextTable("Word vectors", columns, rows, notes=notes)]


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"
