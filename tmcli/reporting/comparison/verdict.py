"""This module writes a leaderboard's conclusions, such as which method is best, as sentences.

The test split never decides which method is best. A difference that could be chance is called
undecided.
"""

import math

from tmcli.errors import listed
from tmcli.methods.registry import cost_rank, is_trivial
from tmcli.progress import duration
from tmcli.reporting.comparison.leaderboard import Leaderboard
from tmcli.reporting.comparison.results import MethodResult
from tmcli.scoring.bootstrap import Difference
from tmcli.scoring.metrics import METRICS, Metric

_SIGNIFICANCE_LEVEL = 0.05
# A label budget just below the largest says nothing about the effect of doubling it.
_MIN_BUDGET_RATIO = 1.4


def verdict(leaderboard: Leaderboard, margin: float) -> list[str]:
    """Return sentences on the best method, a cheaper alternative, and the effect of more examples.

    A cheaper method counts as close to the best if it trails by at most `margin` points on dev.
    """
    leader, *others = leaderboard.finalists
    if not leaderboard.can_rank:
        return ["No winner is picked: that is done on dev, and these runs share no dev split."]
    sentences = [_best_method(leaderboard, leader, others)]
    with_fewer_examples = [
        other
        for other in others
        if other.size != leader.size and 0 < other.labels_used < leader.labels_used
    ]
    if with_fewer_examples:
        sizes = listed(f"{other.name} ({other.labels_used:,})" for other in with_fewer_examples)
        sentences.append(
            f"With as many training examples, those that had fewer may yet do better: {sizes}."
        )
    if not beats_constant_answer(leaderboard):
        sentences.append(
            "No method is shown to beat a constant answer, such as the commonest label. Look at "
            "each method's mistakes before you use any."
        )
    if warning := _rare_labels_warning(leader, others):
        sentences.append(warning)
    if others and leaderboard.has_few_labels:
        sentences.insert(1, _why_preferred(leaderboard))
    elif others:
        sentences.append(_cheapest_close_method(leaderboard, leader, others, margin))
    contested = [ranked for ranked in leaderboard.budgets if len(ranked) > 1]
    if len(contested) > 1 and leaderboard.shares_dev:
        sentences.append(_leaders_across_budgets(leaderboard, contested))
    smaller_budgets = [
        result
        for result in leaderboard.curves[leader.name]
        if 0 < _MIN_BUDGET_RATIO * result.labels_used <= leader.labels_used
    ]
    if smaller_budgets:
        sentences.append(_gain_from_more_examples(leaderboard, smaller_budgets[-1], leader))
    return sentences


def _best_method(leaderboard: Leaderboard, leader: MethodResult, others: list[MethodResult]) -> str:
    """Return sentences that name the best method on dev and give its test score.

    They also say whether its test difference from the runner-up is statistically significant.
    """
    metric = leaderboard.metric
    low, high = leader.interval
    score = (
        f"With {leader.labels_used:,} training examples, its test {metric.term} is "
        f"{metric.format(leader.score('test'), brief=True)}{metric.unit} "
        f"(95% interval {metric.format(low, brief=True)} to {metric.format(high, brief=True)})."
    )
    if not others:
        return f"{leader.name} is the only method here. {score}"
    runner_up = others[0]
    opening = "is the method to use"
    if leaderboard.shares_dev:
        tied = [other.name for other in others if _tie_on_dev(other, leader)]
        opening = (
            f"ties with {listed(tied)} on dev, and is chosen as the cheaper"
            if tied
            else "is best on dev"
        )
    gap = leaderboard.difference(leader, runner_up, "test")
    p_value = leaderboard.rankings[0][1].p_value
    is_ahead = metric.oriented(gap.value) > 0
    if runner_up.size != leader.size and runner_up.labels_used and leader.labels_used:
        outcome = (
            f"but that had {runner_up.labels_used:,} training examples, so the better method is "
            "undecided"
        )
    elif not gap.is_clear and p_value is not None and p_value < _SIGNIFICANCE_LEVEL:
        outcome = "which is borderline, so it is undecided"
    elif not gap.is_clear:
        outcome = "so the test rows leave undecided which of the two is better"
    elif not is_lead_real(leaderboard, runner_up):
        outcome = "which is too close to call once every comparison is counted, so it is undecided"
    elif is_ahead:
        outcome = "so the lead is real"
    else:
        basis = "dev" if leaderboard.shares_dev else "that"
        outcome = f"so test contradicts {basis}, and the choice is undecided"
    relation = "from"
    if gap.value:
        relation = "ahead of" if is_ahead else "behind"
    return (
        f"{leader.name} {opening}. {score} On test it is {metric.format_difference(gap.value)} "
        f"{relation} {runner_up.name}, the runner-up ({_format_range(gap, metric)}; "
        f"Holm's p {format_p_value(p_value, with_equals=True)}), {outcome}."
    )


