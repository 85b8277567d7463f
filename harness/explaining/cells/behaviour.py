"""Direct demonstrations of the causes that no switch of the reference reproduces."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....cases.case import Case
from ....cases.dtypes import UNIT_ROUNDOFF, Array, rounded
from ....cases.problem import Outputs, Problem
from ....cases.thresholds import THRESHOLD
from ....implementations.conventions.behaviour import PRECISIONS
from ....implementations.conventions.layout import AXES
from ....implementations.conventions.switches import Allowance, Conventions
from ....implementations.reference import evaluate
from ....implementations.reference.misreadings import Undefined
from ...judging.cells.expectation import expect
from ...judging.diff import HUGE, in_envelopes
from ...running.cells.flushing import flush
from ...running.cells.trial import CellTrial
from .ladder import nudged, squared
from .observations import TYPICAL, Observation, matches, observe, residual, unit

# Stacked, because dropout acts between layers.
_REPEATED = Case(steps=4, batch=4, input=3, hidden=5, layers=2, seed=7101)
_SETTLE = 12
ROW_REPEATS = 4
_SHARED_SCALE = 3
_ROWS = Case(steps=4, batch=4, input=3, hidden=5, seed=7102)
_ROW_CASES = (_ROWS, replace(_ROWS, lengths=(3, 2, 4, 1), padding="garbage"))


def _problem(trial: CellTrial, case: Case, square: bool = False) -> Problem:
    return trial.arrays(trial.adapted(squared(case, trial.space) if square else trial.space.fit(case)))


def repeated_calls(trial: CellTrial, square: bool = False) -> list[Problem]:
    """Twice over: one call until any leftover state has settled, another call, and the first again."""
    same, other = (
        _problem(trial, case, square) for case in (_REPEATED, replace(_REPEATED, seed=1, regime="saturated"))
    )
    return ([same] * _SETTLE + [other, same]) * 2


def repeatability(trial: CellTrial) -> Allowance:
    """The trial's allowance, with `flush` if results depend on the call before, and `jitter` if they just vary."""
    (allowance,) = trial.allowances
    for square in (False, True):
        script = repeated_calls(trial, square)
        if (seen := [found for problem in script if (found := observe(trial, problem))]) and len(seen) == len(script):
            break
    else:
        return allowance
    envelopes = expect(script[0], allowance.conventions, allowance.roundoff).envelopes

    def gap(a: Observation, b: Observation) -> float:
        return max(_gap(a.outputs[name], b.outputs[name], float(envelopes[name].max())) for name in a.outputs)

    def leaks(first: Sequence[Observation], second: Sequence[Observation], noise: float = 0.0) -> bool:
        """Whether the same call, after two different histories, gave the same two different results twice."""
        return min(gap(*first), gap(*second)) > max(THRESHOLD, 4 * max(noise, gap(first[1], second[1])))

    settled = seen[-7:-2]
    noise = max(gap(*pair) for pair in itertools.pairwise(settled))
    leak = leaks(seen[_SETTLE - 1 : _SETTLE + 2 : 2], seen[-3::2], noise)
    # A state that grows never settles, but it can be washed out.
    washed = [found for _ in range(3) for found in _after_flush(trial, script[0])]
    if len(washed) == 6 and (leak or leaks(washed[2:4], washed[4:], gap(washed[2], washed[4]))):
        leak, noise = True, max(gap(washed[0], washed[2]), gap(washed[2], washed[4]))
    elif leak or _drifts([one.y for one in settled]):
        noise = 0.0
    jitter = float(f"{min(noise * unit(seen, allowance), 1.0):.2g}") if noise > THRESHOLD else allowance.jitter
    flushed = leak or allowance.flush
    return allowance.switched(flush=flushed, settled=flushed and trial.sides[0].own_weights, jitter=jitter)


def _after_flush(trial: CellTrial, problem: Problem) -> list[Observation]:
    """The first and the second call after the state was washed out."""
    if not flush(trial.sides[0], problem):
        return []
    return [found for _ in range(2) if (found := observe(trial, problem))]


def _drifts(results: list[Array]) -> bool:
    """Steps of noise point back where they came from. Steps that keep their direction are something else."""
    if len({y.shape for y in results}) > 1:
        return False
    with np.errstate(all="ignore"):
        steps = np.diff(results, axis=0)
        return bool(np.sum(steps[1:] * steps[:-1]) > 0)


def _gap(a: Array, b: Array, envelope: float) -> float:
    return float(in_envelopes(a, b, np.array(envelope)).max()) if a.shape == b.shape else HUGE


