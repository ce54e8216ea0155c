"""This module implements `tmcli report`, which compares the saved results of trained models."""

from tmcli.reporting.comparison.gathering import gather
from tmcli.reporting.comparison.report import Report
from tmcli.reporting.comparison.report_files import check_report_name, write_report
from tmcli.settings.analysis import ReportSettings


def report(settings: ReportSettings) -> Report:
    """Return a report that ranks trained models by their saved scores.

    If -o names a file, the report is also written there.
    """
    result = gather(settings.runs, settings.margin)
    if settings.output:
        check_report_name(settings.output, [])
        write_report(result, settings.output)
    return result
