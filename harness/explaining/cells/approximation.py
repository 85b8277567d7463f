"""Measuring a side's tanh and sigmoid, point by point.

With no matrices and no state, a unit's gates get just their biases. One gate block sweeps over the points while the
others are held wide open or shut. Each block takes a turn, so the side's gate order need not be known.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from ....cases.case import GATES, Case
from ....cases.dtypes import UNIT_ROUNDOFF, Array, rounded
from ....cases.problem import Problem
from ....cases.thresholds import EXACT_ACTIVATION, LARGEST_APPROXIMATION
from ....implementations.conventions.formula import KNOTS
from ....implementations.conventions.switches import Switches
from ...running.cells.trial import CellTrial
from .observations import observe

_CASE = Case(hidden=37, state=False)  # seven calls hold the points
_OPEN = 30.0
_POINTS = np.array([-_OPEN, *np.interp(np.arange(2 * len(KNOTS) - 1) / 2, np.arange(len(KNOTS)), KNOTS), _OPEN])
_ZERO = len(_POINTS) // 2
_BFLOAT16 = 2.0**-7  # the most that rounding a gate's input and output to it does


@dataclass(frozen=True)
class _Error:
    largest: float
    curve: tuple[float, ...]  # at the knots, where that follows it
    rest: float
    like_rounding: bool = False


def sweeps(trial: CellTrial, by_input: bool = False, negated: int | None = None) -> list[list[Problem]]:
    """The calls of each sweep. Each is followed by itself again, with the points in other units.

    `by_input`, for a side that has no biases or ignores them, an input of 1 brings the points in. The block
    `negated` gets the opposite of its values.
    """
    case = trial.adapted(trial.space.fit(_CASE))
    if trial.sides[0].own_weights or case.cell == "rnn-relu" or (case.layers > 1 if by_input else not case.bias):
        return []
    blank, gates = trial.arrays(case).map(np.zeros_like), len(GATES[case.cell])

    def call(block: int, others: float, points: Array) -> Problem:
        bias = np.full((gates, case.hidden), others)
        bias[block] = np.resize(rounded(points, case.dtype), case.hidden)
        if negated is not None:
            bias[negated] *= -1
        projection = np.eye(case.proj, case.hidden) if case.proj else None
        if by_input:
            w_ih = np.outer(bias, np.arange(case.input) == 0)
            weights = tuple(replace(one, w_ih=w_ih, w_hr=projection) for one in blank.weights)
            return replace(blank, x=blank.x + 1, weights=weights)
        top = [replace(one, b_ih=bias.ravel(), w_hr=projection) for one in blank.weights[-case.directions :]]
        return replace(blank, weights=(*blank.weights[: -case.directions], *top))

    starts = range(0, len(_POINTS), case.width)
    turns = itertools.product(range(gates), (_OPEN, -_OPEN) if case.cell == "gru" else (_OPEN,))
    runs = [(block, others, points) for block, others in turns for points in (_POINTS, _POINTS[::-1])]
    return [[call(block, others, points[k : k + case.width]) for k in starts] for block, others, points in runs]


def measured(trial: CellTrial) -> Switches:
    """The switches that follow the side's approximations; none if it has none, or if they cannot be seen."""
    for by_input in (False, True):
        ys, cs = _swept(trial, by_input)
        if moving := [block for block, y in enumerate(ys[::2]) if np.ptp(y) >= LARGEST_APPROXIMATION]:
            break
    if trial.space.cell == "lstm" and len(moving) == 1:
        # Coupled gates: an open forget gate shuts the input gate, so that no other block shows.
        ys, cs = _swept(trial, by_input, negated=moving[0])
    (allowance,), dtype = trial.allowances, trial.space.dtype
    limit = EXACT_ACTIVATION * max(UNIT_ROUNDOFF[dtype], allowance.roundoff, allowance.jitter)
    if not ys or any(np.abs(once - again[::-1]).max() > limit for once, again in zip(ys[::2], ys[1::2])):
        return {}
    ys, cs = ys[::2], cs[::2]
    a = rounded(_POINTS, dtype)
    exact_tanh, exact_sigmoid = np.tanh(a), 1 / (1 + np.exp(-a))
    # Whatever multiplies a gate, the gate is a half at zero.
    gates = [y / (2 * y[_ZERO]) for y in ys if abs(y[_ZERO]) > 0.1]
    gate = _nearest([*gates, *(1 - one for one in gates)], exact_sigmoid) if gates else np.rint(exact_sigmoid)
    tanh, tanh_limit = _nearest([row / gate[-1] for row in (*ys, *cs)], exact_tanh), limit
    if trial.space.cell == "lstm" and np.abs(tanh - exact_tanh).max() > LARGEST_APPROXIMATION:
        pairs = itertools.permutations(ys, 2)
        tanh, tanh_limit = _nearest([_through_y(a, gate, *pair) for pair in pairs], exact_tanh), 4 * limit
    errors = {"tanh": _error(a, tanh, exact_tanh), "sigmoid": _error(a, gate, exact_sigmoid)}
    # Rounding shows clearly only in the tanh. Where it does, it accounts for as much in the sigmoid.
    rounding = errors["tanh"].largest if errors["tanh"] and errors["tanh"].like_rounding else 0.0
    limits = {"tanh": tanh_limit, "sigmoid": max(limit, 2 * rounding)}
    # Beside one that is surely approximate, the other counts at half its limit.
    found = {name: error for name, error in errors.items() if error and error.largest > limits[name] / 2}
    if all(error.like_rounding or error.largest <= limits[name] for name, error in found.items()):
        return {}
    switches: Switches = {f"{name}_errors": error.curve for name, error in found.items()}
    switches["activation_error"] = float(f"{max(error.largest for error in found.values()):.2g}")
    switches["activation_noise"] = float(f"{max(error.rest for error in found.values()):.2g}")
    return switches