def _why_preferred(leaderboard: Leaderboard) -> str:
    """Return sentences on how the winner was picked, when labels were too few for a dev split."""
    ranking = leaderboard.by_preference(leaderboard.finalists)
    leader = ranking.ranked[0]
    best = ranking.best_cross_validated
    opening = "The labels are too few to hold out a dev split."
    if best and leader.on_dev and best.on_dev and _tie_on_dev(leader.on_dev, best.on_dev):
        return (
            f"{opening} Of the methods that were cross-validated, none has a better "
            f"score than {leader.name}."
        )
    reason = f"{leader.name} comes first in a fixed order of preference, set by a benchmark"
    ruled_out = [result.name for result in ranking.beaten if not is_trivial(result.first.run)]
    if ruled_out:
        reason = f"Cross-validation speaks against {listed(ruled_out)}. Of the others, {reason}"
    elif best:
        reason += ", and cross-validation shows nothing against it"
    return f"{opening} {reason}. To choose on held-out rows instead, give --dev-size."


def is_lead_real(leaderboard: Leaderboard, other: MethodResult) -> bool:
    """Return whether the test difference between the leader and a finalist is beyond chance."""
    p_value = next(row.p_value for row in leaderboard.rankings[0] if row.result is other)
    gap = leaderboard.difference(leaderboard.finalists[0], other, "test")
    return gap.is_clear and p_value is not None and p_value < _SIGNIFICANCE_LEVEL


def beats_constant_answer(leaderboard: Leaderboard) -> bool:
    """Return whether dev or test clearly shows the leader to be better than the majority baseline.

    The result is also true if the leaderboard lacks that baseline, or has no other method.
    """
    leader, *others = leaderboard.finalists
    baseline = next((one for one in leaderboard.finalists if is_trivial(one.first.run)), None)
    if baseline is None or not others:
        return True
    if baseline is leader:
        return False
    leads = [leaderboard.difference(leader, baseline, "test")]
    first, second = leader.on_dev, baseline.on_dev
    if first and second and first.fingerprint("dev") == second.fingerprint("dev"):
        leads.append(leaderboard.difference(first, second, "dev"))
    return any(_oriented_interval(lead, leaderboard.metric)[0] > 0 for lead in leads)


def _rare_labels_warning(leader: MethodResult, others: list[MethodResult]) -> str | None:
    """Return a warning if the best method, `leader`, never predicts some gold test labels.

    The warning gives its macro F1, and the best macro F1 among `others` if that is higher.
    """
    if leader.macro_f1 is None:
        return None
    missed = leader.test_metrics[0]["never_predicted"]
    if not missed:
        return None
    rival = max(others, key=lambda other: other.macro_f1 or 0.0, default=leader)
    rival_f1 = rival.macro_f1 or 0.0
    macro_f1 = METRICS["macro_f1"]
    against = ""
    if rival_f1 > leader.macro_f1:
        against = f", against {macro_f1.format(rival_f1, brief=True)}% for {rival.name}"
    return (
        f"{leader.name} never predicts {len(missed):,} of the labels on test. "
        f"Its macro F1 is {macro_f1.format(leader.macro_f1, brief=True)}%{against}."
    )


