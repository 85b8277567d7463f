"""Calls that make a side forget its past, where it is allowed to leak its state."""

from dataclasses import replace

import numpy as np

from ....cases.problem import Outputs, Problem
from ....cases.thresholds import FLUSHED
from ...judging.cells.allowances import MAX_SETTLING_STEPS
from ...opening.side import Side

_MAX_FLUSHES = 64
_CLOSED = {"lstm": (-16.0,) * 4, "gru": (0.0, -16.0, 0.0)}  # biases that drop the state in one step


def flushing(problem: Problem) -> tuple[Problem, Problem]:
    """The first call of a flush, and the later ones: zeros in the problem's shapes."""
    zeros = replace(problem.map(np.zeros_like), lengths=None, cotangents=None)
    bias = np.repeat(_CLOSED.get(problem.cell, 0.0), problem.hidden)
    closed = replace(zeros, weights=tuple(replace(w, b_ih=bias, b_hh=bias) for w in zeros.weights))
    # A GRU may read its gates in another order, and then only zeros are sure to work.
    return closed, closed if problem.cell == "lstm" else zeros


def is_flush(problem: Problem) -> bool:
    last = problem.weights[-1].biased()
    return not last.w_ih.any() and np.array_equal(last.b_ih, last.b_hh)  # type: ignore[arg-type]


def flush(side: Side, problem: Problem) -> bool:
    """Call the side until it has forgotten its past. False if it does not."""
    first, later = flushing(problem)
    side.run(first)
    before, goal = np.inf, Outputs()
    for _ in range(_MAX_FLUSHES + MAX_SETTLING_STEPS // problem.steps if side.own_weights else _MAX_FLUSHES):
        outputs = side.run(later).outputs
        level = max((np.abs(value - goal.get(name, 0)).max(initial=0) for name, value in outputs.items()), default=0)
        # A noisy side gets no lower than its noise.
        if level < FLUSHED or before <= level < (1e-6 if side.own_weights else 1e-2):
            return bool(outputs)
        if before <= level and not side.own_weights:
            later = later.map(np.zeros_like)  # with coupled gates, closing one opens the other
        # With weights of its own, a side dies away to a fixed point, and not to zero.
        before, goal = level, outputs if side.own_weights else {}
    return False
