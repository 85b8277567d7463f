"""The rounding envelope: how far correct implementations of one problem may spread."""

from dataclasses import replace

import numpy as np

from ....cases.dtypes import SMALLEST_NORMAL, UNIT_ROUNDOFF, Array
from ....cases.problem import Gradient, Outputs, Problem
from ....cases.thresholds import MOST_VISIBLE, RUNS, VISIBLE
from ....implementations.conventions.switches import CANONICAL, Conventions
from ....implementations.reference import evaluate_runs
from ....implementations.reference.rounding import Noisy
from ..envelope import Expectation

# Noise as small as float64's roundoff would itself be rounded away, so it is injected larger and scaled back.
_SMALLEST_NOISE = 2.0**-40
_ABOVE_FLOAT32 = 2.0**-20  # likewise, where products are taken in float32
_VALUES_AT_ONCE = 3_000_000
_OUTPUTS = ("y", "h", "c")  # all else that the reference returns is a gradient


def _values(problem: Problem) -> int:
    """That one run holds."""
    units = problem.hidden * len(problem.weights)
    return sum(array.size for _, array in problem.arrays()) + 16 * problem.steps * problem.batch * units


def is_large(problem: Problem) -> bool:
    """With so many units, the largest error of one noisy run tells nearly as much as that of eight."""
    return problem.hidden >= 64 and RUNS * _values(problem) > _VALUES_AT_ONCE


def _runs_at_once(problem: Problem, runs: int) -> int:
    """Each pass reads all the weights at every step. Without gradients, its runs share them."""
    each, room = _values(problem), _VALUES_AT_ONCE
    if problem.cotangents is None and is_large(problem):
        weights = sum(array.size for one in problem.weights for array in one.arrays().values())
        each, room = each - weights, max(room, 5 * weights)
    return max(n for n in (1, 2, 4, 8) if n == 1 or (n <= runs and n * each <= room))


def expect(
    problem: Problem, conventions: Conventions = CANONICAL, roundoff: float = 0.0, runs: int = RUNS, jitter: float = 0.0
) -> Expectation:
    """Run the reference `runs` more times with noise of the dtype's unit roundoff, or of a coarser one.

    `jitter` is a side's own noise, which need not shrink with the values as rounding does.
    A single run is only a first look, so it is rough: its values may be an envelope off.
    """
    unit = max(roundoff, jitter, UNIT_ROUNDOFF[problem.dtype])
    is_rough = runs == 1 and problem.dtype != "float64"
    injected = max(unit, _ABOVE_FLOAT32 if is_rough else _SMALLEST_NOISE)
    half = problem.dtype == "float16" or roundoff == UNIT_ROUNDOFF["float16"]
    smallest = SMALLEST_NORMAL["float16" if half else problem.dtype]
    largest = 1 / SMALLEST_NORMAL[problem.dtype]  # a quarter of the largest number
    at_once = _runs_at_once(problem, runs)
    squares: Outputs = {}
    near_kink = False
    with np.errstate(all="ignore"):
        for chunk in range(runs // at_once):
            noise = Noisy(injected, at_once, chunk, smallest if half else 0.0, injected / unit if is_rough else 0.0)
            results = evaluate_runs(problem, conventions, noise)
            near_kink |= noise.near_kink
            results = {name if name in _OUTPUTS else Gradient(name): result for name, result in results.items()}
            for name, result in results.items():
                spread = result[1:] - result[0]
                spread *= spread  # in place, since a large matrix is mostly traffic
                square = spread.sum(axis=0) if at_once > 1 else spread[0]
                squares[name] = squares[name] + square if chunk else square
        values = {name: result[0].copy() if at_once > 1 else result[0] for name, result in results.items()}
        # Kernels may flush subnormal numbers to zero, at any point on the way.
        floor = jitter + (smallest * unit if half else max(smallest / unit, 1e-150))
        envelopes = {name: np.sqrt(_pooled(name, s) / runs) * (unit / injected) + floor for name, s in squares.items()}

    def peak(arrays: Outputs, name: str) -> float:
        extremes = (extreme.reduce(arrays[name], axis=None, initial=0.0) for extreme in (np.fmin, np.fmax))
        return float(max(map(abs, extremes)))

    # 1e-3 in float32. In the half types, 8 envelopes may reach a quarter of the outputs' size.
    visible = min(VISIBLE * unit**0.5, MOST_VISIBLE)
    chaotic = any(
        peak(values, name) > largest or peak(envelopes, name) > visible * max(1.0, peak(values, name))
        for name in values
        if name in _OUTPUTS
    )
    overflows = noise.peak > largest or any(peak(values, name) > largest for name in values)
    if overflows and problem.cotangents is not None:
        chaotic = expect(replace(problem, cotangents=None), conventions, roundoff, min(runs, RUNS), jitter).chaotic
    elif overflows:
        chaotic = True
    return Expectation(values, envelopes, chaotic, not (near_kink or overflows))


def _pooled(name: str, squares: Array) -> Array:
    """The maximum over units and, for sequences, the running maximum in the direction that errors travel."""
    if squares.ndim < 3:
        return np.fmax.reduce(squares, axis=None, keepdims=True, initial=0.0)
    rows: Array = np.fmax.reduce(squares, axis=-1, keepdims=True, initial=0.0)
    if name == "d_x":
        return np.maximum.accumulate(rows[::-1])[::-1]
    return np.maximum.accumulate(rows) if name == "y" else rows
