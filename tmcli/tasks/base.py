"""What every task offers."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tmcli.data.examples import Example, Pair
from tmcli.data.leakage.units import units_of
from tmcli.data.text.unicode_forms import composed, in_form
from tmcli.data.text.word_splitting import DEFAULT_RULE
from tmcli.errors import InputError, listed
from tmcli.scoring.bootstrap import FEW_UNITS, Interval, by_unit, interval, ratios
from tmcli.scoring.metrics import METRICS, Metric
from tmcli.scoring.multi_label import class_pseudo_counts, macro_f1
from tmcli.settings.model_options import Decode
from tmcli.settings.tasks import InputShape, TaskName, TaskSpec

Metrics = dict[str, Any]
Record = dict[str, Any]
RawInput = str | Sequence[str]
"""A text, ready tokens, or a pair of texts."""


_LAYOUTS: dict[InputShape, TaskName | None] = {
    "text": "classification",
    "pair": "pairs",
    "words": None,
}


@dataclass(frozen=True)
class Thresholds:
    """The probability above which each of several labels is given."""

    shared: float = 0.5
    by_label: dict[str, float] = field(default_factory=dict)
    at_least_one: bool = False
    """Whether the likeliest label is given in any case."""


@dataclass(frozen=True)
class DecisionRule:
    """What is needed, besides a model's scores, to read them."""

    labels: list[str]
    only_valid: bool = True
    transitions: np.ndarray | None = None
    """(labels, labels): a score for each label following another."""
    thresholds: Thresholds | None = None
    hides_unseen_punctuation: bool = True
    """Whether a tagger over words skips the punctuation that its training never saw."""
    may_be_iob1: bool = False
    """Whether the tags are another tool's, which may open an entity with I-."""

    @property
    def outputs(self) -> list[str]:
        """Return the name of each output of the model's head."""
        return self.labels

    @cached_property
    def label_index(self) -> dict[str, int]:
        return {label: index for index, label in enumerate(self.labels)}


@dataclass(frozen=True)
class Calibration:
    scale: float
    """The factor on the logits."""
    thresholds: Thresholds | None
    predictions: list[Any]
    """What the model would predict with both, for the examples on which they were chosen."""


