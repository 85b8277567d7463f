"""The envelope of two sides that compute some cell which the reference does not have."""

import numpy as np

from ....cases.dtypes import DTYPES, Array, rounded
from ....cases.problem import Outputs, Problem
from ....implementations.programs.precision import Shake
from ...judging.envelope import Expectation
from ...judging.models.evidence import Call, Results, Wanted
from ...judging.models.shaking import Shaking, expect_whole
from ...judging.outcome import Outcome
from ...opening.side import Side
from ..gathering import gathered


def expect_of_another_cell(side: Side, problem: Problem, outcome: Outcome) -> Expectation:
    """As for a whole model, from twins of the first side; and never narrower than the reference's own envelope."""
    assert outcome.expectation is not None

    results = Results()

    def supply(wanted: Wanted) -> None:
        for call in wanted.calls:
            assert call.shake is not None
            results[call] = _as_sequences(side.run(_shaken(problem, call.shake)).outputs)

    precision = problem.dtype if DTYPES[problem.dtype].itemsize == 2 else ""
    shaking = Shaking(results, Call(0), problem.dtype, problem.steps, precision)
    outputs = _as_sequences(outcome.got), _as_sequences(outcome.wanted)
    shaken = gathered(lambda: expect_whole(shaking, outputs), supply)

    def widened(name: str, envelope: Array) -> Array:
        own = shaken.envelopes[name]
        return np.asarray(np.fmax(envelope, own if outcome.got[name].ndim == 3 else own.max()))

    envelopes = {name: widened(name, one) for name, one in outcome.expectation.envelopes.items() if name in outcome.got}
    return Expectation(outcome.got, envelopes, shaken.chaotic, outcome.expectation.gradients_count)


def _as_sequences(outputs: Outputs) -> Outputs:
    return {name: array if array.ndim == 3 else array.reshape(1, 1, -1) for name, array in outputs.items()}


def _shaken(problem: Problem, shake: Shake) -> Problem:
    stream = np.random.default_rng(shake.seed)
    return problem.map(lambda array: rounded(shake(array, stream), problem.dtype))
