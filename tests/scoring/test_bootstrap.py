"""These tests check intervals, p-values and calibration against scipy and by simulation."""

import numpy as np
import pytest
from scipy import special, stats

from tmcli.scoring import bootstrap, calibration

TRIALS, EXAMPLES = 2000, 500


def plain(right):
    return np.column_stack([right, np.ones(len(right))]).astype(float)


def tagged_documents(random, systems=1):
    """500 sentences in 50 documents, some harder than others. The true F1 is 0.8."""
    entities = random.poisson(1.6, (50, 10)).sum(axis=1)
    ease = random.beta(8, 2, 50)
    return [
        np.column_stack([2.0 * random.binomial(entities, ease), 2 * entities])
        for _ in range(systems)
    ]


def share(name, outcomes):
    print(f"{name}: {np.mean(outcomes):.1%}")
    return np.mean(outcomes)


def covers(interval, value):
    return interval[0] <= value <= interval[1]


@pytest.mark.parametrize("truth", [0.5, 0.8, 0.97])
def test_intervals_cover_the_true_accuracy(truth):
    draws = np.random.default_rng(0).random((TRIALS, EXAMPLES)) < truth
    covered = [covers(bootstrap.interval(plain(right)), truth) for right in draws]
    assert 0.93 <= share(f"accuracy {truth} covered", covered) <= 0.97


def test_intervals_over_documents_cover_the_true_f1(monkeypatch):
    # Fewer resamples only add noise to each interval, so the coverage is no easier to reach.
    monkeypatch.setattr(bootstrap, "_RESAMPLES", 250)
    random = np.random.default_rng(0)
    covered = [covers(bootstrap.interval(*tagged_documents(random)), 0.8) for _ in range(TRIALS)]
    assert 0.93 <= share("F1 covered", covered) <= 0.97


def test_equally_good_classifiers_are_seldom_called_different():
    random = np.random.default_rng(0)
    pairs = (random.random((2, EXAMPLES)) < random.beta(4, 1, EXAMPLES) for _ in range(TRIALS))
    called = [bootstrap.paired_permutation_test(*map(plain, pair)) < 0.05 for pair in pairs]
    assert 0.02 <= share("classifiers called different", called) <= 0.06


def test_equally_good_taggers_are_seldom_called_different(monkeypatch):
    # The level of a Monte Carlo permutation test does not depend on the number of permutations.
    monkeypatch.setattr(bootstrap, "_PERMUTATIONS", 999)
    random = np.random.default_rng(0)
    called = [
        bootstrap.paired_permutation_test(*tagged_documents(random, 2)) < 0.05
        for _ in range(TRIALS)
    ]
    assert 0.02 <= share("taggers called different", called) <= 0.06


def test_a_difference_allows_for_the_spread_over_seeds():
    random, covered = np.random.default_rng(0), []
    for _ in range(300):
        skill = random.normal([[0.7], [0.65]], 0.06, (2, 3))
        first, second = random.random((2, 3, EXAMPLES)) < skill[..., None]
        gaps = first.mean(axis=1) - second.mean(axis=1)
        found = bootstrap.difference(plain(first.mean(axis=0)), plain(second.mean(axis=0)), gaps)
        covered.append(covers((found.low, found.high), 0.05))
    assert 0.88 <= np.mean(covered) < 1


@pytest.mark.parametrize("same", [plain([1] * 30), np.tile([36.0, 40.0], (10, 1))])
def test_agreeing_on_a_few_resampling_units_shows_no_tie(same):
    assert bootstrap.difference(same, same).low < -0.04


@pytest.mark.parametrize("right", [0, 7, 30])
def test_the_plain_interval_is_wilsons(right):
    expected = stats.binomtest(right, 30).proportion_ci(method="wilson")
    assert bootstrap.interval(plain(np.arange(30) < right)) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("seed", range(5))
def test_plain_p_values_are_scipys_exact_ones(seed):
    first, second = np.random.default_rng(seed).random((2, 200)) < [[0.8], [0.72]]
    expected = stats.binomtest(int((first & ~second).sum()), int((first != second).sum())).pvalue
    assert bootstrap.paired_permutation_test(plain(first), plain(second)) == pytest.approx(expected)


@pytest.mark.parametrize(("units", "tolerance"), [(9, 1e-9), (50, 0.025)])
@pytest.mark.parametrize("seed", range(3))
def test_f1_p_values_are_scipys_permutation_tests(seed, units, tolerance):
    random = np.random.default_rng(seed)
    rows = np.vstack([counts[:units] for counts in tagged_documents(random, 2)])
    rows[:, 1] += random.integers(3, size=len(rows))

    def gap(first, second, axis):
        sums = [rows[side.astype(int)].sum(axis=-2) for side in (first, second)]
        return abs(sums[0][..., 0] / sums[0][..., 1] - sums[1][..., 0] / sums[1][..., 1])

    sides = np.arange(units), units + np.arange(units)
    expected = stats.permutation_test(
        sides, gap, permutation_type="samples", alternative="greater", rng=0
    )
    assert bootstrap.paired_permutation_test(rows[:units], rows[units:]) == pytest.approx(
        expected.pvalue, abs=tolerance
    )


def test_holms_correction():
    assert bootstrap.holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_duplicates_in_one_group_add_no_certainty():
    right = plain(np.arange(40) % 4 > 0)
    grouped = bootstrap.by_unit(right.repeat(25, axis=0), np.arange(40).repeat(25).tolist())
    assert bootstrap.interval(grouped) == pytest.approx(bootstrap.interval(right), abs=0.015)


def test_scaling_undoes_overconfidence():
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=(20_000, 4))
    gold = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    scale = calibration.best_scale(
        special.log_softmax(5 * logits, axis=1), np.eye(4, dtype=bool)[gold]
    )
    assert scale == pytest.approx(0.2, rel=0.03)
    right = logits.argmax(axis=1) == gold
    before, after = (special.softmax(k * logits, axis=1).max(axis=1) for k in (5, 5 * scale))
    assert calibration.calibration_error(before, right) == pytest.approx(
        before.mean() - right.mean()
    )
    assert calibration.calibration_error(after, right) < 0.015


def test_many_classes_and_few_examples_still_give_the_accuracy():
    gold = np.arange(100) % 77
    said = np.where(np.arange(100) < 80, gold, gold - 1)
    logits = special.log_softmax(np.eye(77)[said], axis=1)
    scale = calibration.best_scale(logits, np.eye(77, dtype=bool)[gold])
    assert special.softmax(scale * logits[0]).max() == pytest.approx(0.8, abs=0.01)


def test_equal_scores_are_answered_together():
    curve = calibration.coverage_curve([0.6, 0.9, 0.6, 0.3], [True, True, False, False])
    np.testing.assert_allclose(curve, [[0.9, 0.25, 1], [0.6, 0.75, 2 / 3], [0.3, 1, 0.5]])
