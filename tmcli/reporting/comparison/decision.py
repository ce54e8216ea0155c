"""This module states what to do with a comparison's result, for a reader without statistics.

The decision agrees with the verdict, which gives the statistics behind it.
"""

import shlex
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from tmcli.errors import listed
from tmcli.methods.registry import FULL_NAMES, METHODS, is_trivial
from tmcli.progress import duration
from tmcli.reporting.comparison.leaderboard import Leaderboard
from tmcli.reporting.comparison.leaderboard_tables import format_bytes, format_speed
from tmcli.reporting.comparison.results import MethodResult, StoredRun
from tmcli.reporting.comparison.verdict import beats_constant_answer, is_lead_real
from tmcli.reporting.tables.table import TextTable
from tmcli.runs.description import TRANSFORMER
from tmcli.scoring.forecast import Forecast, forecast
from tmcli.scoring.metrics import Metric

_FEWEST_TEST_EXAMPLES = 40
# More labels are advised if twice as many should gain this much, and this much for each thousand.
_WORTHWHILE_GAIN = 0.02
_WORTHWHILE_GAIN_PER_THOUSAND = 0.01
_NEARLY_PERFECT = 0.99
# A size just below the largest, or far below it, says little about the effect of doubling it.
_USEFUL_SIZE_RATIOS = (1.4, 16)
_ROWS_TO_CALIBRATE = 300
# A model that trained on this share of the labels has little to gain from the rest.
_MOST_LABELS = 0.9
# A student is mentioned only if it predicts more than this many times as fast as the best model.
_FAR_FASTER = 2
_MEANINGS = {
    "spearman": "1 would mean that it puts all texts in the right order, and 0 is chance",
    "bleu": "100 would mean that every output equals its reference",
    "f1": "this is the overlap in words between its answers and the true ones",
}


@dataclass(frozen=True)
class Decision:
    """A `Decision` says which model to use, how good and how costly it is, and what to do next."""

    headline: str
    facts: dict[str, str] = field(default_factory=dict)
    """This maps a heading, such as "Cost", to some plain sentences."""
    steps: list[tuple[str, str]] = field(default_factory=list)
    """Each is a sentence, and the command that does it."""
    forecasts: list[Forecast] = field(default_factory=list)
    folder: Path | None = None
    """This folder holds the model to use, if there is one."""

    def as_table(self, title: str = "Decision") -> TextTable:
        """Return the decision as lines of text, for a terminal or for Markdown."""
        lines = [self.headline, *(f"{name}: {text}" for name, text in self.facts.items())]
        for sentence, command in self.steps:
            lines += [sentence, f"  {command}"]
        return TextTable(title, [], [], notes=lines)


def decide(
    leaderboard: Leaderboard, refit: StoredRun | None, subsets: list[tuple[int, float]]
) -> Decision:
    """Return the decision for a leaderboard.

    `refit` is the leader trained again on all rows, and `subsets` is a cheap method's learning
    curve.
    """
    leader = leaderboard.leader
    data = shlex.quote(leaderboard.run.data)
    if leader is None:
        reason = "These runs share no dev split, and the test rows must not choose among them."
        step = (
            "Next, compare the methods on the same splits:",
            f"tmcli compare {data} -o compared",
        )
        return Decision("No method can be chosen yet.", {"Why": reason}, [step])
    facts = {"Quality": _quality(leader)}
    if is_trivial(leader.first.run) or not beats_constant_answer(leaderboard):
        facts["Quality"] = (
            f"No method is shown to do better than a constant answer. The best is {leader.name}. "
            + facts["Quality"]
        )
        command = (
            f"tmcli check {data} --labels" if leader.task.spec.has_labels else f"tmcli check {data}"
        )
        step = ("Next, look for faults in the data, and then label more examples:", command)
        return Decision("Do not use any of these models yet.", facts, [step])
    if leader.test_metrics and (missed := leader.test_metrics[0].get("never_predicted")):
        facts["Quality"] += f" On those examples it never answered {listed(missed, 5)}."
    constant = next((one for one in leaderboard.finalists if is_trivial(one.first.run)), None)
    if constant and leaderboard.metric.name == "accuracy":
        facts["Quality"] += (
            " Always giving the commonest answer scores "
            f"{_shown(leaderboard.metric, constant.score('test'))}."
        )
    folder = refit.folder if refit else leader.first.folder
    facts["Cost"] = _cost(leader, refit)
    if len(leaderboard.finalists) > 1:
        facts["Cheaper"] = _cheaper(leaderboard, leader)
    forecasts = _forecasts(leaderboard, leader, subsets)
    facts["More labels"] = _more_labels(leader, forecasts)
    available = leader.first.run.splits["train"].sampled_from or 0
    has_unused_labels = not refit and 0 < leader.labels_used < _MOST_LABELS * available
    if has_unused_labels:
        facts["More labels"] += (
            f" The data already has {available:,}, so train on those before you label more. For "
            "that, give `compare` the option --train-sizes all."
        )
    should_label = _is_worth_labelling(leader, forecasts) and not has_unused_labels
    steps = _steps(leader, folder, should_label)
    return Decision(f"Use {full_name(leader)}.", facts, steps, forecasts, folder)