def _cheapest_close_method(
    leaderboard: Leaderboard, leader: MethodResult, others: list[MethodResult], margin: float
) -> str:
    """Return a sentence that names the fastest-training method that is nearly as good as `leader`.

    A method is nearly as good if the 95% interval of its dev difference from `leader` shows that it
    trails by at most `margin`. A margin of 1 means 0.01, such as one percentage point of accuracy.
    If the interval allows both a smaller and a larger gap, the method is reported as undecided.
    """
    metric = leaderboard.metric
    # The margin is in points, which are hundredths.
    tolerance = margin / 100
    margin_text = f"{tolerance:g}"
    if metric.scale == 100:
        margin_text = "1 point" if margin == 1 else f"{margin:g} points"
    within = f"within {margin_text} of it on dev"
    cheaper = [other for other in others if other.is_cheaper_than(leader)]
    if not cheaper:
        return f"{leader.name} is the cheapest of all to train."
    close = None
    undecided = []
    for other in sorted(
        cheaper, key=lambda other: (cost_rank(other.first.run), other.train_seconds)
    ):
        gap = leaderboard.difference(other, leader, "dev")
        worst_case, best_case = _oriented_interval(gap, metric)
        if worst_case >= -tolerance:
            close = other
            break
        # The decision calls a method clearly worse if test shows that, so it is not undecided.
        if best_case >= -tolerance and not is_lead_real(leaderboard, other):
            undecided.append(f"{_name_with_budget(other, leader)} ({_format_range(gap, metric)})")
    doubt = ""
    if undecided:
        doubt = f" For {listed(undecided)} it is undecided: the data are too few to tell."
    if close:
        return (
            f"The cheapest method that is shown to be {within} is "
            f"{_name_with_budget(close, leader)}: it trains in {duration(close.train_seconds)}, "
            f"against {duration(leader.train_seconds)}.{doubt}"
        )
    return (
        f"No cheaper method is shown to be {within}.{doubt or ' Each is clearly further behind.'}"
    )


def _leaders_across_budgets(leaderboard: Leaderboard, budgets: list[list[MethodResult]]) -> str:
    """Return sentences on which method is best on dev at each training-set size.

    They name one method that always leads, or else the sizes at which the lead changes. `budgets`
    has a list of at least two results, best first, for each size from the smallest up.
    """
    leaders = [
        {result.name: result for result in ranked if _tie_on_dev(result, ranked[0])}
        for ranked in budgets
    ]
    winner = budgets[-1][0].name
    if all(winner in tied for tied in leaders):
        has_ties = any(len(tied) > 1 for tied in leaders)
        return _constant_leader(leaderboard, budgets, winner, has_ties)
    # The last lead goes to the chosen method alone, so that no other seems to be the winner.
    leaders[-1] = {winner: budgets[-1][0]}
    changes = []
    holders = set(leaders[0])
    for index in range(1, len(budgets)):
        # A method keeps the lead for as long as it at least ties for first place.
        if still_leading := holders & leaders[index].keys():
            holders = still_leading
            continue
        former = leaders[index - 1][min(holders)]
        changes.append(_lead_change(leaderboard, former, budgets[index - 1], budgets[index]))
        holders = set(leaders[index])
    return " ".join(["The order changes:", *changes])


