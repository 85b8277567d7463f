"""The judge of two trainings, on gaps that are written down."""

import math

import pytest

from rnnparity.cases.thresholds import SHAKE
from rnnparity.harness.judging.training import GRADIENTS, Gaps, judge, resolution


def gaps(share, precision="float32"):
    return Gaps({GRADIENTS: {"kernel": share}}, precision)


@pytest.mark.parametrize(
    ("gap", "of_twin", "differs", "is_noisy"),
    [
        (1e-6, 0, False, False),
        (1e-4, SHAKE, False, True),  # within what the twin shows, and beyond what rounding does
        (1e-4, 20 * SHAKE, False, False),  # the model amplifies its rounding
        (1e-2, 20 * SHAKE, True, False),
        (0.5, 0.4, False, True),
        (math.inf, 0.4, True, False),
    ],
)
def test_a_gap_is_held_against_rounding_and_against_the_twin(gap, of_twin, differs, is_noisy):
    (judgement,) = judge([gaps(gap)], [gaps(of_twin)])
    assert (bool(judgement.differing), judgement.is_noisy) == (differs, is_noisy)


@pytest.mark.parametrize(
    ("shares", "differing"),
    [
        ([0.5] * 15 + [9], 0),  # chance has a long tail
        ([0.5] * 15 + [math.inf], 1),
        ([0.5] * 4 + [9] * 12, 12),
        ([0] * 15 + [9], 1),  # this run could pass otherwise
    ],
)
def test_an_outlier_of_a_noisy_run_blames_nobody(shares, differing):
    judgements = judge([gaps(share) for share in shares], [gaps(0.4)] * len(shares))
    assert sum(bool(judgement.differing) for judgement in judgements) == differing


def test_a_half_type_sees_less():
    for precision, seen in (("float32", 0.001), ("float16", 0.05), ("bfloat16", 0.25)):
        assert resolution({share: gaps(share, precision) for share in (0.001, 0.05, 0.25)}) == seen
    assert resolution({0.25: Gaps()}) is None
