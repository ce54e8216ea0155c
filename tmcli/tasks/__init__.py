"""Per task: how scores become a prediction, how that is scored, and how it is written."""

from collections.abc import Iterable

from tmcli.data.labels.tag_schemes import is_entity_scheme
from tmcli.tasks.base import Task
from tmcli.tasks.classification import Classification, PairClassification
from tmcli.tasks.multi_label import MultiLabel
from tmcli.tasks.questions import Questions
from tmcli.tasks.tagging import Tagging
from tmcli.tasks.text_to_text import TextToText
from tmcli.tasks.word_tagging import WordTagging

_KINDS = (Classification, MultiLabel, PairClassification, Tagging, Questions, TextToText)
TASKS: dict[str, Task] = {kind.name: kind() for kind in _KINDS}
_WORD_TAGGING = WordTagging()


def task_for(name: str, labels: Iterable[str], metric: str | None = None) -> Task:
    """Tags with no prefix mark no spans, so they are decoded and scored word by word."""
    by_word = name == "tagging" and not is_entity_scheme(filter(None, labels))
    return (_WORD_TAGGING if by_word else TASKS[name]).judged_by(metric)
