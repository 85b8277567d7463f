"""What an allowance does to the numbers that are judged."""

from dataclasses import replace

import numpy as np

from ....cases.dtypes import UNIT_ROUNDOFF, rounded
from ....cases.problem import Outputs, Problem
from ....cases.thresholds import FLUSHED, SETTLED
from ....implementations.conventions import Conventions
from ....implementations.conventions.layout import AXES
from ....implementations.conventions.switches import Allowance
from ....implementations.reference import evaluate

MAX_SETTLING_STEPS = 4096


def noise(allowance: Allowance, dtype: str) -> float:
    """What the side adds to every result: its scatter, or the trace of state that a flush leaves."""
    if allowance.settled:
        return max(allowance.scatter, SETTLED * UNIT_ROUNDOFF[dtype])
    return max(allowance.scatter, FLUSHED) if allowance.flush else allowance.scatter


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


def from_settled_state(problem: Problem, conventions: Conventions) -> Problem:
    """The problem, starting where a long run of zero inputs leaves its weights."""
    quiet = Problem(
        problem.cell, problem.dtype, np.zeros((64, 1, problem.x.shape[2])), problem.weights, problem.directions
    )
    for _ in range(MAX_SETTLING_STEPS // quiet.steps):
        before, outputs = quiet.states(), evaluate(quiet, replace(conventions, axes=""))
        quiet = replace(quiet, h0=outputs["h"], c0=outputs.get("c"))
        if all(np.allclose(old, new, 0, FLUSHED) for old, new in zip(before, quiet.states())):
            break
    h0, *c0 = (rounded(state.repeat(problem.batch, axis=1), problem.dtype) for state in quiet.states())
    return replace(problem, h0=h0, c0=c0[0] if c0 else None)
