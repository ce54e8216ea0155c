"""This module implements `tmcli compare`, which trains several methods on the same splits."""

import time
from dataclasses import replace
from functools import partial

from tmcli.data.load import read_dataset
from tmcli.data.sources import open_splits
from tmcli.errors import InputError, TrainingError
from tmcli.experiments.comparison.guards import (
    check_folder,
    finishes_by,
    locked_folder,
)
from tmcli.experiments.comparison.planning import Planner
from tmcli.experiments.comparison.runner import INTERRUPTED, OUT_OF_TIME, ComparisonRunner
from tmcli.experiments.comparison.variants import variants_of
from tmcli.experiments.run_writer import DryRun
from tmcli.progress import log
from tmcli.reporting.comparison.gathering import gather
from tmcli.reporting.comparison.report import Report
from tmcli.reporting.comparison.report_files import check_report_name, write_report
from tmcli.runs.cluster import connected
from tmcli.runs.comparison import REPORT_FILE
from tmcli.runs.processes import process_count
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.fields import seconds
from tmcli.settings.resolve import as_json
from tmcli.settings.training import CompareSettings


def compare(settings: CompareSettings) -> Report | DryRun:
    """Train several methods on the same splits, and return a report that ranks them.

    The quickest methods go first. Models that are already in the output folder are not trained
    again, but are included in the report.
    """
    started = time.monotonic()
    if process_count() > 1:
        raise InputError("compare runs in one process. Start it without a launcher.")
    check_folder(settings.output)
    for path in settings.report:
        check_report_name(path, [settings.data, settings.dev, settings.test], settings.output)
    reading = ReadSettings.of(settings)
    source = read_dataset(settings.data, open_splits(settings.data, reading), reading)
    variants = variants_of(settings, source)
    runner = ComparisonRunner(settings, Planner(settings, source, variants), variants)
    if settings.dry_run:
        return DryRun(as_json(settings), runner.estimate(runner.pending))
    deadline = started + seconds(settings.max_time, "max_time") if settings.max_time else None
    with connected(settings.scheduler) as cluster, locked_folder(settings.output):
        runner.write_record(INTERRUPTED)
        in_time = finishes_by(
            deadline, partial(runner.train_on, cluster) if cluster else runner.train
        )
        runner.write_record(OUT_OF_TIME)
        if len(runner.pending) == len(runner.planned):
            reasons = dict.fromkeys(missing.reason for missing in runner.missing(OUT_OF_TIME))
            raise TrainingError(
                f"No method finished. {' '.join(f'({reason})' for reason in reasons)}"
            )
        report = gather([settings.output], settings.margin)
        if in_time:
            in_time = finishes_by(
                deadline, partial(runner.train_on_subsets, report, time.monotonic() - started)
            )
            runner.write_record(OUT_OF_TIME)
            report = replace(report, comparisons={settings.output: runner.record(OUT_OF_TIME)})
        if settings.refit and in_time:
            in_time = finishes_by(deadline, partial(runner.refit, report))
            runner.write_record(OUT_OF_TIME)
            report = gather([settings.output], settings.margin)
        if not in_time:
            again = "Repeat the command"
            if settings.overwrite:
                again += " without --overwrite"
            log.warning(f"The time is up. {again} to go on from here.")
        for path in (settings.output / REPORT_FILE, *settings.report):
            write_report(report, path)
    return report