def full_name(result: MethodResult) -> str:
    """Return a phrase such as "Naive Bayes on word counts (nb)"."""
    run = result.first.run
    name = FULL_NAMES.get(run.method, run.method)
    if run.method == "svm" and not result.task.spec.has_labels:
        name = "ridge regression on word counts"
    self_training = run.training.get("self_training")
    if self_training and self_training["kept"]:
        name += ", self-trained on unlabelled texts"
    encoder = Path(run.started_from or "").name
    if encoder and encoder not in result.name:
        return f"{name} ({result.name}, from {encoder})"
    return f"{name} ({result.name})"


def _shown(metric: Metric, value: float) -> str:
    """Format a score as a whole percentage, or with a decimal if that would round it to 100."""
    if metric.scale != 100:
        return f"{value:.2f}"
    digits = 1 if _NEARLY_PERFECT < value < 1 else 0
    return f"{100 * value:.{digits}f}{metric.unit}"


def _quality(result: MethodResult) -> str:
    """Return sentences on how often a method is right, in the terms of its task."""
    task = result.task
    metric = task.metric
    score, (low, high) = result.score("test"), result.interval
    figure = f"{_shown(metric, score)} (probably {_shown(metric, low)} to {_shown(metric, high)})"
    things = "words" if task.spec.is_per_word else "texts"

    def mean(name: str) -> str:
        return f"{fmean(metrics[name] for metrics in result.test_metrics):.0%}"

    if metric.name == "accuracy":
        sentence = f"It is right on {figure} of new {things}."
    elif metric.name == "macro_f1":
        sentence = (
            f"Its score is {figure}, as macro F1, in which rare and common classes count alike."
        )
        if "accuracy" in result.test_metrics[0]:
            sentence = f"It is right on {mean('accuracy')} of new {things}. {sentence}"
    elif task.spec.has_labels:
        noun = "entities" if task.marks_entities else "labels"
        sentence = (
            f"It finds {mean('recall')} of the {noun}, and {mean('precision')} of those that it "
            f"gives are right. The two combine into a score ({metric.term}) of {figure}."
        )
    else:
        sentence = f"Its {metric.term} score is {figure}; {_MEANINGS[metric.name]}."
    return (
        f"{sentence} That was measured on {len(result.units('test')):,} examples that it never saw."
    )


def _cost(result: MethodResult, refit: StoredRun | None) -> str:
    examples = (
        f"on {result.labels_used:,} labelled examples" if result.labels_used else "with no labels"
    )
    sentence = (
        f"It trained in {duration(result.train_seconds)} {examples}. It answers about "
        f"{format_speed(result.texts_per_second)} texts a second, and takes "
        f"{format_bytes(result.first.model_bytes)} on disk."
    )
    if refit:
        count = (refit.run.refit or {})["examples"]
        return (
            f"{sentence} It was then trained again on all {count:,} labelled examples. The scores "
            "are the earlier model's."
        )
    if result.first.fold:
        return f"{sentence} The model named below is one fold's, and --refit trains on every row."
    return sentence


def _cheaper(leaderboard: Leaderboard, leader: MethodResult) -> str:
    """Return sentences on the best method that costs less, preferring one that trains quickly."""
    cheaper = [
        result
        for result in leaderboard.finalists
        if result.is_cheaper_than(leader) and not is_trivial(result.first.run)
    ]
    if not cheaper:
        return _faster_student(leaderboard, leader) or "No useful method here costs less."
    quick = [
        one
        for one in cheaper
        if METHODS[one.first.run.method].cross_validates or not one.labels_used
    ]
    other = (quick or cheaper)[0]
    metric = leaderboard.metric
    gap = metric.oriented(leader.score("test") - other.score("test"))
    judgement = "The test rows are too few to say which of the two is better, so either will do."
    if gap >= _WORTHWHILE_GAIN and metric.scale == 100:
        judgement = (
            "That may well be worse, though the test rows are too few to prove it. Take it only "
            "if the cost matters more."
        )
    if is_lead_real(leaderboard, other):
        judgement = (
            "On the same examples it is clearly worse, so take it only if the cost matters more."
        )
        if gap < 0:
            judgement = (
                "It did better on the test rows but not on the rows that made the choice, so "
                "either will do."
            )
    plain = next((one for one in cheaper if one.first.run.encoder_kind != TRANSFORMER), other)
    if plain is not other:
        judgement += (
            f" Without a transformer, {full_name(plain)} scores "
            f"{_shown(metric, plain.score('test'))} at {format_speed(plain.texts_per_second)} "
            "texts a second."
        )
    name = full_name(other)
    training = f"trains in {duration(other.train_seconds)}"
    if not other.labels_used:
        training = "needs no labels"
    return (
        f"{name[0].upper()}{name[1:]} scores {_shown(metric, other.score('test'))}. It {training}, "
        f"and answers {format_speed(other.texts_per_second)} texts a second. {judgement}"
    )


