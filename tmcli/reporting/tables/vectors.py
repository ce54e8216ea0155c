"""What word vectors say, as tables."""

from typing import Any

from tmcli.reporting.tables.table import TextTable


def nearest_table(title: str, nearest: list[dict[str, Any]]) -> TextTable:
    return TextTable(
        title, ["Word", "Cosine"], [[one["word"], f"{one['cosine']:.3f}"] for one in nearest]
    )


def question_tables(files: list[dict[str, Any]]) -> list[TextTable]:
    """A row for each file, after the sections of any analogies."""
    sections = [
        TextTable(
            one["file"],
            ["Section", "Scored", "Accuracy %"],
            [[name, f"{own['n']:,}", _percent(own["accuracy"])] for name, own in parts.items()],
        )
        for one in files
        if (parts := one.get("sections"))
    ]
    rows = [
        [
            one["file"],
            f"{one['n']:,} of {one['questions']:,}",
            _percent(one["coverage"]),
            _percent(one.get("accuracy")),
            "-" if one.get("spearman") is None else f"{one['spearman']:.3f}",
        ]
        for one in files
    ]
    columns = ["File", "Scored", "Coverage %", "Accuracy %", "Spearman"]
    note = "Questions with an unknown word are not scored, so compare scores only at like coverage."
    blank = any(one.get("spearman", 0) is None for one in files)
    notes = [note, *["A correlation needs more known pairs, with different scores."] * blank]
    return [*sections, TextTable("Word vectors", columns, rows, notes=notes)]


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"
