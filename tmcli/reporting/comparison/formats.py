"""This module renders a report as JSON, spreadsheet rows, Markdown, LaTeX or HTML."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from tmcli.reporting.comparison.leaderboard import Leaderboard
from tmcli.reporting.comparison.leaderboard_tables import leaderboard_title, row_figures
from tmcli.reporting.comparison.report import Report
from tmcli.reporting.tables.runs import findings_tables
from tmcli.reporting.tables.table import TextTable, visible

_LATEX_ESCAPES = {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    # At the start of a row, these two would be read as part of the line break before it.
    "[": "{[}",
    "*": "{*}",
} | {character: f"\\{character}" for character in "#$%&_{}"}


def as_object(report: Report) -> dict[str, Any]:
    """Return the report as the JSON object that --json prints."""
    return {
        "comparisons": [
            {
                "data": leaderboard.run.data,
                "task": leaderboard.run.task,
                "headline_metric": leaderboard.run.headline_metric,
                "best": leaderboard.leader.name if leaderboard.leader else None,
                "model": str(report.decision(leaderboard).folder or "") or None,
                "decision": report.decision(leaderboard).as_table().notes,
                "forecast": [asdict(one) for one in report.decision(leaderboard).forecasts],
                "verdict": report.verdict(leaderboard),
                "findings": leaderboard.findings,
                "results": _result_rows(leaderboard),
            }
            for leaderboard in report.leaderboards
        ],
        "missing": [
            missing.model_dump()
            for comparison in report.comparisons.values()
            for missing in comparison.missing
        ],
        "runs": [
            {"folder": str(stored.folder), **stored.run.model_dump()}
            for stored in report.stored_runs
        ],
    }


def as_rows(report: Report) -> tuple[list[str], list[list[Any]]]:
    """Return the report's column names and rows for a spreadsheet.

    There is a row for each method and training-set size. A run that has no stored predictions gets
    a row with the scores from its `run.json`.
    """
    rows = [
        {
            "test_set": leaderboard_title(leaderboard),
            "metric": leaderboard.run.headline_metric,
            **row,
            "never_predicted": "; ".join(row["never_predicted"] or ()),
            "findings": " ".join(leaderboard.findings),
        }
        for leaderboard in report.leaderboards
        for row in _result_rows(leaderboard)
    ]
    for stored in report.other_runs:
        run = stored.run
        metric = run.headline_metric
        scores = {split: (metrics or {}).get(metric) for split, metrics in run.metrics.items()}
        rows.append(
            {
                "test_set": run.data,
                "metric": metric,
                "method": run.method,
                **scores,
                "folder": str(stored.folder),
                "findings": " ".join(finding.summary for finding in run.findings),
            }
        )
    columns = list(dict.fromkeys(key for row in rows for key in row))
    return columns, [[row.get(key) for key in columns] for row in rows]


def _result_rows(leaderboard: Leaderboard) -> list[dict[str, Any]]:
    """Return a dictionary of scores, timings and sizes for each method at each training-set size.

    In each dictionary, `leader` names the best method on dev, and `difference` is the test score
    minus that method's. A method's result at its largest size is compared with the other methods at
    their largest sizes. Any other result is compared with those of the same size.
    """
    figures: dict[int, dict[str, Any]] = {}
    for ranking in leaderboard.rankings:
        leader = ranking[0].result.name if leaderboard.can_rank else None
        for row in ranking:
            figures.setdefault(id(row.result), row_figures(row) | {"leader": leader})
    return list(figures.values())


def _json(report: Report) -> str:
    return json.dumps(as_object(report), indent=2) + "\n"


def _markdown(report: Report) -> str:
    tables = []
    for leaderboard in report.leaderboards:
        tables.append(report.decision(leaderboard).as_table(f"Decision for {leaderboard.run.data}"))
        tables.append(TextTable("Verdict", [], [], notes=report.verdict(leaderboard)))
        tables += report.tables(leaderboard)
        tables += findings_tables(leaderboard.findings) + report.caveat_tables(leaderboard)
    tables += report.other_tables
    tables += report.caveat_tables(None)
    return "\n".join(["# Results\n", *(table.markdown() for table in tables)])


def _latex(report: Report) -> str:
    tables = []
    for leaderboard in report.leaderboards:
        first, *others = report.tables(leaderboard)
        tables += [replace(first, notes=[*first.notes, *leaderboard.findings]), *others]
    tables += report.other_tables
    preamble = "% Needs \\usepackage{booktabs,adjustbox}.\n"
    return "\n".join([preamble, *(_latex_table(table) for table in tables)])


def _latex_escaped(text: str) -> str:
    """Return a text on one line, with the characters that LaTeX would interpret escaped."""
    line = visible(" ".join(text.split()))
    escaped = "".join(_LATEX_ESCAPES.get(character, character) for character in line)
    # LaTeX would join consecutive hyphens, as in --seeds, into a dash.
    return re.sub("-(?=-)", "-{}", escaped)


def _latex_row(cells: list[str]) -> str:
    return " & ".join(_latex_escaped(cell) for cell in cells) + r" \\"


def _latex_table(table: TextTable) -> str:
    """Return a `booktabs` table, with the title and the notes as its caption."""
    alignments = "l" * table.text_columns + "r" * (len(table.columns) - table.text_columns)
    caption = _latex_escaped(" ".join([f"{table.title}.", *table.notes]))
    lines = [
        r"\begin{table}",
        r"\centering\footnotesize",
        rf"\caption{{{caption}}}",
        r"\begin{adjustbox}{max width=\linewidth}",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        _latex_row(table.columns),
        r"\midrule",
        *(_latex_row(row) for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{adjustbox}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _html(report: Report) -> str:
    from tmcli.reporting.html.render import render

    return render(report)


TEXT_RENDERERS: dict[str, Callable[[Report], str]] = {
    ".html": _html,
    ".md": _markdown,
    ".tex": _latex,
    ".json": _json,
}
"""This maps a file extension to the function that renders a report as the text of such a file."""
