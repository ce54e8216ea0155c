"""Per task: how scores become a prediction, how that is scored, and how it is written."""

from collections.abc import Iterable

from tmcli.data.schemes import is_entity_scheme
from tmcli.tasks.base import Task
from tmcli.tasks.classification import Classification
from tmcli.tasks.tagging import Tagging
from tmcli.tasks.word_tagging import WordTagging

TASKS: dict[str, Task] = {task.name: task for task in (Classification(), Tagging())}
_WORD_TAGGING = WordTagging()


def task_for(name: str, labels: Iterable[str]) -> Task:
    """Tags with no prefix mark no spans, so they are decoded and scored word by word."""
    by_word = name == "tagging" and not is_entity_scheme(filter(None, labels))
    return _WORD_TAGGING if by_word else TASKS[name]
