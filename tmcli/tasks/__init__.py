"""This package defines how each task's predictions are decoded, scored and written."""

from collections.abc import Iterable

from tmcli.data.labels.tag_schemes import is_entity_scheme
from tmcli.tasks.base import Task
from tmcli.tasks.classification import Classification, PairClassification
from tmcli.tasks.multi_label import MultiLabel
from tmcli.tasks.questions import Questions
from tmcli.tasks.regression import Regression
from tmcli.tasks.tagging.entities import Tagging
from tmcli.tasks.tagging.word_tagging import WordTagging
from tmcli.tasks.text_to_text import TextToText

_CLASSES = (
    Classification,
    MultiLabel,
    PairClassification,
    Tagging,
    Questions,
    TextToText,
    Regression,
)
_BY_NAME: dict[str, type[Task]] = {task_class.spec.name: task_class for task_class in _CLASSES}


def task_for(name: str, labels: Iterable[str] | None = None, metric: str | None = None) -> Task:
    """Return the task called `name`, set to rank models by `metric` if one is given.

    `labels` matters only for tagging. If the tags mark no entities, as with `NOUN` and `VERB`, the
    result is a `WordTagging` task, which scores each word's tag separately.
    """
    task = _BY_NAME[name]()
    if task.marks_entities and labels is not None and not is_entity_scheme(filter(None, labels)):
        task = WordTagging()
    return task.with_headline_metric(metric)
