"""A report in each form that it can be written in."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tmcli.reporting.comparison.leaderboard import Leaderboard
from tmcli.reporting.comparison.leaderboard_tables import figures, title
from tmcli.reporting.comparison.report import Report
from tmcli.reporting.tables.runs import findings_tables
from tmcli.reporting.tables.table import TextTable, visible

_LATEX = {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    # At the start of a row, these would be read as part of the line break before.
    "[": "{[}",
    "*": "{*}",
    "-": "-{}",
} | {sign: f"\\{sign}" for sign in "#$%&_{}"}


def as_object(report: Report) -> dict[str, Any]:
    return {
        "comparisons": [
            {
                "data": leaderboard.run.data,
                "task": leaderboard.run.task,
                "headline_metric": leaderboard.run.headline_metric,
                "best": leaderboard.leader and leaderboard.leader.name,
                "verdict": report.verdict(leaderboard),
                "findings": leaderboard.findings,
                "results": _results(leaderboard),
            }
            for leaderboard in report.leaderboards
        ],
        "missing": [
            entry.model_dump() for record in report.comparisons for entry in record.missing
        ],
        "runs": [
            {"folder": str(result.folder), **result.run.model_dump()} for result in report.results
        ],
    }


def as_rows(report: Report) -> tuple[list[str], list[list[Any]]]:
    """One row for each method and budget. Runs with no predictions give what `run.json` has."""
    rows = [
        {"test_set": title(leaderboard), "metric": leaderboard.run.headline_metric}
        | row
        | {
            "never_predicted": "; ".join(row["never_predicted"] or ()),
            "findings": " ".join(leaderboard.findings),
        }
        for leaderboard in report.leaderboards
        for row in _results(leaderboard)
    ]
    for result in report.others:
        run, metric = result.run, result.run.headline_metric
        scores = {split: (metrics or {}).get(metric) for split, metrics in run.metrics.items()}
        rows.append(
            {
                "test_set": run.data,
                "metric": metric,
                "method": run.method,
                **scores,
                "folder": str(result.folder),
                "findings": " ".join(finding.summary for finding in run.findings),
            }
        )
    columns = [*dict.fromkeys(key for row in rows for key in row)]
    return columns, [[row.get(key) for key in columns] for row in rows]


def _results(leaderboard: Leaderboard) -> list[dict[str, Any]]:
    """Each entry once, in the first table that has it."""
    rows: dict[int, dict[str, Any]] = {}
    for standings in leaderboard.standings:
        leader = standings[0].entry.name if leaderboard.can_rank else None
        for standing in standings:
            rows.setdefault(id(standing.entry), figures(standing) | {"leader": leader})
    return [*rows.values()]


def _markdown(report: Report) -> str:
    tables = []
    for leaderboard in report.leaderboards:
        tables += [
            TextTable("Verdict", [], [], notes=report.verdict(leaderboard)),
            *report.tables(leaderboard),
        ]
        tables += findings_tables(leaderboard.findings)
    notes = (("Not in this report", report.caveats), ("To ship", report.shipped))
    tables += [
        *report.other_tables,
        *(TextTable(name, [], [], notes=lines) for name, lines in notes if lines),
    ]
    return "\n".join(["# Results\n", *(table.markdown() for table in tables)])


def _latex(report: Report) -> str:
    tables = []
    for leaderboard in report.leaderboards:
        first, *others = report.tables(leaderboard)
        tables += [replace(first, notes=[*first.notes, *leaderboard.findings]), *others]
    return "\n".join(
        [
            "% Needs \\usepackage{booktabs,adjustbox}.\n",
            *map(_latex_table, tables + report.other_tables),
        ]
    )


def _latex_table(table: TextTable) -> str:
    def escaped(text: str) -> str:
        plain = visible(" ".join(text.split()))
        return "".join(
            _LATEX.get(c, c) if c != "-" or plain[at + 1 : at + 2] == "-" else c
            for at, c in enumerate(plain)
        )

    head, *body = (" & ".join(map(escaped, row)) + r" \\" for row in (table.columns, *table.rows))
    sides = "l" * table.text_columns + "r" * (len(table.columns) - table.text_columns)
    caption = escaped(" ".join([f"{table.title}.", *table.notes]))
    lines = [
        r"\begin{table}",
        r"\centering\footnotesize",
        rf"\caption{{{caption}}}",
        r"\begin{adjustbox}{max width=\linewidth}",
        rf"\begin{{tabular}}{{{sides}}}",
    ]
    lines += [
        r"\toprule",
        head,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{adjustbox}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _html(report: Report) -> str:
    from tmcli.reporting.html.render import render

    return render(report)


TEXTS: dict[str, Callable[[Report], str]] = {
    ".html": _html,
    ".md": _markdown,
    ".tex": _latex,
    ".json": lambda report: json.dumps(as_object(report), indent=2) + "\n",
}
