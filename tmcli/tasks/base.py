"""This module defines `Task`, the base class of classification, tagging and the other tasks.

An input passes through four forms. The *raw input* is what a user gives. `Task.prepare` turns that
into the *model input*. `Task.decode` turns the model's logits into a *prediction*, and
`Task.record` turns the prediction into the *record* that `tmcli predict` writes.

For scoring, `Task.answer` reduces a prediction to an *answer*, such as the most probable label,
which is compared with the example's *gold* answer.
"""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from tmcli.data.examples import Example, Pair
from tmcli.data.leakage.clusters import units_of
from tmcli.data.text.unicode_forms import composed, in_form
from tmcli.data.text.word_splitting import DEFAULT_RULE
from tmcli.errors import InputError, listed
from tmcli.scoring.bootstrap import FEW_UNITS, Interval, by_unit, interval, ratios
from tmcli.scoring.metrics import METRICS, Metric
from tmcli.scoring.multi_label import class_pseudo_counts, macro_f1
from tmcli.settings.model_options import Decode
from tmcli.settings.tasks import InputShape, TaskName, TaskSpec
from tmcli.tasks.decision_rule import Calibration, DecisionRule

Metrics = dict[str, Any]
"""A `Metrics` dictionary maps metric names, such as `accuracy`, to their values on one split."""
Record = dict[str, Any]
"""A record is the JSON object that holds one input and the prediction for it."""
RawInput = str | Sequence[str]
"""A user gives an input as a text, as a list of words, or as a pair of texts."""
_LAYOUTS: dict[InputShape, TaskName | None] = {
    "text": "classification",
    "pair": "pairs",
    "words": None,
}


