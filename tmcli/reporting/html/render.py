"""This module renders a report as one self-contained HTML page."""

import base64
import hashlib
import shlex
from importlib import resources
from typing import Any

from markupsafe import Markup

from tmcli.reporting.comparison.confusions import suspect_labels
from tmcli.reporting.comparison.decision import full_name
from tmcli.reporting.comparison.leaderboard import Leaderboard
from tmcli.reporting.comparison.leaderboard_tables import leaderboard_title
from tmcli.reporting.comparison.report import Report
from tmcli.reporting.comparison.results import StoredRun
from tmcli.reporting.html.charts import charts_of, styles_of
from tmcli.reporting.html.method_section import method_section
from tmcli.reporting.html.templating import template
from tmcli.reporting.tables.table import TextTable
from tmcli.runs.comparison import Call
from tmcli.runs.record import Run
from tmcli.settings.fields import as_cli_arguments
from tmcli.settings.resolve import as_toml
from tmcli.settings.tasks import TASKS

# A run records the content of these files, and does not list their names as `requested`.
_FILE_OPTIONS = ("dev", "test", "add", "classes")
_SETTINGS_SHOWN = ("model", "regulariser", "lr", "batch_size", "steps", "max_length", "device")


def render(report: Report) -> str:
    """Return the report as an HTML page, with its styles and charts embedded."""
    leaderboards = [_leaderboard_parts(report, leaderboard) for leaderboard in report.leaderboards]
    commands = [
        _comparison_command(call)
        for comparison in report.comparisons.values()
        for call in (*comparison.earlier, comparison)
    ]
    commands += [_run_command(stored) for stored in report.stored_runs if not stored.run.variant]
    versions = {
        f"{library} {version}"
        for stored in report.stored_runs
        for library, version in stored.run.versions.items()
    }
    # The page's security policy allows this one script, by its digest.
    script = (
        resources.files(__package__).joinpath("templates/tables.js").read_text(encoding="utf-8")
    )
    return template("report.html").render(
        report=report,
        data=", ".join(dict.fromkeys(leaderboard.run.data for leaderboard in report.leaderboards)),
        leaderboards=leaderboards,
        script=Markup(script),
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        versions=sorted(versions),
        commands=commands,
    )


def _leaderboard_parts(report: Report, leaderboard: Leaderboard) -> dict[str, Any]:
    """Return everything that the page shows about one data set."""
    finalists = leaderboard.finalists
    suspect_count, suspects = suspect_labels(finalists[0], finalists)
    return {
        "title": leaderboard_title(leaderboard),
        "data": leaderboard.run.data,
        "decision": report.decision(leaderboard),
        "verdict": report.verdict(leaderboard),
        "findings": leaderboard.findings,
        "caveats": report.caveats(leaderboard),
        "warnings": report.warnings(leaderboard),
        "tables": report.tables(leaderboard),
        "has_leader": leaderboard.leader is not None,
        "styles": styles_of(leaderboard),
        "full_names": {result.name: full_name(result) for result in finalists},
        "charts": charts_of(leaderboard),
        "sections": [method_section(result, leaderboard.leader) for result in finalists],
        "suspect_count": suspect_count,
        "suspects": suspects,
        "setup_tables": [_splits_table(leaderboard), _settings_table(leaderboard)],
    }


def _splits_table(leaderboard: Leaderboard) -> TextTable:
    """Return a table of the origin, content hash and size of each split of the top-ranked run."""
    stored = leaderboard.finalists[0].first
    run = stored.run
    rows = []
    for name, split in run.splits.items():
        size = f"{split.size:,}"
        if split.sampled_from:
            size += f" of {split.sampled_from:,}"
        rows.append([name, _split_origin(run, name), split.fingerprint, size])
    text_columns = [" + ".join(run.settings["text_column"]), run.settings.get("pair_column")]
    texts = " with ".join(column for column in text_columns if column)
    return TextTable(
        f"Splits of {stored.folder.name}",
        ["Split", "Origin", "Fingerprint", "Examples"],
        rows,
        text_columns=3,
        notes=[f"Text: {texts}. Label: {run.settings['label_column']}."],
    )


def _split_origin(run: Run, name: str) -> str:
    """Return a few words on where the examples of one of a run's splits came from."""
    split = run.splits[name]
    if split.origin:
        return split.origin
    if split.sampled_from:
        return "sampled"
    if name == "train" and any(other.origin for other in run.splits.values()):
        return "the rest"
    return "as given"


def _settings_table(leaderboard: Leaderboard) -> TextTable:
    """Return a table of each method's main hyperparameters at its largest training-set size."""
    rows = []
    for result in leaderboard.finalists:
        settings = result.first.run.settings
        shown = (
            f"{key} {settings[key]}" for key in _SETTINGS_SHOWN if settings.get(key) is not None
        )
        rows.append([result.name, ", ".join(shown), str(result.first.folder)])
    return TextTable(
        "Settings at the largest training size",
        ["Method", "Settings", "Folder"],
        rows,
        text_columns=3,
        notes=["Each run's run.json has all of its settings."],
    )


def _comparison_command(call: Call) -> str:
    """Return the command line that repeats one call of `tmcli compare`.

    If the command took the configurations to compare from the `[variants]` table of a config file,
    that table's TOML text is shown below the command line.
    """
    if call.variants:
        return _with_config_file(call.command, {"variants": call.variants})
    return call.command


def _with_config_file(command: str, tables: dict[str, Any]) -> str:
    """Return `command` with `--config settings.toml` added, and that file's text below it.

    `tables` holds the settings to put in the file. Nothing is written to disk.
    """
    return f"{command} --config settings.toml\n\n# settings.toml\n{as_toml(tables).strip()}"


def _run_command(stored: StoredRun) -> str:
    """Return the `tmcli` command line that reproduces a model, rebuilt from its `run.json`.

    This is for models that were not trained by `tmcli compare`.
    """
    run = stored.run
    settings = run.settings
    options = run.requested | {key: settings[key] for key in _FILE_OPTIONS if settings.get(key)}
    arguments = [run.data]
    if run.command == "export":
        # The rest of an export's record is that of the model which was exported.
        arguments = [str(run.started_from)]
        options = {"int8": True} if settings["int8"] else {}
    elif run.command == "calibrate" and run.calibration and (rule := run.abstention):
        arguments = list(filter(None, [run.calibration["model"], run.calibration["data"]]))
        options = rule.model_dump(include={"target_precision", "confidence", "unknown_rate"})
        if rule.by_class is not None:
            options["per_class"] = True
    elif run.command == "zeroshot":
        options.pop("classes", None)
    elif run.command == "tune":
        options["trials"] = run.training["tuning"]["trials"]
    elif run.command == "distill":
        arguments = [options.pop("teacher"), run.data]
    elif run.task not in TASKS:
        arguments = list(settings["corpus"])
    # An option that holds a table has no form on the command line, and goes in a TOML file.
    tables = {}
    for key, value in options.items():
        items = value if isinstance(value, list) else [value]
        if any(isinstance(item, dict) for item in items):
            tables[key] = value
        else:
            arguments += as_cli_arguments(key, value)
    command = shlex.join(["tmcli", *str(run.command).split(), *arguments, "-o", str(stored.folder)])
    return _with_config_file(command, tables) if tables else command
