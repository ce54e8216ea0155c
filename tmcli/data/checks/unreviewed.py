"""This module keeps a model's own predictions from being taken for labels."""

import shlex

from tmcli.data.formats.detect import Source
from tmcli.data.formats.table import Table
from tmcli.data.schema import column_names
from tmcli.data.schema.columns import Columns, named
from tmcli.errors import InputError
from tmcli.settings.data_options import ReadSettings

_USUAL_LABEL_NAMES = column_names.ALL | column_names.SPANS | column_names.MULTI_LABEL
_PREDICTION_KEYS = ({"label", "score"}, {"labels", "scores"}, {"tokens", "tags", "entities"})
_OPTIONAL_KEYS = {
    "text",
    "text_pair",
    "top",
    "abstain",
    "doubtful_labels",
    "trained_on",
    "input_truncated",
    column_names.OWN_COLUMNS,
}


def refuse_unreviewed(source: Source, columns: Columns, settings: ReadSettings) -> None:
    """Raise an error if the labels in `columns` are predictions that nobody has confirmed.

    Naming the column with --label-column says that they are meant as labels.
    """
    if not isinstance(source, Table) or settings.label_column or source.was_handed_out:
        return
    label = columns.label or ""
    predicted = [name for name in source.columns if name.startswith("predicted_")]
    # Beside predictions, a column that merely recurs is more likely metadata than the label.
    is_guess = bool(predicted) and not (columns.flags or named([label], _USUAL_LABEL_NAMES))
    if label in predicted or is_guess or (_is_json_of_predict(source) and label != "gold"):
        column = shlex.quote(predicted[0] if predicted else label)
        raise InputError(
            f"{source.name} holds a model's predictions, which nobody has confirmed. To review "
            "them, run `tmcli predict` with -o FILE.xlsx or with --format review. If you have "
            f"corrected them in place, add --label-column {column}."
        )


def _is_json_of_predict(table: Table) -> bool:
    """Return whether a table has exactly the keys that `tmcli predict` writes in JSON."""
    keys = set(table.columns) - _OPTIONAL_KEYS
    if not table.is_json or keys not in _PREDICTION_KEYS:
        return False
    if "entities" in keys:
        entities = [one for cells in table.sample for one in cells.get("entities") or ()]
        return bool(entities) and all(isinstance(one, dict) and "score" in one for one in entities)
    scores = [cells["score"] for cells in table.sample if cells.get("score") is not None]
    return all(isinstance(score, float) and 0 <= score <= 1 for score in scores)
