"""The answer in plain sentences. Dev decides, and what the data cannot tell is undecided."""

import math

from tmcli.errors import listed
from tmcli.methods.registry import is_trivial
from tmcli.progress import duration
from tmcli.reporting.comparison.leaderboard import Leaderboard
from tmcli.reporting.comparison.results import MethodResult
from tmcli.scoring.bootstrap import Difference
from tmcli.scoring.metrics import Metric


def verdict(leaderboard: Leaderboard, margin: float) -> list[str]:
    """`margin` is in points."""
    leader, *others = leaderboard.finalists
    if not leaderboard.can_rank:
        return ["No winner is picked: that is done on dev, and these runs share no dev split."]
    sentences = [_best(leaderboard, leader, others)]
    if short := [e for e in others if e.size != leader.size and e.labels_used < leader.labels_used]:
        sizes = listed(f"{entry.name} ({entry.labels_used:,})" for entry in short)
        sentences.append(f"With as many labels, those that had fewer may yet do better: {sizes}.")
    if nothing_learnt := _against_majority(leaderboard, leader):
        sentences.append(nothing_learnt)
    if on_rare_labels := _on_rare_labels(leader, others):
        sentences.append(on_rare_labels)
    if others:
        sentences.append(_cheapest(leaderboard, leader, others, margin))
    if len(contested := [budget for budget in leaderboard.budgets if len(budget) > 1]) > 1:
        sentences.append(_order(leaderboard, contested))
    # A budget just below the largest says nothing of a doubling.
    if fewer := [
        e for e in leaderboard.curves[leader.name] if 1.4 * e.labels_used <= leader.labels_used
    ]:
        sentences.append(_doubling(leaderboard, fewer[-1], leader))
    return sentences


def _best(leaderboard: Leaderboard, leader: MethodResult, others: list[MethodResult]) -> str:
    metric, (low, high) = leaderboard.metric, leader.interval
    figure = (
        f"With {leader.labels_used:,} labels, its test {metric.term} is "
        f"{metric.format(leader.score('test'), brief=True)}{metric.unit} "
        f"(95% interval {metric.format(low, brief=True)} to {metric.format(high, brief=True)})."
    )
    if not others:
        return f"{leader.name} is the only method here. {figure}"
    second = others[0]
    tied = [other.name for other in others if _ties(other, leader)]
    opening = f"ties with {listed(tied)} on dev, and wins on cost" if tied else "is best on dev"
    gap, p_value = (
        leaderboard.difference(leader, second, "test"),
        leaderboard.standings[0][1].p_value,
    )
    if second.size != leader.size:
        outcome = f"but that had {second.labels_used:,} labels, so the better method is undecided"
    elif gap.is_clear and p_value is not None and p_value < 0.05:
        outcome = (
            "so the lead is real"
            if metric.oriented(gap.value) > 0
            else "so test contradicts dev, and the choice is undecided"
        )
    elif gap.is_clear:
        outcome = "which is too close to call once every comparison is counted, so it is undecided"
    else:
        outcome = "so which of the two is better is undecided"
    side = "from"
    if gap.value:
        side = "ahead of" if metric.oriented(gap.value) > 0 else "behind"
    return (
        f"{leader.name} {opening}. {figure} On test it is {metric.format_difference(gap.value)} "
        f"{side} {second.name}, the runner-up "
        f"({_range(gap, metric)}; Holm's p {p_text(p_value, True)}), {outcome}."
    )


def _against_majority(leaderboard: Leaderboard, leader: MethodResult) -> str | None:
    floor = next((e for e in leaderboard.finalists if is_trivial(e.first.run)), None)
    if (
        floor is None
        or len(leaderboard.finalists) == 1
        or _lead(leaderboard.difference(leader, floor, "dev"), leaderboard.metric)[0] > 0
    ):
        return None
    return (
        "No method is shown on dev to beat a constant answer, such as the commonest label. "
        "Look at each method's mistakes before you use any."
    )


def _on_rare_labels(leader: MethodResult, others: list[MethodResult]) -> str | None:
    """Warn of a leader that wins on the common labels, and never predicts some others."""
    if leader.macro_f1 is None or not (missed := leader.test_metrics[0]["never_predicted"]):
        return None
    best = max(others, key=lambda entry: entry.macro_f1 or 0.0, default=leader)
    rival = best.macro_f1 or 0.0
    against = f", against {100 * rival:.1f}% for {best.name}" if rival > leader.macro_f1 else ""
    return (
        f"{leader.name} never predicts {len(missed):,} of the labels on test. "
        f"Its macro F1 is {100 * leader.macro_f1:.1f}%{against}."
    )