def _faster_student(leaderboard: Leaderboard, leader: MethodResult) -> str | None:
    """Return a sentence on the best distilled student that predicts far faster, if there is one."""
    for other in leaderboard.finalists:
        is_faster = other.texts_per_second > _FAR_FASTER * leader.texts_per_second
        if is_faster and other.first.run.command == "distill":
            return (
                f"The student {other.name} scores {_shown(leaderboard.metric, other.score('test'))}"
                f", and answers {format_speed(other.texts_per_second)} texts a second."
            )
    return None


def _forecasts(
    leaderboard: Leaderboard, leader: MethodResult, subsets: list[tuple[int, float]]
) -> list[Forecast]:
    """Return the forecasts from the cheap runs on subsets, or else from the leader's own curve."""
    least, most = _USEFUL_SIZE_RATIOS
    own = [
        (result.labels_used, result.score("test"))
        for result in leaderboard.curves[leader.name]
        if result.labels_used and least <= leader.labels_used / result.labels_used <= most
    ]
    score, (low, high) = leader.score("test"), leader.interval
    curve = subsets or [*own, (leader.labels_used, score)]
    is_measurable = len(leader.units("test")) >= _FEWEST_TEST_EXAMPLES and score < _NEARLY_PERFECT
    if len(curve) < 2 or not leader.labels_used or not is_measurable:
        return []
    return forecast(curve, leader.labels_used, score, (high - low) / (2 * 1.96))


def _more_labels(leader: MethodResult, forecasts: list[Forecast]) -> str:
    metric = leader.task.metric
    if forecasts:
        twice, four_times = (
            f"{_shown(metric, one.score)} ({_shown(metric, one.low)} to {_shown(metric, one.high)})"
            for one in forecasts
        )
        return (
            f"With twice the training examples ({forecasts[0].labels:,}), expect about {twice}. "
            f"With four times as many, expect about {four_times}."
        )
    if leader.score("test") >= _NEARLY_PERFECT:
        return "It makes almost no mistakes on these test rows, so they cannot show any gain."
    reason = "Run `compare` with several --train-sizes to find out."
    if not leader.labels_used:
        reason = "The methods that learn from labels have not yet overtaken it."
    elif len(leader.units("test")) < _FEWEST_TEST_EXAMPLES:
        reason = f"That takes at least {_FEWEST_TEST_EXAMPLES} test examples."
    return f"Their effect cannot be told yet. {reason}"


def _is_worth_labelling(leader: MethodResult, forecasts: list[Forecast]) -> bool:
    """Return whether twice the labels are forecast to gain enough for the work of labelling."""
    worthwhile = max(_WORTHWHILE_GAIN, _WORTHWHILE_GAIN_PER_THOUSAND * leader.labels_used / 1000)
    return bool(forecasts) and forecasts[0].score - leader.score("test") >= worthwhile


def _steps(leader: MethodResult, folder: Path, should_label: bool) -> list[tuple[str, str]]:
    """Return the command that uses the model, and one that improves it or makes it safe."""
    model = shlex.quote(str(folder))
    steps = [
        (
            "Next, run it on your own file of texts, in place of TEXTS.csv:",
            f"tmcli predict {model} TEXTS.csv -o answers.csv",
        )
    ]
    task = leader.task
    if not task.spec.has_labels or (task.spec.is_per_word and not task.marks_entities):
        return steps
    run = leader.first.run
    held_out = run.splits.get("dev") or run.splits["test"]
    if should_label:
        sentence = "Then improve it with more labels. This chooses the texts to label:"
        steps.append((sentence, f"tmcli select TEXTS.csv -n 100 --model {model} -o more.xlsx"))
    elif held_out.size >= _ROWS_TO_CALIBRATE and folder == leader.first.folder:
        sentence = "Then, to have it pass doubtful texts to a person:"
        steps.append((sentence, f"tmcli calibrate {model} -o calibrated"))
    return steps