class Task:
    """A model makes a *prediction*, of plain values. Its *answer* is scored against the *gold*."""

    spec: TaskSpec
    headline_metric: str
    other_metrics: tuple[str, ...] = ()
    """Those by which choices may be made in its place."""
    marks_entities = False
    """Whether its tags are read as spans of words."""
    gives_probabilities = False
    """Whether a record has one `label`, with a `score` that can be calibrated."""
    unicode_form = "NFC"
    """The form in which the model reads every text."""
    word_splitting = DEFAULT_RULE
    """The rule by which a tagger splits a raw text into words."""

    def __init__(self) -> None:
        self.input_shape: InputShape = self.spec.input_shapes[0]

    @property
    def name(self) -> TaskName:
        return self.spec.name

    @property
    def metric(self) -> Metric:
        """Return the headline metric, by which models are chosen and ranked."""
        return METRICS[self.headline_metric]

    @property
    def input_keys(self) -> tuple[str, ...]:
        """Return the keys under which a record has its input."""
        return ("text", "text_pair") if self.input_shape == "pair" else ("text",)

    @property
    def unlabelled_layout(self) -> TaskName | None:
        """Return the task whose rules find this one's inputs in a file with no targets.

        None leaves it to the file, which may hold texts, lists of tokens or CoNLL columns.
        """
        return _LAYOUTS[self.input_shape]

    def with_input_shape(self, shape: InputShape) -> Self:
        """Return a copy for inputs of this shape, which must be one that the task takes."""
        if shape not in self.spec.input_shapes:
            raise ValueError(f"{self.name} takes no input of the shape {shape!r}")
        task = copy.copy(self)
        task.input_shape = shape
        return task

    def is_empty(self, raw: RawInput) -> bool:
        """Return whether the input has no text. A pair is empty if either of its texts is."""
        is_pair = self.input_shape == "pair" and not isinstance(raw, str)
        texts = raw if is_pair else ["".join(raw)]
        return not all(text.strip() for text in texts)

    def judged_by(self, metric: str | None) -> Self:
        if metric in (None, self.headline_metric):
            return self
        if metric not in self.other_metrics:
            usable = listed([self.headline_metric, *self.other_metrics])
            raise InputError(f"--select-by {metric} is no score of {self.name}. Give {usable}.")
        task = copy.copy(self)
        task.headline_metric = str(metric)
        return task

    def with_preprocessing(self, word_splitting: str, unicode_form: str = "NFC") -> Self:
        """Return a copy that uses this rule for splitting words, and this Unicode form."""
        task = copy.copy(self)
        task.word_splitting, task.unicode_form = word_splitting, unicode_form
        return task

    def suited_to(self, train: Sequence[Example]) -> Self:
        """Return this task with the way of reading that these training examples call for."""
        return self.with_input_shape("pair") if isinstance(train[0].input, Pair) else self

    def prepare(self, raw: RawInput) -> Any:
        """Return what a model reads of a user's input. All scores and predictions start here."""
        given = self.as_given(raw)
        if isinstance(given, str):
            return in_form(given, self.unicode_form)
        return Pair(*(in_form(text, self.unicode_form) for text in given))

    def prepare_all(self, raws: Iterable[RawInput]) -> list[Any]:
        """Return `prepare` of each. Sentences of one document share their context."""
        return [self.prepare(raw) for raw in raws]

    def inputs_of(self, examples: Iterable[Example]) -> list[Any]:
        """Return what a model reads of these examples, which their labels have no part in."""
        return self.prepare_all(example.raw for example in examples)

    def for_model(self, examples: Sequence[Example]) -> list[Example]:
        """Return the examples with the inputs that a model reads, and with targets that fit."""
        return [
            self.with_input(example, prepared)
            for example, prepared in zip(examples, self.inputs_of(examples), strict=True)
        ]

    def for_training(self, examples: Sequence[Example]) -> list[Example]:
        """Return all that a model learns from these examples."""
        return self.for_model(examples)

    def prepare_unlabeled(self, items: Sequence[Any]) -> list[Any]:
        """Return what a model reads of the texts that `read_unlabeled` gave."""
        return [in_form(text, self.unicode_form) for text in items]

    def remarks(self, examples: Sequence[Example]) -> list[str]:
        """Return what a user should know of how the model reads these examples."""
        return []

    def with_input(self, example: Any, prepared: Any) -> Example:
        """Return the example with the `prepared` form of its input."""
        if prepared == example.input:
            return example
        if isinstance(prepared, str):
            return replace(example, text=prepared)
        return replace(example, input=prepared)

    def as_given(self, raw: RawInput) -> Any:
        """Return a user's input as one text or as a pair, with its characters unchanged."""
        if self.input_shape != "pair":
            if isinstance(raw, Pair):
                raise InputError("This model reads one text at a time, and was given a pair.")
            return raw if isinstance(raw, str) else " ".join(raw)
        if isinstance(raw, str) or len(raw) != 2:
            first, second = self.input_keys
            raise InputError(
                f"This model reads two texts at a time, and {listed([repr(raw)])} is not two. Give "
                f"each input as [{first}, {second}], or --pair with each --text."
            )
        return Pair(*raw)

    def training_targets(self, example: Example, rule: DecisionRule) -> np.ndarray:
        """Return what the loss compares with each row of logits: here, the right label's index."""
        return np.array([rule.label_index[label] for label in example.labels])

    def initial_rule(
        self, labels: list[str], train: Sequence[Example], decode: Decode
    ) -> DecisionRule:
        """Return the decision rule of a new model, before any calibration."""
        return DecisionRule(labels)

    def describe_rule(self, rule: DecisionRule) -> dict[str, Any]:
        """Return what `run.json` has to keep of the decision rule."""
        return {}

    def stored_rule(self, labels: list[str], described: Mapping[str, Any]) -> DecisionRule:
        """Return the decision rule that `describe_rule` described."""
        return DecisionRule(labels)

    def decode(self, scores: Sequence[np.ndarray], decision_rule: DecisionRule) -> list[Any]:
        """Where it has labels: per input, from logits (decisions, labels) to a prediction."""
        raise NotImplementedError

    def calibration(
        self, gold: Sequence[Any], predictions: Sequence[Any], decision_rule: DecisionRule
    ) -> Calibration | None:
        """What the selection set says of how to read a trained model's scores."""
        return None

    def answer(self, prediction: Any) -> Any:
        return prediction

    def gold(self, example: Example) -> Any:
        return list(example.targets)

    def stored_gold(self, example: Example) -> Record:
        """Return the keys under which a run's predictions keep the right answer."""
        return {"gold": self.gold(example)}

    def recorded_gold(self, record: Record) -> Any:
        """Return the `gold` that `stored_gold` wrote into a record."""
        return record["gold"]

    def comparable(self, gold: Sequence[Any], answers: Sequence[Any]) -> tuple[Any, Any]:
        """Return both sides as a metric compares them: in one Unicode form, on the same words."""
        return gold, answers

    def as_answer(self, gold: Any) -> Any:
        """An answer that is right."""
        return gold

    def score(self, gold: Sequence[Any], answers: Sequence[Any], strict: bool = False) -> Metrics:
        """The task's metrics object."""
        if strict:
            raise InputError(f"--strict is about entity tags, and this is {self.name}. Drop it.")
        return self.metrics(*self.comparable(gold, answers))

    def metrics(self, gold: Sequence[Any], answers: Sequence[Any]) -> Metrics:
        raise NotImplementedError

    def selection_score(
        self, gold: Sequence[Any], predictions: Sequence[Any], decision_rule: DecisionRule
    ) -> float:
        """Return the headline metric, with the sign that makes higher better."""
        metrics = self.score(gold, [*map(self.answer, predictions)])
        return self.metric.oriented(metrics[self.headline_metric])

    def counts(
        self, gold: Sequence[Any], answers: Sequence[Any], strict: bool = False
    ) -> np.ndarray:
        """(examples, columns): the counts from whose sums `measure` makes the headline metric."""
        raise NotImplementedError

    def interval(self, units: np.ndarray) -> Interval:
        pseudo_counts = class_pseudo_counts(units) if self.headline_metric == "macro_f1" else None
        return interval(units, self.measure, pseudo_counts)

    def measure(self, sums: np.ndarray) -> np.ndarray:
        return macro_f1(sums) if self.headline_metric == "macro_f1" else ratios(sums)

    def credit(self, gold: Any, answer: Any) -> float:
        """How good one answer is, from 0 to 1."""
        return float(gold == answer)

    def answer_text(self, answer: Any) -> str:
        """Return an answer, or the gold one, as a report shows it."""
        return answer if isinstance(answer, str) else "; ".join(dict.fromkeys(answer))

    def record(self, raw: RawInput, prediction: Any, top_k: int | None = None) -> Record:
        """What `predict` writes for one input."""
        raise NotImplementedError

    def echo(self, raw: RawInput) -> Record:
        """The start of a record."""
        given = self.as_given(raw)
        texts = [given] if isinstance(given, str) else given
        return dict(zip(self.input_keys, texts, strict=True))

    def recorded_input(self, record: Record) -> Any:
        texts = [record[key] for key in self.input_keys]
        return self.prepare(texts if len(texts) > 1 else texts[0])

    def recorded(self, record: Record) -> Any:
        """The answer in a record."""
        raise NotImplementedError

    def cells(self, record: Record) -> Record:
        """The columns that a record adds to a spreadsheet."""
        raise NotImplementedError

    def classes(self, labels: Sequence[str]) -> set[str]:
        """The names by which a model's labels and the data's are matched."""
        return set(labels)

    def refuse_top_k(self, top_k: int | None) -> None:
        if top_k:
            raise InputError(
                f"--top-k lists a text's best labels, and this model does {self.name}."
            )