def _constant_leader(
    leaderboard: Leaderboard, budgets: list[list[MethodResult]], name: str, has_ties: bool
) -> str:
    """Return a sentence saying that the method `name` is best on dev at every training-set size.

    `budgets` has a list of results, best first, for each size from the smallest up. If `has_ties`
    is true, the sentence says "leads or ties" instead of "leads". A second sentence lists any sizes
    at which the lead over the runner-up could be due to chance.
    """
    verb = "leads or ties" if has_ties else "leads"
    sentence = (
        f"{name} {verb} on dev at every size, from {budgets[0][0].labels_used:,} to "
        f"{budgets[-1][0].labels_used:,} training examples"
    )
    if len({len(ranked) for ranked in budgets}) > 1:
        sentence += ", among the methods that were trained there"
    unclear = [
        f"{first.labels_used:,}"
        for first, second, *_ in budgets
        if not leaderboard.difference(first, second, "dev").is_clear
    ]
    if not unclear:
        return f"{sentence}."
    sizes = unclear[-1]
    if len(unclear) > 1:
        sizes = f"{', '.join(unclear[:-1])} and {sizes}"
    return f"{sentence}. At {sizes}, dev alone does not settle it."


def _lead_change(
    leaderboard: Leaderboard,
    former: MethodResult,
    before: list[MethodResult],
    after: list[MethodResult],
) -> str:
    """Return a sentence on how the best method on dev changes between two training-set sizes.

    `before` and `after` are the results at the smaller and the larger size, best first. `former` is
    the result that led at the smaller size.
    """
    new = after[0]
    new_before = next((result for result in before if result.name == new.name), None)
    former_after = next((result for result in after if result.name == former.name), None)
    change = (
        f"{former.name} leads on dev at {former.labels_used:,} training examples, "
        f"and {new.name} from {new.labels_used:,}"
    )
    if new_before is None or former_after is None:
        return f"{change}, but not both were trained at both sizes."
    if (
        leaderboard.difference(former, new_before, "dev").is_clear
        and leaderboard.difference(new, former_after, "dev").is_clear
    ):
        return f"{change}. Both leads are clear."
    return f"{change}, but whether that is more than chance is undecided."


def _tie_on_dev(first: MethodResult, second: MethodResult) -> bool:
    return math.isclose(first.score("dev"), second.score("dev"))


def _name_with_budget(result: MethodResult, leader: MethodResult) -> str:
    """Return a method's name, such as `svm`, for a sentence that compares it with `leader`.

    If the two have different training-set sizes, the form is `svm with 100 training examples`.
    """
    if result.size == leader.size:
        return result.name
    return f"{result.name} with {result.labels_used:,} training examples"


def _gain_from_more_examples(
    leaderboard: Leaderboard, fewer: MethodResult, more: MethodResult
) -> str:
    """Return a sentence on how much a method's test score changes with more training examples.

    It gives the change from `fewer` to `more`.
    """
    metric = leaderboard.metric
    gain = leaderboard.difference(more, fewer, "test")
    verb = "gained" if metric.oriented(gain.value) >= 0 else "lost"
    sentence = (
        f"From {fewer.labels_used:,} to {more.labels_used:,} training examples, {more.name} "
        f"{verb} {metric.format_difference(gain.value)} on test ({_format_range(gain, metric)})"
    )
    return f"{sentence}."


def format_p_value(p_value: float | None, with_equals: bool = False) -> str:
    """Format a p-value as `0.012` or `< 0.001`, and None as an empty string.

    With `with_equals`, the first form becomes `= 0.012`, so that either form can follow a `p`.
    """
    if p_value is None:
        return ""
    if p_value < 0.001:
        return "< 0.001"
    return f"= {p_value:.3f}" if with_equals else f"{p_value:.3f}"


def _format_range(difference: Difference, metric: Metric) -> str:
    low = metric.format(difference.low, brief=True, sign="+")
    high = metric.format(difference.high, brief=True, sign="+")
    return f"95% range {low} to {high}"


def _oriented_interval(difference: Difference, metric: Metric) -> tuple[float, float]:
    """Return the (low, high) interval of a difference, signed so that positive means better."""
    ends = metric.oriented(difference.low), metric.oriented(difference.high)
    return min(ends), max(ends)
