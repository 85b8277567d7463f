"""Which cell a function is and what it returns, found by calling it."""

import re
from dataclasses import replace

import numpy as np

from ...cases.case import CELLS, PADDED, Case
from ...cases.errors import Unavailable, UsageError
from ...cases.problem import Problem
from ...cases.space import Space, Support
from ...cases.values import build
from ...implementations.user_code.signature import STATE_UNUSED, Signature
from ..settings import Settings
from .side import Side
from .workers.runner import Reply, Runner

# Square first, so that a function with swapped axes or transposed weights still runs.
_TRIALS = (Case(steps=3, batch=3, input=5, hidden=5), Case(steps=2, batch=3, input=4, hidden=6), Case())
_NAME_HINTS = {"lstm": "lstm", "gru": "gru", "rnn-relu": "relu", "rnn-tanh": "tanh"}


class NoCell(Unavailable):
    """Called as its names say, the function runs as no cell."""


def signature_of(runner: Runner) -> Signature:
    signature = runner.introduction().signature
    assert signature is not None
    return signature


def offered(signature: Signature, cell: str, settings: Settings) -> Support:
    """What the parameters allow, before any call."""
    takes = (*signature.takes, "h0", "c0") if signature.state else signature.takes
    many = signature.form in ("dict", "")
    projection = "w_hr" in takes or (many and bool(settings.pins.get("proj")))
    return Support(
        lengths="lengths" in takes or "mask" in takes,
        padded=tuple(PADDED) if "mask" in takes and "lengths" not in takes else (settings.padding or "right",),
        states=tuple(name for name in ("h0", "c0") if name in takes),
        state="h0" in takes or (cell == "lstm" and "c0" in takes),
        stacked=many,
        bidirectional=many,
        bias=signature.has_bias,
        gradients=bool(signature.library),
        projection=projection,
        square_projection=projection,
    )


def observed(support: Support, reply: Reply) -> Support:
    """`support` without the outputs and gradients that a call did not return."""
    if reply.failure:
        return support
    if STATE_UNUSED in reply.outputs:
        support = replace(support, state=False, states=())
    return replace(
        support,
        outputs=tuple(name for name in "yhc" if name in reply.outputs),
        gradients="d_x" in reply.outputs,
        weight_gradients="d_weight_ih_l0" in reply.outputs,
    )


def recognise(side: Side, signature: Signature, settings: Settings) -> tuple[dict[str, Support], bool]:
    """The one cell that the function is, with what it supports; and whether it answers as its names promise."""
    takes = signature.takes
    if settings.cell:
        cells = [settings.cell]
    elif "c0" in takes or "w_hr" in takes or settings.pins.get("proj"):
        cells = ["lstm"]
    else:
        cells = list(CELLS)
    if cells != ["lstm"] and (needed := [n for n in ("c0", "w_hr") if n in takes and n not in signature.optional]):
        raise UsageError(f"{side.label} takes {needed[0]}, which only an LSTM has. Use --cell lstm, or drop it.")
    hinted = [cell for cell in cells if re.search(_NAME_HINTS[cell], signature.name.rpartition(":")[2], re.I)]
    calls = {cell: _try(side, signature, cell, settings) for cell in cells}
    running = [cell for cell, (_, problem, reply) in calls.items() if _fits(problem, reply)]
    if len(running) > 1:
        running = [cell for cell in running if _plausible(side, *calls[cell][1:])] or running
    named = [cell for cell in hinted if cell in running or not running]
    for choice in (cells, named, running):
        if len(choice) == 1:
            _, problem, reply = calls[choice[0]]
            support = observed(offered(signature, choice[0], settings), reply)
            return {choice[0]: support}, _returns_sequences(side, problem, reply)
    if running:
        raise UsageError(f"{side.label} runs as {' and as '.join(running)}. Say which it is with --cell.")
    case, problem, reply = min(calls.values(), key=lambda call: bool(call[2].failure))
    if reply.failure:
        what = reply.failure.text
    else:
        what = f"returned y of shape {reply.outputs['y'].shape}, not {problem.output_shapes['y']},"
    raise NoCell(
        f"{side.label} runs as no cell: it {what} on case {case.id}. Fix that; if it is built for one shape, "
        "add --cell and pins such as --pin hidden=128."
    )


def _try(side: Side, signature: Signature, cell: str, settings: Settings) -> tuple[Case, Problem, Reply]:
    space = Space(cell, settings.dtype or "float32", offered(signature, cell, settings), settings.pins)
    calls = []
    for trial in _TRIALS[: 3 if settings.cell else 2]:
        case = space.fit(trial)
        problem = build(case, gradients=True)
        calls.append((case, problem, reply := side.run(problem)))
        if not reply.failure:
            return calls[-1]
        if reply.failure.kind == "hung":
            raise Unavailable(f"{side.label} {reply.failure.text} on case {case.id}.")
    return calls[0]


def _returns_sequences(side: Side, problem: Problem, reply: Reply) -> bool:
    """Code for one step also runs on a sequence, by broadcasting. Then no step depends on the one before."""
    shape = problem.output_shapes["y"]
    if reply.failure or reply.outputs["y"].shape[:-1] not in (shape[:2], shape[1::-1]):
        return bool(reply.failure and reply.failure.fatal)
    y = reply.outputs["y"]
    if problem.h0 is None or problem.steps == 1 or reply.outputs.get("h", y).shape != y.shape:
        return True
    turned = side.run(replace(problem, x=problem.x[::-1])).outputs.get("y", y)
    return not np.allclose(turned[::-1], y, 1e-3, 1e-3)


def _fits(problem: Problem, reply: Reply) -> bool:
    if reply.failure or not reply.outputs["y"].size or ("c" in reply.outputs and problem.cell != "lstm"):
        return False
    # The width alone: other axes may be swapped, and two directions may be summed.
    return reply.outputs["y"].shape[-1:] in ((problem.width,), (problem.width * problem.directions,))


def _plausible(side: Side, problem: Problem, reply: Reply) -> bool:
    """Code that slices may run on more gate blocks than it has, and a plain RNN runs with either activation."""
    y = reply.outputs["y"]
    if problem.cell == "rnn-relu":
        return bool(y.min() == 0)
    if problem.cell == "rnn-tanh":
        return bool(-1 <= y.min() < 0 and y.max() <= 1)
    last_gate = np.arange(len(problem.weights[0].w_ih))[:, None] >= len(problem.weights[0].w_ih) - problem.hidden
    weights = tuple(replace(one, w_ih=np.where(last_gate, -one.w_ih, one.w_ih)) for one in problem.weights)
    return not np.array_equal(side.run(replace(problem, weights=weights)).outputs.get("y", y), y)
