"""`tmcli report`."""

from tmcli.reporting.comparison.gathering import gather
from tmcli.reporting.comparison.report import Report
from tmcli.reporting.comparison.report_files import check_report_name, write_report
from tmcli.settings.analysis import ReportSettings


def report(settings: ReportSettings) -> Report:
    """Set runs side by side, and write that to a file if asked."""
    made = gather(settings.runs, settings.margin)
    if settings.output:
        check_report_name(settings.output, [])
        write_report(made, settings.output)
    return made