class Task:
    """A `Task` prepares a model's inputs, and decodes, scores and writes the model's predictions.

    A new task sets `spec` and `headline_metric`, and implements `metrics`, `counts`, `record`,
    `recorded` and `cells`. If its models give logits, it also implements `decode`. The other
    methods have defaults, which suit a text or a pair of texts with a list of labels as its target.
    """

    spec: TaskSpec
    """This holds the task's fixed properties, such as its name and whether it accepts text pairs.

    It is the task's entry in `settings.tasks.TASKS`.
    """
    headline_metric: str
    """Models are chosen and ranked by the metric that has this name in `METRICS`."""
    other_metrics: tuple[str, ...] = ()
    """These metrics can replace the task's default one for choosing models, with --select-by."""
    marks_entities = False
    """This is true if the task's tags mark entities, each of which may span several words."""
    gives_probabilities = False
    """If true, `tmcli predict` writes one `label` per input, and its probability as `score`."""
    unicode_form = "NFC"
    """Every text is converted to this Unicode form before the model reads it."""
    word_splitting = DEFAULT_RULE
    """This names the rule by which a tagger splits raw text into words, such as "conll"."""

    def __init__(self) -> None:
        self.input_shape: InputShape = self.spec.input_shapes[0]

    @property
    def name(self) -> TaskName:
        """Return the task's name, as --task and `run.json` spell it."""
        return self.spec.name

    @property
    def metric(self) -> Metric:
        """Return the headline metric, by which models are chosen and ranked."""
        return METRICS[self.headline_metric]

    @property
    def input_keys(self) -> tuple[str, ...]:
        """Return the JSON keys of a prediction's input: "text", plus "text_pair" for pairs."""
        return ("text", "text_pair") if self.input_shape == "pair" else ("text",)

    @property
    def unlabelled_layout(self) -> TaskName | None:
        """Return a task name that tells the file reader which columns an unlabelled file has.

        The name is "classification" if each input is one text, and "pairs" if it is two texts. For
        tagging it is None, since the file may hold texts, lists of words or CoNLL columns.
        """
        return _LAYOUTS[self.input_shape]

    def with_input_shape(self, shape: InputShape) -> Self:
        """Return a copy of the task that reads inputs of this shape, such as "text" or "pair".

        The shape must be one of `spec.input_shapes`.
        """
        if shape not in self.spec.input_shapes:
            raise ValueError(f"{self.name} takes no input of the shape {shape!r}")
        task = copy.copy(self)
        task.input_shape = shape
        return task

    def is_empty(self, raw: RawInput) -> bool:
        """Return whether the input has no text. A pair is empty if either of its texts is empty."""
        is_pair = self.input_shape == "pair" and not isinstance(raw, str)
        texts = raw if is_pair else ["".join(raw)]
        return not all(text.strip() for text in texts)

    def with_headline_metric(self, metric: str | None) -> Self:
        """Return a copy of the task that chooses and ranks models by the metric named `metric`.

        Return the task itself if `metric` is None or is already its `headline_metric`. Raise an
        `InputError` for any other name that is not in `other_metrics`.
        """
        if metric in (None, self.headline_metric):
            return self
        if metric not in self.other_metrics:
            usable = listed([self.headline_metric, *self.other_metrics])
            raise InputError(
                f"--select-by {metric} cannot be used for the task {self.name}. Give {usable}."
            )
        task = copy.copy(self)
        task.headline_metric = str(metric)
        return task

    def with_preprocessing(self, word_splitting: str, unicode_form: str = "NFC") -> Self:
        """Return a copy of the task with different text preprocessing.

        `word_splitting` names the rule by which a tagger splits raw text into words, such as
        "conll". `unicode_form` is the normalisation form to which every text is converted.
        """
        task = copy.copy(self)
        task.word_splitting = word_splitting
        task.unicode_form = unicode_form
        return task

    def adapted_to(self, train: Sequence[Example]) -> Self:
        """Return the task with the input shape and preprocessing that suit the training examples.

        The default switches to pairs if the examples are pairs. Tagging chooses its word-splitting
        rule here.
        """
        return self.with_input_shape("pair") if isinstance(train[0].input, Pair) else self

    def prepare(self, raw: RawInput) -> Any:
        """Return the input that a model reads, given the raw input from a user.

        The default converts the text or pair to `unicode_form`. Training, scoring and `predict` all
        prepare their inputs this way, so that a reported score is the score that `predict` gets.
        """
        given = self.as_given(raw)
        if isinstance(given, str):
            return in_form(given, self.unicode_form)
        return Pair(*(in_form(text, self.unicode_form) for text in given))

    def prepare_all(self, raws: Iterable[RawInput]) -> list[Any]:
        """Preprocess each of the user's inputs for the model, and return the results in order.

        The default calls `prepare` on each input. Tagging overrides this to also preprocess the
        document around each sentence, which a model may read as context.
        """
        return [self.prepare(raw) for raw in raws]

    def inputs_of(self, examples: Iterable[Example]) -> list[Any]:
        """Return each example's model input, which is prepared without looking at its labels."""
        return self.prepare_all(example.raw for example in examples)

    def for_model(self, examples: Sequence[Example]) -> list[Example]:
        """Return the examples with their inputs preprocessed for the model.

        Targets that depend on the input, such as tags or character offsets, are realigned with it.
        """
        return [
            self.with_input(example, prepared)
            for example, prepared in zip(examples, self.inputs_of(examples), strict=True)
        ]

    def for_training(self, examples: Sequence[Example]) -> list[Example]:
        """Return the examples to train on, with their inputs preprocessed for the model.

        The default returns `for_model(examples)`. A task may add variants of the examples, as
        tagging does for scripts without spaces.
        """
        return self.for_model(examples)

    def prepare_unlabeled(self, items: Sequence[Any]) -> list[Any]:
        """Preprocess unlabelled training texts for the model.

        The default only normalises each text to the task's Unicode form, such as NFC.
        """
        return [in_form(text, self.unicode_form) for text in items]

    def remarks(self, examples: Sequence[Example]) -> list[str]:
        """Return notes for the user on how these examples are preprocessed, as whole sentences.

        The default has none. Tagging reports the gold entities that its word splitting cannot
        match.
        """
        return []

    def with_input(self, example: Any, prepared: Any) -> Example:
        """Return the example with its input replaced by `prepared`, that input after preprocessing.

        Override this if the targets must change with the input, as character offsets or tags do.
        """
        if prepared == example.input:
            return example
        if isinstance(prepared, str):
            return replace(example, text=prepared)
        return replace(example, input=prepared)

    def as_given(self, raw: RawInput) -> Any:
        """Return a user's raw input as one string or as a `Pair`, without normalising its text.

        Raise an `InputError` if the task reads pairs and the input is not one, or the reverse.
        """
        if self.input_shape != "pair":
            if isinstance(raw, Pair):
                raise InputError("This model reads one text at a time, and was given a pair.")
            return raw if isinstance(raw, str) else " ".join(raw)
        if isinstance(raw, str) or len(raw) != 2:
            first, second = self.input_keys
            raise InputError(
                f"This model reads two texts at a time, and {listed([repr(raw)])} is not a pair. "
                f"Give each input as [{first}, {second}], or give --pair with each --text."
            )
        return Pair(*raw)

    def training_targets(self, example: Example, rule: DecisionRule) -> np.ndarray:
        """Return the example's targets for the loss, with one entry for each row of its logits.

        An example has one row of logits, or in tagging one for each word. The default returns the
        index of each gold label in `rule.labels`.
        """
        return np.array([rule.label_index[label] for label in example.labels])

    def initial_rule(
        self, labels: list[str], train: Sequence[Example], decode: Decode
    ) -> DecisionRule:
        """Return the `DecisionRule`, which turns logits into predictions, for an untrained model.

        `labels` are the model's labels. Regression uses the `train` examples to standardise its
        targets. Only tagging uses `decode`: "valid" forbids invalid tag sequences, and "argmax"
        allows them.
        """
        return DecisionRule(labels)

    def describe_rule(self, rule: DecisionRule) -> dict[str, Any]:
        """Return the settings of a `DecisionRule` as JSON values, to be saved in `run.json`.

        `stored_rule` rebuilds the rule from these values. Leave out the labels, which are saved
        separately.
        """
        return {}

    def stored_rule(self, labels: list[str], described: Mapping[str, Any]) -> DecisionRule:
        """Rebuild a saved model's `DecisionRule`, which turns its logits into predictions.

        `described` holds the values that `describe_rule` returned when the model was saved.
        """
        return DecisionRule(labels)

    def decode(self, scores: Sequence[np.ndarray], decision_rule: DecisionRule) -> list[Any]:
        """Turn each input's logits into a prediction, such as a probability for each label.

        `scores` has an array of logits for each input. Its shape is (1, outputs), or (words,
        outputs) in tagging. `decision_rule` supplies the labels and thresholds.
        Question answering and text-to-text do not implement this,
        because their models return finished predictions.
        """
        raise NotImplementedError

    def calibration(
        self, gold: Sequence[Any], predictions: Sequence[Any], decision_rule: DecisionRule
    ) -> Calibration | None:
        """Return a temperature and decision thresholds fitted to predictions on validation data.

        Return None, as the default does, to leave the model uncalibrated.
        """
        return None

    def log_loss(
        self, gold: Sequence[Any], predictions: Sequence[Any], decision_rule: DecisionRule
    ) -> float | None:
        """Return the predictions' calibrated cross-entropy, or None as the default does.

        On few examples, it tells two encoders apart more reliably than the headline metric does.
        """
        return None

    def uncertainty(self, prediction: Any, rule: DecisionRule) -> float:
        """Return a number that is higher the more a label for this input would teach the model.

        `tmcli select` needs this and `doubt` for every task that has labels.
        """
        raise NotImplementedError

    def doubt(self, prediction: Any, rule: DecisionRule) -> str:
        """Return a sentence that tells a person what the model is unsure of in a prediction."""
        raise NotImplementedError

    def above_min_score(self, record: Record, min_score: float) -> Record:
        """Return a JSON prediction without what has a probability below `min_score`.

        Only tasks that have `gives_probabilities` or `marks_entities` implement this.
        """
        raise NotImplementedError

    def answer(self, prediction: Any) -> Any:
        """Return the part of a prediction that is scored, such as the most probable label.

        The default returns the whole prediction.
        """
        return prediction

    def gold(self, example: Example) -> Any:
        """Return the example's gold answer, in the form that `metrics` and `counts` expect.

        The value is stored with the predictions, so it must be serialisable as JSON. The default
        returns the example's targets as a list.
        """
        return list(example.targets)

    def stored_gold(self, example: Example) -> Record:
        """Return the JSON fields, such as {"gold": ["spam"]}, that save the gold answer."""
        return {"gold": self.gold(example)}

    def recorded_gold(self, record: Record) -> Any:
        """Return the gold answer from a saved JSON prediction. This reverses `stored_gold`."""
        return record["gold"]

    def comparable(self, gold: Sequence[Any], answers: Sequence[Any]) -> tuple[Any, Any]:
        """Return the gold and the predicted answers, normalised so that a metric can compare them.

        The default changes nothing. Override this to bring both sides to one Unicode form, or onto
        the same words.
        """
        return gold, answers

    def as_answer(self, gold: Any) -> Any:
        """Return a gold answer in the form of a predicted answer, as a perfect model would give it.

        Override this if the two forms differ: where the gold answer lists several accepted texts,
        return one of them.
        """
        return gold

    def score(self, gold: Sequence[Any], answers: Sequence[Any], strict: bool = False) -> Metrics:
        """Return the task's scores by metric name, for predicted answers against gold answers.

        This normalises both lists with `comparable` and then calls `metrics`, which is the method
        that a new task implements. Only entity tagging accepts `strict`, which ignores entities
        that open with a stray I- tag.
        """
        if strict:
            raise InputError(
                f"--strict applies only to entity tags, and the task is {self.name}. Leave it out."
            )
        return self.metrics(*self.comparable(gold, answers))

    def metrics(self, gold: Sequence[Any], answers: Sequence[Any]) -> Metrics:
        """Return every score of the task by name, for predicted answers against gold answers.

        Both lists are already normalised by `comparable`. The result must have `n`, the number of
        examples, and a key for `headline_metric` and for each of `other_metrics`.
        """
        raise NotImplementedError

    def selection_score(
        self, gold: Sequence[Any], predictions: Sequence[Any], decision_rule: DecisionRule
    ) -> float:
        """Return the predictions' score on the task's main metric, negated if lower is better.

        Epochs and hyperparameters are chosen by this score on the validation data.
        """
        metrics = self.score(gold, [self.answer(prediction) for prediction in predictions])
        return self.metric.oriented(metrics[self.headline_metric])

    def counts(
        self, gold: Sequence[Any], answers: Sequence[Any], strict: bool = False
    ) -> np.ndarray:
        """Return the main metric's sufficient statistics, as an array with a row for each example.

        For accuracy, a row is (1, 1) for a right answer and (0, 1) for a wrong one. `measure` must
        turn the column sums into the metric, and confidence intervals and paired tests resample the
        rows. The answers are not yet normalised, so call `comparable` here if the task overrides
        it. `strict` makes entity tagging ignore entities that open with a stray I- tag.
        """
        raise NotImplementedError

    def interval(self, units: np.ndarray) -> Interval:
        """Return the low and high ends of the 95% confidence interval of the task's main metric.

        `units` holds the metric's sufficient statistics from `counts`, with one row for each
        independent example or group of examples. The default suits only a metric from 0 to 1.
        """
        pseudo_counts = class_pseudo_counts(units) if self.headline_metric == "macro_f1" else None
        return interval(units, self.measure, pseudo_counts)

    def measure(self, sums: np.ndarray) -> np.ndarray:
        """Compute the task's main metric from the column sums of the array that `counts` returns.

        `sums` has shape (..., columns), where any leading axes index bootstrap resamples, and the
        result must have shape (...). The default divides the first column by the second, as in
        correct / total. If the main metric is macro F1, it averages the labels' F1 scores instead.
        """
        return macro_f1(sums) if self.headline_metric == "macro_f1" else ratios(sums)

    def credit(self, gold: Any, answer: Any) -> float:
        """Return a score from 0 (wrong) to 1 (right) for one predicted answer.

        Reports use this to find a model's mistakes. The default gives 1 only for an exact match.
        """
        return float(gold == answer)

    def same_answer(self, first: Any, second: Any, rule: DecisionRule) -> bool:
        """Return whether a model and its ONNX export gave the same answer for one input.

        The default tests for equality. Regression allows a difference of a small fraction of the
        training targets' standard deviation, which is stored in `rule`.
        """
        return bool(first == second)

    def answer_text(self, answer: Any) -> str:
        """Return a predicted or gold answer as the string that a report shows."""
        return answer if isinstance(answer, str) else "; ".join(dict.fromkeys(answer))

    def record(self, raw: RawInput, prediction: Any, top_k: int | None = None) -> Record:
        """Return the JSON record that `tmcli predict` writes for one input and its prediction.

        Start from `echo(raw)`, and add the prediction's fields. `top_k` asks for that many of the
        most probable labels; a task that cannot list them calls `refuse_top_k`.
        """
        raise NotImplementedError

    def echo(self, raw: RawInput) -> Record:
        """Return the user's input as JSON fields, such as {"text": ...}, for a prediction."""
        given = self.as_given(raw)
        texts = [given] if isinstance(given, str) else given
        return dict(zip(self.input_keys, texts, strict=True))

    def recorded_input(self, record: Record) -> Any:
        """Return the text or pair in a saved JSON prediction, preprocessed for the model."""
        texts = [record[key] for key in self.input_keys]
        return self.prepare(texts if len(texts) > 1 else texts[0])

    def recorded(self, record: Record) -> Any:
        """Return the part of a saved JSON prediction that is scored, such as the predicted label.

        The value has the same form as the result of `answer`.
        """
        raise NotImplementedError

    def cells(self, record: Record) -> Record:
        """Convert a JSON prediction to CSV or Excel cells, such as {"predicted_label": "spam"}."""
        raise NotImplementedError

    def classes(self, labels: Sequence[str]) -> set[str]:
        """Return the set of class names that a list of labels or tags refers to.

        The default returns the labels themselves. Entity tagging returns the entity types, such as
        `PER` for `B-PER` and `I-PER`.
        """
        return set(labels)

    def refuse_top_k(self, top_k: int | None) -> None:
        """Raise an `InputError` if --top-k was given. A task that ranks no labels calls this."""
        if top_k:
            raise InputError(
                f"--top-k lists a text's most probable labels, and this model does {self.name}. "
                "Leave it out."
            )


