"""A guaranteed threshold keeps its promise on simulated models whose true precision is known."""

import numpy as np
import pytest
from scipy.stats import binomtest

from tmcli.scoring.calibration import fit_platt_scaling, platt_scaled
from tmcli.scoring.guarantees import (
    ScoredAnswers,
    best_promise,
    conformal_floor,
    growth_needed,
    guaranteed_threshold,
)


def independent(scores, is_right):
    return ScoredAnswers(np.array(scores, float), np.array(is_right, bool), np.arange(len(scores)))


def uniform_model(random, count):
    """A score s is right with probability s, so the threshold t has precision (1 + t) / 2."""
    scores = random.uniform(size=count)
    return independent(scores, random.uniform(size=count) < scores)


@pytest.mark.parametrize(("count", "least_coverage"), [(500, 0.2), (5000, 0.34)])
def test_the_true_precision_misses_the_target_no_more_often_than_stated(count, least_coverage):
    random = np.random.default_rng(0)
    found = [guaranteed_threshold(uniform_model(random, count), 0.8, 0.9) for _ in range(300)]
    thresholds = np.array([1.0 if value is None else value for value in found])
    assert np.mean((1 + thresholds) / 2 < 0.8) <= 0.1
    # The best possible coverage is 0.4.
    assert np.mean(1 - thresholds) > least_coverage


def test_the_promise_holds_when_whole_documents_are_right_or_wrong():
    random = np.random.default_rng(0)
    misses = 0
    for _ in range(200):
        documents = uniform_model(random, 300)
        answers = documents.where(np.repeat(np.arange(300), 10))
        threshold = guaranteed_threshold(answers, 0.8, 0.9)
        misses += threshold is not None and threshold < 0.6
    assert misses <= 20


@pytest.mark.parametrize(
    ("count", "wrong"), [(58, 0), (59, 0), (92, 1), (93, 1), (124, 2), (123, 2)]
)
def test_with_one_score_the_decision_is_the_exact_binomial_test(count, wrong):
    answers = independent([0.7] * count, [False] * wrong + [True] * (count - wrong))
    is_shown = binomtest(count - wrong, count, 0.95, alternative="greater").pvalue <= 0.05
    assert guaranteed_threshold(answers, 0.95, 0.95) == (0.0 if is_shown else None)


def test_one_very_confident_mistake_does_not_end_the_search():
    answers = independent(np.linspace(1, 0.5, 2000), [False] * 3 + [True] * 1997)
    assert guaranteed_threshold(answers, 0.95, 0.95) == 0


def test_a_refusal_can_say_what_is_possible_and_what_is_needed():
    answers = independent([0.9] * 30, [True] * 30)
    # 0.90 ** 30 is 0.042, and 0.91 ** 30 is 0.059.
    assert best_promise(answers, 0.95, 0.95) == (0.9, 0.0)
    assert 59 <= 30 * growth_needed(answers, 0.95, 0.95) < 100
    assert growth_needed(independent([0.9] * 500, [True, False] * 250), 0.95, 0.95) is None


def test_the_conformal_floor_flags_the_stated_share_of_new_scores():
    random = np.random.default_rng(0)
    floors = [conformal_floor(random.uniform(size=39), 0.05) for _ in range(2000)]
    assert np.mean(floors) == pytest.approx(0.05, abs=0.003)
    assert conformal_floor(random.uniform(size=18), 0.05) is None


def test_platt_scaling_undoes_overconfidence():
    model = uniform_model(np.random.default_rng(0), 20_000)
    overconfident = platt_scaled(model.scores, 3.0, 1.0)
    fitted = platt_scaled(overconfident, *fit_platt_scaling(overconfident, model.is_right))
    assert np.abs(fitted - model.scores).max() < 0.02