def row_pairs(trial: CellTrial) -> list[tuple[int, Problem, Problem]]:
    """Pairs of problems that differ in one row alone: in one step of its x, or in its initial state."""
    pairs = []
    for case in dict.fromkeys(trial.space.fit(case) for case in _ROW_CASES):
        problem = _problem(trial, case)
        for row in range(2) if problem.batch > 1 else ():
            x = problem.x.copy()
            step = np.flatnonzero(problem.real[:, row])[:2][-1]
            x[step, row] = rounded(1 - 2 * x[step, row], problem.dtype)
            pairs.append((row, problem, replace(problem, x=x)))
        if problem.batch > 1 and problem.h0 is not None:
            sign = np.where(np.arange(problem.batch) == 0, -1.0, 1.0)[:, None]
            c0 = None if problem.c0 is None else problem.c0 * sign
            pairs.append((0, problem, replace(problem, h0=problem.h0 * sign, c0=c0)))
    return pairs


def rows_apart(trial: CellTrial) -> Allowance:
    """The trial's allowance, with `single_row` if rows leak, or with a roundoff if they only share an int8 scale."""
    (allowance,) = trial.allowances
    if not (leak := _leak_across_rows(trial)):
        return allowance
    if "batch" not in trial.space.pins:
        rows = (_problem(trial, replace(_ROWS, batch=1, steps=8, seed=seed)) for seed in range(4))
        alone = [found for problem in rows if (found := observe(trial, problem))]
        # Rows that share a scale move each other by no more than they are rounded.
        small = alone and leak < _SHARED_SCALE * np.abs(residual(alone, allowance)).max()
        if small and (coarse := coarser_rounding(trial, alone, allowance)):
            return coarse
    return allowance.switched(single_row=True)


def _leak_across_rows(trial: CellTrial) -> float:
    """How far other rows move with one row, in a pattern that no mix-up of the axes would give; or 0."""
    (allowance,) = trial.allowances
    leaks, largest = [], np.finfo(float).tiny
    for row, problem, changed in row_pairs(trial):
        calls = [found.outputs for one in (problem, changed) * ROW_REPEATS if (found := observe(trial, one))]
        if len(calls) < 2 * ROW_REPEATS:
            continue
        # Rounding can turn faint noise into rare jumps, so the margin covers every repeat of every output.
        noise = max(_gap(a[name], b[name], 1.0) for a, b in zip(calls, calls[2:]) for name in a)
        rounding = expect(problem, allowance.conventions, allowance.roundoff).envelopes["y"].max()
        moves = [_moved(a, b, 4 * (THRESHOLD * rounding + noise)) for a, b in zip(calls[::2], calls[1::2])]
        moved = {name: np.all([move[name] for move in moves], axis=0) for name in set.intersection(*map(set, moves))}
        moved = {name: rows for name, rows in moved.items() if rows.shape[1] == problem.batch}
        if any(np.delete(rows, row, axis=1).any() for rows in moved.values()):
            leaks.append((moved, problem, changed))
            others = [np.abs(np.delete(calls[0][name] - calls[1][name], row, axis=1)).max() for name in moved]
            largest = max(largest, *others)
    mixed_up = any(all(_reaches(axes, *leak) for leak in leaks) for axes in AXES)
    return float(largest) if leaks and not mixed_up else 0.0


def _moved(before: Outputs, after: Outputs, margin: float) -> Outputs:
    """For y, [T, B]; for a state, [L·D, B]."""
    alike = [name for name, array in before.items() if array.ndim == 3 and array.shape == after[name].shape]
    return {name: (np.abs(before[name] - after[name]) > margin).any(axis=-1) for name in alike}


def _reaches(axes: str, moved: Outputs, problem: Problem, changed: Problem) -> bool:
    """Whether the change could reach everything that moved, if the axes were mixed up in this way."""
    try:
        before, after = (evaluate(replace(one, lengths=None), Conventions(axes=axes)) for one in (problem, changed))
        reach = _moved(before, after, 0.0)
    except Undefined:
        return False
    return all(rows.shape == reach[name].shape and not (rows & ~reach[name]).any() for name, rows in moved.items())


def coarser_rounding(trial: CellTrial, seen: list[Observation], allowance: Allowance) -> Allowance | None:
    """`allowance` with a coarser roundoff, if what it leaves is rounding.

    A wrong formula leaves a residual that varies smoothly with the inputs. Rounding leaves one that a small
    nudge of the inputs replaces with an unrelated one.
    """
    coarser = (
        allowance.switched(roundoff=u)
        for u in PRECISIONS
        if u > max(allowance.roundoff, UNIT_ROUNDOFF[trial.space.dtype])
    )
    if (fitting := next((one for one in coarser if matches(seen, one, TYPICAL)), None)) is None:
        return None
    twins = [twin for one in seen if (twin := observe(trial, nudged(one.problem, bool(trial.weights))))]
    if len(twins) < len(seen) or not matches(twins, fitting) or matches(twins, allowance):
        return None
    again = observe(trial, seen[0].problem)
    if again is None or not (allowance.jitter or np.allclose(again.y, seen[0].y, 1e-6, 1e-9)):
        return None
    first, second = residual(seen, allowance), residual(twins, allowance)
    if first.shape != second.shape or np.abs(first - second).mean() < 0.7 * np.abs(first).mean():
        return None
    return fitting
