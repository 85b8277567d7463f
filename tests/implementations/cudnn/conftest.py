import pytest

from rnnparity.cases.thresholds import THRESHOLD
from rnnparity.harness.judging.cells.expectation import expect
from rnnparity.harness.judging.diff import gaps
from rnnparity.implementations.conventions.switches import CANONICAL


@pytest.fixture
def departures():
    """The outputs and gradients that are missing or lie outside the reference's envelope."""

    def find(outputs, problem, how=CANONICAL, roundoff=0.0, without=()):
        expected = expect(problem, how, roundoff)
        assert not expected.chaotic and (expected.gradients_count or problem.cotangents is None)
        found = gaps({name: array.astype(float) for name, array in outputs.items()}, expected)
        return [name for name in expected.values if name not in without and not found.get(name, 1e9) <= THRESHOLD]

    return find
