"""What an allowance does to the numbers that are judged."""

from dataclasses import replace

import numpy as np

from ....cases.dtypes import UNIT_ROUNDOFF, rounded
from ....cases.problem import Outputs, Problem
from ....implementations.conventions import Conventions
from ....implementations.conventions.layout import AXES
from ....implementations.conventions.switches import Allowance
from ....implementations.reference import evaluate
from ...opening.side import Side

_FLUSHED = 1e-11  # a state this small counts as washed out
_SETTLED = 16  # unit roundoffs: how far from its fixed point a slow state may stall
_MAX_FLUSHES = 64
_MAX_SETTLING_STEPS = 4096
_CLOSED = {"lstm": (-16.0,) * 4, "gru": (0.0, -16.0, 0.0)}  # biases that drop the state in one step


def noise(allowance: Allowance, dtype: str) -> float:
    """What the side adds to every result: its scatter, or the trace of state that a flush leaves."""
    if allowance.settled:
        return max(allowance.scatter, _SETTLED * UNIT_ROUNDOFF[dtype])
    return max(allowance.scatter, _FLUSHED) if allowance.flush else allowance.scatter


def masked(allowance: Allowance, outputs: Outputs, problem: Problem, fill: Outputs) -> Outputs:
    """`outputs`, or their cotangents, with the values of `fill` where they are not looked at."""
    looked_at = {}
    if allowance.valid_steps_only:
        valid, mix_up = problem.real, AXES.get(allowance.conventions.axes)
        if mix_up and not mix_up.masks_outside and mix_up.only != "input" and problem.steps == problem.batch:
            valid = valid.T
        looked_at["y"] = valid[..., None]
    if allowance.full_rows_only:
        looked_at |= dict.fromkeys("hc", (problem.full_lengths == problem.steps)[:, None])
    return outputs | {
        name: np.where(mask, outputs[name], fill[name])
        for name, mask in looked_at.items()
        if name in outputs and name in fill
        if outputs[name].shape == fill[name].shape and outputs[name].shape[-mask.ndim : -1] == mask.shape[:-1]
    }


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
    for _ in range(_MAX_FLUSHES + _MAX_SETTLING_STEPS // problem.steps if side.own_weights else _MAX_FLUSHES):
        outputs = side.run(later).outputs
        level = max((np.abs(value - goal.get(name, 0)).max(initial=0) for name, value in outputs.items()), default=0)
        # A noisy side gets no lower than its noise.
        if level < _FLUSHED or before <= level < (1e-6 if side.own_weights else 1e-2):
            return bool(outputs)
        if before <= level and not side.own_weights:
            later = later.map(np.zeros_like)  # with coupled gates, closing one opens the other
        # With weights of its own, a side dies away to a fixed point, and not to zero.
        before, goal = level, outputs if side.own_weights else {}
    return False


def from_settled_state(problem: Problem, conventions: Conventions) -> Problem:
    """The problem, starting where a long run of zero inputs leaves its weights."""
    quiet = Problem(
        problem.cell, problem.dtype, np.zeros((64, 1, problem.x.shape[2])), problem.weights, problem.directions
    )
    for _ in range(_MAX_SETTLING_STEPS // quiet.steps):
        before, outputs = quiet.states(), evaluate(quiet, replace(conventions, axes=""))
        quiet = replace(quiet, h0=outputs["h"], c0=outputs.get("c"))
        if all(np.allclose(old, new, 0, _FLUSHED) for old, new in zip(before, quiet.states())):
            break
    h0, *c0 = (rounded(state.repeat(problem.batch, axis=1), problem.dtype) for state in quiet.states())
    return replace(problem, h0=h0, c0=c0[0] if c0 else None)
