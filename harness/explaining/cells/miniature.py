"""Probing a side that is pinned to a large size with small weights, and zeros around them.

A unit with only zeros stays at zero, and nothing reads it. So the side gets the sizes that it was promised, while the
search, which runs the reference hundreds of times, works on the small network alone.
"""

from dataclasses import replace

import numpy as np

from ....cases.case import GATES
from ....cases.dtypes import Array
from ....cases.problem import Problem, Weights
from ...opening.workers.runner import Reply, Through
from ...running.cells.trial import CellTrial

_LARGE = 128
_SIZES = ("input", "hidden")


def miniature(trial: CellTrial) -> CellTrial | None:
    """For a trial of one side that is given its weights. Nothing where the pins are small enough as they are."""
    (side,), pins = trial.sides, trial.space.pins
    large: dict[str, int] = {name: pins[name] for name in _SIZES if pins.get(name, 0) > _LARGE}
    if not large or trial.weights or pins.get("proj") or pins.get("peepholes"):
        return None

    def grown(problem: Problem) -> Problem:
        inputs = large.get("input") or problem.x.shape[2]
        hidden = large.get("hidden") or problem.hidden
        gates, directions = len(GATES[problem.cell]), problem.directions

        def grown_weights(index: int, one: Weights) -> Weights:
            rows = one.map(lambda array: _padded(array, 0, gates, hidden))
            below = (1, inputs) if index < directions else (directions, hidden)
            return replace(rows, w_ih=_padded(rows.w_ih, 1, *below), w_hh=_padded(rows.w_hh, 1, 1, hidden))

        h0, c0 = (None if state is None else _padded(state, 2, 1, hidden) for state in (problem.h0, problem.c0))
        weights = tuple(grown_weights(*pair) for pair in enumerate(problem.weights))
        return replace(problem, x=_padded(problem.x, 2, 1, inputs), weights=weights, h0=h0, c0=c0)

    def cut(reply: Reply, problem: Problem) -> Reply:
        units = large.get("hidden", problem.hidden)
        outputs = {name: a[..., np.arange(a.shape[-1]) % units < problem.hidden] for name, a in reply.outputs.items()}
        return replace(reply, outputs=outputs)

    support = replace(trial.space.support, projection=False)
    space = replace(trial.space, support=support, pins={name: pins[name] for name in pins.keys() - large.keys()})
    return replace(trial, space=space, sides=(replace(side, runner=Through(side.runner, grown, cut)),))


def _padded(array: Array, axis: int, blocks: int, size: int) -> Array:
    """With zeros after each of the blocks along an axis, up to that size."""
    padded, own = np.zeros((*array.shape[:axis], blocks * size, *array.shape[axis + 1 :])), array.shape[axis] // blocks
    padded[(slice(None),) * axis + (np.arange(blocks * size) % size < own,)] = array
    return padded
