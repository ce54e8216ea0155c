"""The answer in plain sentences. Dev decides, and what the data cannot tell is undecided."""

import math
from itertools import pairwise

from tmcli.errors import listed
from tmcli.progress import duration
from tmcli.report.results import Entry
from tmcli.report.studies import Study
from tmcli.scoring.statistics import Difference

METRIC_NAMES = {"accuracy": "accuracy", "f1": "F1"}


def verdict(study: Study, margin: float) -> list[str]:
    """`margin` is in points."""
    leader, *others = study.finalists
    if not study.can_rank:
        return ["No winner is picked: that is done on dev, and these runs share no dev split."]
    sentences = [_best(study, leader, others)]
    if others:
        sentences.append(_cheapest(study, leader, others, margin))
    if len(contested := [budget for budget in study.budgets if len(budget) > 1]) > 1:
        sentences.append(_order(study, contested))
    if len(curve := study.curves[leader.name]) > 1:
        sentences.append(_doubling(study, *curve[-2:]))
    return sentences


def _best(study: Study, leader: Entry, others: list[Entry]) -> str:
    metric, (low, high) = METRIC_NAMES[study.run.headline_metric], leader.interval
    figure = (
        f"With {leader.labels_used:,} labels, its test {metric} is "
        f"{100 * leader.score('test'):.1f}% (95% interval {100 * low:.1f} to {100 * high:.1f})."
    )
    if not others:
        return f"{leader.name} is the only method here. {figure}"
    second = others[0]
    tied = [other.name for other in others if math.isclose(other.score("dev"), leader.score("dev"))]
    opening = (
        f"ties with {listed(tied)} on dev, and is the cheapest of them"
        if tied
        else "is best on dev"
    )
    gap, p_value = study.difference(leader, second, "test"), study.standings[0][1].p_value
    if gap.is_clear and p_value is not None and p_value < 0.05:
        outcome = (
            "so the lead is real"
            if gap.value > 0
            else "so test contradicts dev, and the choice is undecided"
        )
    else:
        outcome = "so which of the two is better is undecided"
    side = "ahead of" if gap.value > 0 else "behind" if gap.value < 0 else "from"
    return (
        f"{leader.name} {opening}. {figure} On test it is {_points(abs(gap.value))} {side} "
        f"{second.name}, the runner-up ({_range(gap)}, p {p_text(p_value, True)}), {outcome}."
    )


def _cheapest(study: Study, leader: Entry, others: list[Entry], margin: float) -> str:
    within = f"within {margin:g} point{'s' * (margin != 1)} of it on dev"
    cheaper = sorted(
        (e for e in others if e.train_seconds < leader.train_seconds), key=lambda e: e.train_seconds
    )
    if not cheaper:
        return f"{leader.name} is also the cheapest to train."
    gaps = {entry: study.difference(entry, leader, "dev") for entry in cheaper}
    shown = next((entry for entry in cheaper if 100 * gaps[entry].low >= -margin), None)
    before = cheaper[: cheaper.index(shown)] if shown else cheaper
    undecided = listed(
        f"{e.name} ({_range(gaps[e])})" for e in before if 100 * gaps[e].high >= -margin
    )
    doubt = f" For {undecided} it is undecided: the data are too few to tell." if undecided else ""
    if shown:
        return (
            f"The cheapest method that is shown to be {within} is {shown.name}: it trains in "
            f"{duration(shown.train_seconds)}, against {duration(leader.train_seconds)}.{doubt}"
        )
    return (
        f"No cheaper method is shown to be {within}.{doubt or ' Each is clearly further behind.'}"
    )


def _order(study: Study, budgets: list[list[Entry]]) -> str:
    sentences = []
    for before, after in pairwise(budgets):
        old, new = before[0], after[0]
        new_then = next((entry for entry in before if entry.name == new.name), None)
        old_now = next((entry for entry in after if entry.name == old.name), None)
        if old.name == new.name:
            continue
        change = (
            f"{old.name} leads on dev at {old.labels_used:,} labels, "
            f"and {new.name} from {new.labels_used:,}"
        )
        if new_then is None or old_now is None:
            sentences.append(f"{change}, but not both were trained at both sizes.")
        elif (
            study.difference(old, new_then, "dev").is_clear
            and study.difference(new, old_now, "dev").is_clear
        ):
            sentences.append(f"{change}. Both leads are clear.")
        else:
            sentences.append(f"{change}; the data leave that change undecided.")
    if sentences:
        return " ".join(["The order changes:", *sentences])
    fewest, most = budgets[0][0], budgets[-1][0]
    return (
        f"{most.name} leads on dev at every budget, from {fewest.labels_used:,} "
        f"to {most.labels_used:,} labels."
    )


def _doubling(study: Study, fewer: Entry, more: Entry) -> str:
    gain, doublings = (
        study.difference(more, fewer, "test"),
        math.log2(more.labels_used / fewer.labels_used),
    )
    sentence = (
        f"From {fewer.labels_used:,} to {more.labels_used:,} labels, {more.name} "
        f"{'gained' if gain.value >= 0 else 'lost'} {_points(abs(gain.value))} "
        f"on test ({_range(gain)})"
    )
    if doublings >= 0.5 and not math.isclose(doublings, 1):
        sentence += f", which is {abs(100 * gain.value) / doublings:.1f} for each doubling"
    return sentence + ("." if gain.is_clear else ". Whether more labels help is undecided.")


def p_text(p_value: float | None, with_sign: bool = False) -> str:
    if p_value is None:
        return ""
    return "< 0.001" if p_value < 0.001 else f"{'= ' * with_sign}{p_value:.3f}"


def _points(value: float) -> str:
    return f"{100 * value:.1f} points"


def _range(difference: Difference) -> str:
    return f"{100 * difference.low:+.1f} to {100 * difference.high:+.1f}"
