"""The envelope of two sides that compute some cell which the reference does not have."""

import numpy as np

from ....cases.dtypes import DTYPES, Array, rounded
from ....cases.problem import Outputs, Problem
from ....implementations.programs.precision import Shake
from ...judging.envelope import Expectation
from ...judging.models.shaking import Shaking, expect_whole
from ...judging.outcome import Outcome
from ...opening.side import Side


def expect_of_another_cell(side: Side, problem: Problem, outcome: Outcome) -> Expectation:
    """As for a whole model, from twins of the first side; and never narrower than the reference's own envelope."""
    assert outcome.expectation is not None

    def run(_: int, shake: Shake | None) -> Outputs:
        assert shake is not None
        stream = np.random.default_rng(shake.seed)
        return _as_sequences(side.run(problem.map(lambda a: rounded(shake(a, stream), problem.dtype))).outputs)

    precision = problem.dtype if DTYPES[problem.dtype].itemsize == 2 else ""
    shaking = Shaking(run, 0, problem.dtype, problem.steps, precision)
    shaken = expect_whole(shaking, (_as_sequences(outcome.got), _as_sequences(outcome.wanted)))

    def widened(name: str, envelope: Array) -> Array:
        own = shaken.envelopes[name]
        return np.asarray(np.fmax(envelope, own if outcome.got[name].ndim == 3 else own.max()))

    envelopes = {name: widened(name, one) for name, one in outcome.expectation.envelopes.items() if name in outcome.got}
    return Expectation(outcome.got, envelopes, shaken.chaotic, outcome.expectation.gradients_count)


def _as_sequences(outputs: Outputs) -> Outputs:
    return {name: array if array.ndim == 3 else array.reshape(1, 1, -1) for name, array in outputs.items()}
