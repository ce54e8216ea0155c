"""This module records a model's rule for abstaining in a run, with the rows that it came from."""

from pathlib import Path

from tmcli.inference.abstention.metrics import abstention_metrics
from tmcli.inference.abstention.rule import Predicted, with_abstention
from tmcli.runs.description import Abstention
from tmcli.runs.record import CALIBRATION_FILE, Run, description_of, write_json_lines
from tmcli.tasks.base import Task


def save_abstention(folder: Path, run: Run, task: Task, rule: Abstention, rows: Predicted) -> None:
    """Put `rule` and its figures on the calibration `rows` into `run`, and store those rows.

    An export is calibrated again on the stored rows.
    """
    records = with_abstention(task, rule, rows)
    write_json_lines(folder / CALIBRATION_FILE, records)
    description_of(run, folder).decision_rule.abstention = rule
    run.calibrated = True
    run.calibration = (run.calibration or {}) | abstention_metrics(task, records)
