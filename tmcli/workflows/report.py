"""This module implements `tmcli report`, which compares finished runs."""

from tmcli.reporting.comparison.gathering import gather
from tmcli.reporting.comparison.report import Report
from tmcli.reporting.comparison.report_files import check_report_name, write_report
from tmcli.settings.analysis import ReportSettings


def report(settings: ReportSettings) -> Report:
    """Build a report that compares the runs, and write it to a file if one is named."""
    result = gather(settings.runs, settings.margin)
    if settings.output:
        check_report_name(settings.output, [])
        write_report(result, settings.output)
    return result