def _swept(trial: CellTrial, by_input: bool, negated: int | None = None) -> tuple[list[Array], list[Array]]:
    """y at each point of each sweep; and c, if the side returns that."""
    found: dict[str, list[Array]] = {"y": [], "c": []}
    for calls in sweeps(trial, by_input, negated):
        seen = [one.outputs | {"y": one.y} for problem in calls if (one := observe(trial, problem))]
        width = calls[0].width
        if len(seen) < len(calls) or any(array.ndim != 3 or array.shape[2] < width for array in seen[0].values()):
            return [], []
        for name in found.keys() & seen[0].keys():
            found[name].append(np.concatenate([one[name][-1, 0, :width] for one in seen])[: len(_POINTS)])
    return found["y"], found["c"]


def _nearest(candidates: list[Array], exact: Array) -> Array:
    return min(candidates, key=lambda values: np.nan_to_num(np.abs(values - exact).max(), nan=np.inf))


def _through_y(a: Array, gate: Array, of_candidate: Array, of_input_gate: Array) -> Array:
    """An LSTM's tanh from y alone, where it acts twice. Two sweeps that give the same y had the same c."""
    straightened = np.arctanh(np.abs(np.array([of_candidate, of_input_gate]) / gate[-1]))
    order = np.argsort(straightened[1])
    # c = gate(open) · tanh(a) in one sweep, and gate(a) · tanh(open) in the other.
    shape = np.sign(of_candidate) * np.interp(straightened[0], straightened[1][order], gate[order]) / gate[-1]
    top = 1.0
    for _ in range(40):
        c = gate[-1] * top
        top = of_candidate[-1] / gate[-1] / (np.tanh(c) + np.interp(c, a, shape - np.tanh(a)))
    return np.asarray(top * shape)


def _error(a: Array, values: Array, exact: Array) -> _Error | None:
    errors = values - exact
    largest = float(np.abs(errors).max())
    scaled = exact * (values @ exact) / (exact @ exact)
    if not largest <= LARGEST_APPROXIMATION or np.abs(values - scaled).max() < largest / 4:
        return None  # a plain factor is some other mistake
    curve = np.array([float(f"{error:.4g}") for error in np.interp(KNOTS, a, errors)])
    if (rest := float(np.abs(errors - np.interp(a, KNOTS, curve)).max())) < largest / 3:
        return _Error(largest, tuple(curve.tolist()), rest)
    # Rounding to a narrow type is rough too. But it errs both ways, and by little where the value is small.
    one_sided = abs(np.sum(np.sign(a) * errors)) > 0.8 * np.abs(errors).sum()
    even_steps = np.abs(errors[np.abs(exact) < 0.12]).max() > largest / 3
    return _Error(largest, (), largest, not (one_sided or even_steps or largest > _BFLOAT16))