def score_predictions(
    task: Task, examples: Sequence[Example], predictions: Sequence[Any]
) -> Metrics:
    """Return the task's scores by metric name, for a model's predictions on these examples.

    Every kind of model is scored through this function, so that their scores are comparable.
    """
    answers = [task.answer(prediction) for prediction in predictions]
    return task.score([task.gold(example) for example in examples], answers)


def with_interval(
    task: Task, examples: Sequence[Example], answers: Sequence[Any], metrics: Metrics
) -> Metrics:
    """Return `metrics` plus the key `interval`: the main metric's 95% confidence interval.

    `answers` holds the predicted answer for each example. The bootstrap resamples duplicate
    examples as one unit, and likewise examples that share a group id, such as a customer.
    """
    gold = [task.gold(example) for example in examples]
    counts = task.counts(gold, answers, metrics.get("strict", False))
    units = by_unit(counts, units_of(examples).tolist())
    metrics = metrics | {"interval": list(task.interval(units))}
    if task.headline_metric in task.other_metrics:
        metrics["interval_of"] = task.headline_metric
    if len(units) < min(FEW_UNITS, len(examples)):
        metrics["interval_units"] = len(units)
    return metrics


def composed_answers(
    gold: Sequence[Sequence[str]], answers: Sequence[str]
) -> tuple[list[list[str]], list[str]]:
    """Return `gold` and `answers` with every string normalised to Unicode NFC.

    For each example, `gold` lists the accepted answers and `answers` holds the predicted one.
    """
    composed_gold = [[composed(text) for text in accepted] for accepted in gold]
    return composed_gold, [composed(answer) for answer in answers]


def per_input(rows: np.ndarray, sizes: Sequence[int]) -> list[np.ndarray]:
    """Split an array along its first axis into one array for each input, of `sizes[i]` rows."""
    return np.split(rows, np.cumsum(sizes, dtype=int))[:-1]


def best_labels(probabilities: Mapping[str, float], count: int) -> list[Record]:
    """Return the `count` most probable labels, best first, as {"label": ..., "score": ...}."""
    ranked = sorted(probabilities, key=probabilities.__getitem__, reverse=True)[:count]
    return [{"label": label, "score": probabilities[label]} for label in ranked]


def top_cell(record: Record) -> Record:
    """Format a JSON prediction's --top-k labels as the `top` cell of a CSV or Excel row.

    The result is like {"top": "spam 0.9000; ham 0.1000"}, or is empty without --top-k.
    """
    if "top" not in record:
        return {}
    return {"top": "; ".join(f"{entry['label']} {entry['score']:.4f}" for entry in record["top"])}
