import numpy as np
import pytest

from rnnparity.harness.commands.impact.auc import Ranking, bootstrap, interval


def sample(seed, size=400):
    stream = np.random.RandomState(seed)
    labels = stream.rand(size) < 0.3
    return stream.randn(size) + labels, labels


def test_auc_is_the_share_of_pairs_in_order_with_ties_as_half():
    scores, labels = sample(0)
    scores = scores.round()
    pairs = np.sign(scores[labels][:, None] - scores[~labels])
    assert Ranking(scores, labels).auc() == pytest.approx((pairs.mean() + 1) / 2)


def test_weights_count_as_repeated_rows():
    scores, labels = sample(1)
    counts = np.random.RandomState(0).randint(0, 4, len(labels))
    repeated = Ranking(scores.repeat(counts), labels.repeat(counts))
    assert Ranking(scores, labels).auc(counts) == pytest.approx(repeated.auc())


def test_the_roc_curve_runs_corner_to_corner_over_the_auc():
    ranking = Ranking(*sample(2, 3000))
    false, true = np.array(ranking.roc()).T
    assert (false[0], true[0], false[-1], true[-1]) == (0, 0, 1, 1)
    assert np.trapezoid(true, false) == pytest.approx(ranking.auc(), abs=1e-3)


def test_the_paired_interval_is_as_wide_as_delongs():
    scores, labels = sample(3, 1000)
    others = scores + np.random.RandomState(9).randn(len(scores)) / 2
    first, second = bootstrap([Ranking(s, labels).auc for s in (scores, others)], labels, np.random.RandomState(0))
    low, high = interval(second - first)
    wins = (others[labels][:, None] > others[~labels]) * 1.0 - (scores[labels][:, None] > scores[~labels])
    error = np.sqrt(wins.mean(axis=1).var() / labels.sum() + wins.mean(axis=0).var() / (~labels).sum())
    assert low < wins.mean() < high
    assert high - low == pytest.approx(2 * 1.96 * error, rel=0.12)


def test_a_difference_at_the_level_of_rounding_includes_zero():
    assert interval(np.linspace(1e-7, 3e-6, 1000)) == (0, 0.0001)
