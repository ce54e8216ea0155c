"""The report as one file that needs nothing else."""

import shlex
from typing import Any

from tmcli.reporting.comparison.leaderboard import Leaderboard
from tmcli.reporting.comparison.leaderboard_tables import title
from tmcli.reporting.comparison.report import Report
from tmcli.reporting.comparison.results import StoredRun
from tmcli.reporting.html.charts import charts_of, styles_of
from tmcli.reporting.html.method_section import profile_of
from tmcli.reporting.html.templating import template
from tmcli.reporting.tables.table import TextTable
from tmcli.runs.comparison import Call
from tmcli.settings.fields import as_words
from tmcli.settings.resolve import as_toml
from tmcli.settings.tasks import TASKS

_TRAINING_KEYS = ("model", "regulariser", "lr", "batch_size", "steps", "max_length", "device")


def render(report: Report) -> str:
    leaderboards = [
        {
            "title": title(leaderboard),
            "verdict": report.verdict(leaderboard),
            "findings": leaderboard.findings,
            "tables": report.tables(leaderboard),
            "has_leader": leaderboard.leader is not None,
            "styles": styles_of(leaderboard),
            "charts": charts_of(leaderboard),
            "profiles": [profile_of(entry, leaderboard.leader) for entry in leaderboard.finalists],
            "facts": [_splits(leaderboard), _settings(leaderboard)],
        }
        for leaderboard in report.leaderboards
    ]
    commands = [_repeat(call) for last in report.comparisons for call in (*last.earlier, last)]
    commands += [_command(result) for result in report.results if not result.run.variant]
    return template("report.html").render(
        report=report,
        data=", ".join(dict.fromkeys(leaderboard.run.data for leaderboard in report.leaderboards)),
        leaderboards=leaderboards,
        warnings=_other_warnings(report),
        versions=sorted(
            {f"{name} {number}" for r in report.results for name, number in r.run.versions.items()}
        ),
        commands=commands,
    )


def _other_warnings(report: Report) -> list[str]:
    """Return the comparisons' warnings, but for those that a run keeps as a finding."""
    kept = {finding.summary for result in report.results for finding in result.run.findings}
    warnings = dict.fromkeys(line for record in report.comparisons for line in record.warnings)
    return [line for line in warnings if line not in kept]


def _splits(leaderboard: Leaderboard) -> TextTable:
    run = leaderboard.finalists[0].first.run
    is_cut = any(split.origin for split in run.splits.values())
    rows = [
        [
            name,
            split.origin
            or (
                "drawn"
                if split.sampled_from
                else "the rest"
                if is_cut and name == "train"
                else "as given"
            ),
            split.fingerprint,
            f"{split.size:,}" + (f" of {split.sampled_from:,}" if split.sampled_from else ""),
        ]
        for name, split in run.splits.items()
    ]
    texts = [" + ".join(run.settings["text_column"]), run.settings.get("pair_column")]
    columns = f"Text: {' with '.join(filter(None, texts))}. Label: {run.settings['label_column']}."
    return TextTable(
        f"Splits of {leaderboard.finalists[0].first.folder.name}",
        ["Split", "Origin", "Fingerprint", "Examples"],
        rows,
        3,
        [columns],
    )


def _settings(leaderboard: Leaderboard) -> TextTable:
    rows = []
    for entry in leaderboard.finalists:
        settings = entry.first.run.settings
        shown = (
            f"{key} {settings[key]}" for key in _TRAINING_KEYS if settings.get(key) is not None
        )
        rows.append([entry.name, ", ".join(shown), str(entry.first.folder)])
    return TextTable(
        "Settings at the largest budget",
        ["Method", "Settings", "Folder"],
        rows,
        3,
        ["Each run.json has them all."],
    )


def _repeat(call: Call) -> str:
    return _with_file(call.command, {"variants": call.variants}) if call.variants else call.command


def _with_file(command: str, tables: dict[str, Any]) -> str:
    return f"{command} --config settings.toml\n\n# settings.toml\n{as_toml(tables).strip()}"


def _command(result: StoredRun) -> str:
    """Return the command line that made a run which is no part of a comparison."""
    run, settings = result.run, result.run.settings
    options = run.requested | {key: settings[key] for key in ("dev", "test") if settings.get(key)}
    words = [run.data]
    if run.command == "export":
        # The rest of an export's record is that of the model which was exported.
        words, options = [str(run.started_from)], {"int8": True} if settings["int8"] else {}
    elif run.command == "tune":
        options["trials"] = run.training["tuning"]["trials"]
    elif run.command == "distill":
        words = [options.pop("teacher"), run.data]
    elif run.task not in TASKS:
        words = list(settings["corpus"])
    tables = {}
    for key, value in options.items():
        parts = value if isinstance(value, list) else [value]
        if any(isinstance(part, dict) for part in parts):
            tables[key] = value
            continue
        words += as_words(key, value)
    command = shlex.join(["tmcli", *str(run.command).split(), *words, "-o", str(result.folder)])
    return _with_file(command, tables) if tables else command