def _cheapest(
    leaderboard: Leaderboard, leader: MethodResult, others: list[MethodResult], margin: float
) -> str:
    metric = leaderboard.metric
    # The margin is in points, which are hundredths.
    least = -margin / 100
    size = f"{-least:g}"
    if metric.scale == 100:
        size = "1 point" if margin == 1 else f"{margin:g} points"
    within = f"within {size} of it on dev"
    cheaper = sorted(
        (e for e in others if e.train_seconds < leader.train_seconds), key=lambda e: e.train_seconds
    )
    if not cheaper:
        return f"{leader.name} is the cheapest of all to train."
    gaps = {entry: leaderboard.difference(entry, leader, "dev") for entry in cheaper}
    shown = next((entry for entry in cheaper if _lead(gaps[entry], metric)[0] >= least), None)
    before = cheaper[: cheaper.index(shown)] if shown else cheaper
    undecided = listed(
        f"{_named(e, leader)} ({_range(gaps[e], metric)})"
        for e in before
        if _lead(gaps[e], metric)[1] >= least
    )
    doubt = f" For {undecided} it is undecided: the data are too few to tell." if undecided else ""
    if shown:
        return (
            f"The cheapest method that is shown to be {within} is {_named(shown, leader)}: "
            f"it trains in {duration(shown.train_seconds)}, "
            f"against {duration(leader.train_seconds)}.{doubt}"
        )
    return (
        f"No cheaper method is shown to be {within}.{doubt or ' Each is clearly further behind.'}"
    )


def _order(leaderboard: Leaderboard, budgets: list[list[MethodResult]]) -> str:
    leaders = [
        {entry.name: entry for entry in budget if _ties(entry, budget[0])} for budget in budgets
    ]
    span = f"from {budgets[0][0].labels_used:,} to {budgets[-1][0].labels_used:,} labels"
    if always := [name for name in leaders[-1] if all(name in tied for tied in leaders)]:
        has_ties = any(len(tied) > 1 for tied in leaders)
        close = [
            f"{b[0].labels_used:,}"
            for b in budgets
            if not leaderboard.difference(b[0], b[1], "dev").is_clear
        ]
        sizes = " and ".join(filter(None, [", ".join(close[:-1]), *close[-1:]]))
        doubt = f" At {sizes}, dev alone does not settle it." if close else ""
        if len({len(budget) for budget in budgets}) > 1:
            span += ", among the methods that were trained there"
        return f"{always[0]} leads{' or ties' * has_ties} on dev at every budget, {span}.{doubt}"
    changes, holders = [], set(leaders[0])
    for at in range(1, len(budgets)):
        # A tie takes the lead from no one.
        if not holders & leaders[at].keys():
            changes.append(
                _change(leaderboard, leaders[at - 1][min(holders)], budgets[at - 1], budgets[at])
            )
        holders = holders & leaders[at].keys() or set(leaders[at])
    return " ".join(["The order changes:", *changes])


def _change(
    leaderboard: Leaderboard,
    old: MethodResult,
    before: list[MethodResult],
    after: list[MethodResult],
) -> str:
    new = after[0]
    new_then = next((entry for entry in before if entry.name == new.name), None)
    old_now = next((entry for entry in after if entry.name == old.name), None)
    change = (
        f"{old.name} leads on dev at {old.labels_used:,} labels, "
        f"and {new.name} from {new.labels_used:,}"
    )
    if new_then is None or old_now is None:
        return f"{change}, but not both were trained at both sizes."
    if all(
        leaderboard.difference(*pair, "dev").is_clear for pair in ((old, new_then), (new, old_now))
    ):
        return f"{change}. Both leads are clear."
    return f"{change}, but whether that is more than chance is undecided."


def _ties(first: MethodResult, second: MethodResult) -> bool:
    return math.isclose(first.score("dev"), second.score("dev"))


def _named(entry: MethodResult, leader: MethodResult) -> str:
    return (
        entry.name
        if entry.size == leader.size
        else f"{entry.name} with {entry.labels_used:,} labels"
    )


def _doubling(leaderboard: Leaderboard, fewer: MethodResult, more: MethodResult) -> str:
    metric = leaderboard.metric
    gain = leaderboard.difference(more, fewer, "test")
    doublings = math.log2(more.labels_used / fewer.labels_used)
    sentence = (
        f"From {fewer.labels_used:,} to {more.labels_used:,} labels, {more.name} "
        f"{'gained' if metric.oriented(gain.value) >= 0 else 'lost'} "
        f"{metric.format_difference(gain.value)} "
        f"on test ({_range(gain, metric)})"
    )
    if not math.isclose(doublings, 1):
        each = metric.format(abs(gain.value) / doublings, brief=True)
        sentence += f", which is {each} for each doubling"
    return sentence + ("." if gain.is_clear else ". Whether more labels help is undecided.")


def p_text(p_value: float | None, with_sign: bool = False) -> str:
    if p_value is None:
        return ""
    return "< 0.001" if p_value < 0.001 else f"{'= ' * with_sign}{p_value:.3f}"


def _range(difference: Difference, metric: Metric) -> str:
    low, high = (metric.format(end, True, "+") for end in (difference.low, difference.high))
    return f"95% range {low} to {high}"


def _lead(difference: Difference, metric: Metric) -> tuple[float, float]:
    """Return the interval of a difference with the sign that makes a lead positive."""
    ends = metric.oriented(difference.low), metric.oriented(difference.high)
    return min(ends), max(ends)