def score_predictions(
    task: Task, examples: Sequence[Example], predictions: Sequence[Any], strict: bool = False
) -> Metrics:
    """The one way from any method's predictions to its metrics."""
    answers = [task.answer(prediction) for prediction in predictions]
    return task.score([task.gold(example) for example in examples], answers, strict)


def with_interval(
    task: Task, examples: Sequence[Example], answers: Sequence[Any], metrics: Metrics
) -> Metrics:
    """Add the headline metric's 95% interval. Copies, and the rows of a group, count as one."""
    gold = [task.gold(example) for example in examples]
    counts = task.counts(gold, answers, metrics.get("strict", False))
    units = by_unit(counts, units_of(examples).tolist())
    metrics = metrics | {"interval": [*task.interval(units)]}
    if task.headline_metric in task.other_metrics:
        metrics["interval_of"] = task.headline_metric
    if len(units) < min(FEW_UNITS, len(examples)):
        metrics["interval_units"] = len(units)
    return metrics


def composed_answers(
    gold: Sequence[Sequence[str]], answers: Sequence[str]
) -> tuple[list[list[str]], list[str]]:
    """Return each example's accepted texts, and the texts given, all in one Unicode form."""
    return [[*map(composed, accepted)] for accepted in gold], [*map(composed, answers)]


def per_input(rows: np.ndarray, sizes: Sequence[int]) -> list[np.ndarray]:
    """Split the rows of all decisions, given how many each input has."""
    return np.split(rows, np.cumsum(sizes, dtype=int))[:-1]


def best_labels(probabilities: Mapping[str, float], count: int) -> list[Record]:
    ranked = sorted(probabilities, key=probabilities.__getitem__, reverse=True)[:count]
    return [{"label": label, "score": probabilities[label]} for label in ranked]


def top_cell(record: Record) -> Record:
    listing = "; ".join(f"{one['label']} {one['score']:.4f}" for one in record.get("top", ()))
    return {"top": listing} if "top" in record else {}
