"""This module recognises the further header rows in the exports of Qualtrics and SurveyMonkey."""

import re

_QUALTRICS_COLUMNS = {"startdate", "enddate", "responseid", "recordeddate"}
_SURVEYMONKEY_KINDS = {"Response", "Open-Ended Response"}


def extra_header_rows(rows: list[list[str]]) -> int:
    """Return how many rows after the first belong to a survey's header, or 0 for other tables.

    Qualtrics adds a row of questions and, in CSV, a row of import ids. SurveyMonkey adds a row that
    says what kind of answer each column holds.
    """
    if len(rows) < 2:
        return 0
    for index, cells in enumerate(rows[1:3], start=1):
        if any(cell.startswith(('{"ImportId"', "{'ImportId'")) for cell in cells):
            return index
    header, second = rows[:2]
    names = [_letters(cell) for cell in header]
    if header != second and any(
        _letters(cell) in _QUALTRICS_COLUMNS and (name == _letters(cell) or name == "v")
        for name, cell in zip(names, second, strict=False)
    ):
        return 1
    describes_answers = not _SURVEYMONKEY_KINDS.isdisjoint(second) and (
        _SURVEYMONKEY_KINDS.isdisjoint(cell for cells in rows[2:] for cell in cells)
    )
    if not second[0].strip() and (
        describes_answers or names[:2] == ["respondentid", "collectorid"]
    ):
        return 1
    return 0


def _letters(cell: str) -> str:
    """Return the cell's ASCII letters in lower case, so that `Start Date` equals `StartDate`."""
    return re.sub("[^a-z]", "", cell.lower())
