"""Per task: how scores become a prediction, how that is scored, and how it is written."""

from tmcli.tasks.base import Task
from tmcli.tasks.classification import Classification
from tmcli.tasks.tagging import Tagging

TASKS: dict[str, Task] = {task.name: task for task in (Classification(), Tagging())}
