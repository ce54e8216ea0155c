"""This module describes each supported task, such as tagging, by its inputs and targets.

Other modules look up a task's properties in `TASKS`, such as whether it has labels.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

TaskName = Literal[
    "classification", "multi-label", "pairs", "tagging", "questions", "text-to-text", "regression"
]
InputShape = Literal["text", "pair", "words"]
Target = Literal["class", "label-set", "tags", "span", "text", "number"]

# A run that learns from plain text records one of these names as its task.
PRETRAINING = "pretraining"
VOCABULARY = "vocabulary"
VECTORS = "vectors"


@dataclass(frozen=True)
class TaskSpec:
    """A `TaskSpec` describes the inputs and targets of one task, such as tagging or regression."""

    name: TaskName
    input_shapes: tuple[InputShape, ...]
    """These are the task's possible kinds of input: a text, a pair of texts or a list of words."""
    target: Target
    hub_task: str
    """The Hugging Face Hub lists the task's models under this pipeline tag."""
    problem_type: str | None = None
    """This is the `problem_type` of a `transformers` configuration, which selects the loss.

    It is set only for multi-label classification and regression.
    """

    @property
    def has_labels(self) -> bool:
        """Return whether the task's targets come from a fixed set of labels."""
        return self.target in ("class", "label-set", "tags")

    @property
    def has_fixed_outputs(self) -> bool:
        """Return whether a model for this task outputs a fixed number of values per text or word.

        This is false only for question answering and text generation.
        """
        return self.target not in ("span", "text")

    @property
    def has_one_label(self) -> bool:
        """Return whether each text or word has exactly one label."""
        return self.target in ("class", "tags")

    @property
    def is_per_word(self) -> bool:
        """Return whether each word has its own target."""
        return self.target == "tags"


_ROWS = (
    TaskSpec("classification", ("text",), "class", "text-classification"),
    TaskSpec(
        "multi-label", ("text",), "label-set", "text-classification", "multi_label_classification"
    ),
    TaskSpec("pairs", ("pair",), "class", "text-classification"),
    TaskSpec("tagging", ("words",), "tags", "token-classification"),
    TaskSpec("questions", ("pair",), "span", "question-answering"),
    TaskSpec("text-to-text", ("text",), "text", "text-generation"),
    TaskSpec("regression", ("text", "pair"), "number", "text-classification", "regression"),
)
TASKS: dict[str, TaskSpec] = {task.name: task for task in _ROWS}


def tasks_where(condition: Callable[[TaskSpec], bool]) -> tuple[str, ...]:
    """Return the names of the tasks that meet the condition."""
    return tuple(name for name, task in TASKS.items() if condition(task))


LABEL_TASKS = tasks_where(lambda task: task.has_labels)
CLASS_TASKS = tasks_where(lambda task: task.target == "class")
PAIR_TASKS = tasks_where(lambda task: "pair" in task.input_shapes)
FIXED_OUTPUT_TASKS = tasks_where(lambda task: task.has_fixed_outputs)
WHOLE_INPUT_TASKS = tasks_where(lambda task: task.has_fixed_outputs and not task.is_per_word)
ENCODER_TASKS = tasks_where(lambda task: task.target != "text")
