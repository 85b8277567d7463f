"""Which table, rational function or curve reproduces a small gap, in place of tanh and the sigmoid.

A table jumps, and rounding decides on which side of a jump a value falls. So an approximation does not have to give
every output, as other suspects do. It has to remove nearly all of the gap, and what is left becomes its noise.
"""

import itertools
from collections.abc import Iterator
from dataclasses import asdict, replace

import numpy as np

from ....cases.dtypes import Array
from ....cases.thresholds import CURVE_LEAVES, EVIDENCE_BITS, LARGEST_APPROXIMATION, VALUES_OF_A_KNOT
from ....implementations.programs.departure import APPROXIMATE, Departure, Departures
from ....implementations.reference.approximate import CURVE, CURVE_KNOTS, LOOKUPS, RATIONALS, Approximation
from .bench import Bench, Window

_LIMITS = (8.0, 4.0, 5.0, 6.0, 10.0)
_INTERVALS = (
    *(2**power - less for power in range(5, 13) for less in (0, 1)),
    100,
    200,
    400,
    500,
    800,
    1000,
    1600,
    2000,
)
_FUNCTIONS = ("tanh", "sigmoid by tanh", "tanh and sigmoid", "sigmoid", "tanh by sigmoid")
_JUMPING = ("nearest", "below", "inward")
_LARGEST_GAP = 0.5  # as a share of the outputs
_LEAST_MOVED = 0.1  # the share of the outputs that an approximation moves
_REACH = 50  # the gap is within this factor of the error of the activations
_FINALISTS = 6
_KNOT_NUDGE = 1e-3
_SMOOTHING = 1e-3  # as a share of the effect of the knot that has the largest


def as_departure(approximation: Approximation) -> Departure:
    return Departure.of(APPROXIMATE, **asdict(approximation))


class _Gap:
    """What is left between the sides with some departures, and how much of that an approximation removes."""

    def __init__(self, bench: Bench, given: Departures, window: Window) -> None:
        self.bench, self.given, self.window = bench, given, window
        self.values = bench.values([given], window)[0]
        self.gap = np.nan_to_num(window.wanted - self.values, posinf=0, neginf=0)
        self.share = float(np.abs(self.gap).max(initial=0) / np.abs(window.wanted).max(initial=1e-30))

    @property
    def may_be_one(self) -> bool:
        sites = self.bench.sites
        if any(self.bench.trial.precision_of(side) == "int8" for side in (0, 1)):
            return False  # no table reproduces the noise of eight bits
        can_be_planted = sites.has_activations or (sites.layers and not sites.only_weights)
        is_everywhere = (np.abs(self.gap) > self.window.printed).mean() > _LEAST_MOVED if self.gap.size else False
        return bool(can_be_planted and is_everywhere) and 0 < self.share < _LARGEST_GAP and self.window.is_exact

    def effects(self, approximations: list[Approximation]) -> Array:
        suspects = [(*self.given, as_departure(approximation)) for approximation in approximations]
        effects: Array = self.bench.values(suspects, self.window) - self.values
        return np.nan_to_num(effects, posinf=1e15, neginf=1e15)

    def left(self, effects: Array, among: Array | slice = slice(None)) -> Array:
        """The share of the gap that each leaves. What printing may have rounded away does not count."""
        rest = np.maximum(np.abs(self.gap - effects) - self.window.printed, 0)
        return np.asarray(np.linalg.norm(rest[..., among], axis=-1) / np.linalg.norm(self.gap[among]))

    def is_clear(self) -> bool:
        """Whether the gap is well above what printing rounds away, and in enough values."""
        excess = np.abs(self.gap) / np.maximum(self.window.printed, 1e-3 * np.abs(self.gap).max())
        return bool(np.log2(np.maximum(excess, 1)).sum() >= 2 * EVIDENCE_BITS)


def known_forms(bench: Bench, given: Departures, onset: int) -> list[Departures]:
    """`given` with each table or rational function that reproduces the gap best."""
    gap = _Gap(bench, given, bench.window(onset + 24, 64))
    if not gap.may_be_one:
        return []
    outside = bench.sites.has_activations
    # Each function alone shows its table, whatever is done with the other.
    first = [replace(each, outside=outside) for each in _forms(gap.share)]
    effects = gap.effects(first)
    likeness = np.nan_to_num(effects @ gap.gap / np.linalg.norm(effects, axis=-1))
    finalists = [first[place] for place in np.argsort(-likeness)[:_FINALISTS]]
    finalists += [Approximation(method) for method in RATIONALS]
    final = []
    for finalist, functions, is_outside in itertools.product(finalists, _FUNCTIONS, {False, outside}):
        if finalist.method in (*_JUMPING, "linear") or functions in _FUNCTIONS[:2]:
            final.append(replace(finalist, functions=functions, outside=is_outside))
    gap = _Gap(bench, given, bench.window(onset + 64, 128))
    left = gap.left(gap.effects(final))
    best = final[int(left.argmin())]
    if not (left.min() <= CURVE_LEAVES and gap.is_clear()):
        return []
    # Where no value comes near the end of a table, a longer one with the same entries fits too.
    tables = [best]
    for limit in _LIMITS if best.intervals else ():
        if (intervals := best.intervals * limit / best.limit).is_integer():
            tables.append(replace(best, limit=limit, intervals=int(intervals)))
    found = []
    for table, share in zip(tables, gap.left(gap.effects(tables))):
        if share <= min(1.5 * left.min(), CURVE_LEAVES) and (error := table.largest_error()) <= LARGEST_APPROXIMATION:
            found.append(replace(table, noise=error * (0.5 if table.method in _JUMPING else CURVE_LEAVES)))
    return [(*given, as_departure(table)) for table in sorted(set(found), key=lambda table: table.noise)]


def _forms(share: float) -> Iterator[Approximation]:
    """The tables whose error could make a gap of that size."""
    for method, limit, intervals in itertools.product(LOOKUPS, _LIMITS, _INTERVALS):
        step = 2 * limit / intervals
        error = {"linear": step**2 / 10, "series": step**3 / 24, "nearest": step / 2}.get(method, step)
        if share / _REACH < error + 1 - np.tanh(limit) and error < min(share * _REACH, 2 * LARGEST_APPROXIMATION):
            for functions in ("tanh",) if method == "series" else ("tanh", "sigmoid"):
                yield Approximation(method, functions, limit, intervals)


def fitted_curve(bench: Bench, given: Departures, onset: int) -> list[Departures]:
    """`given` with any smooth error, which is fitted to the first outputs and has to predict the others; or nothing."""
    knots = 2 * (len(CURVE_KNOTS) - 1)
    gap = _Gap(bench, given, bench.window(onset + 512, 2 * knots * VALUES_OF_A_KNOT))
    if not gap.may_be_one or len(gap.gap) < knots * VALUES_OF_A_KNOT or not gap.is_clear():
        return []
    is_fitted = gap.window.steps <= np.quantile(gap.window.steps, 2 / 3)
    if is_fitted.all():
        is_fitted = np.arange(len(is_fitted)) < 2 * len(is_fitted) // 3
    for outside in sorted({False, bench.sites.has_activations}):
        curve = _curve(gap, is_fitted, knots, outside)
        left = float(gap.left(gap.effects([curve]), ~is_fitted)[0])
        if left <= CURVE_LEAVES and curve.largest_error() <= LARGEST_APPROXIMATION:
            return [(*given, as_departure(replace(curve, noise=CURVE_LEAVES * curve.largest_error())))]
    return []


def _curve(gap: _Gap, is_fitted: Array, knots: int, outside: bool) -> Approximation:
    def curve(errors: Array) -> Approximation:
        return Approximation(CURVE, errors=tuple(errors.tolist()), outside=outside)

    slopes = gap.effects([curve(nudge) for nudge in _KNOT_NUDGE * np.eye(knots)]).T[is_fitted] / _KNOT_NUDGE
    # A knot that no value comes near follows its neighbour.
    steps = np.diff(np.eye(knots), axis=0)[np.arange(knots - 1) != knots // 2 - 1]
    smoothing = _SMOOTHING * np.linalg.norm(slopes, axis=0).max() * steps
    errors = np.zeros(knots)
    for _ in range(2):
        rest = (gap.gap - gap.effects([curve(errors)])[0])[is_fitted]
        wanted = np.concatenate([rest, -smoothing @ errors])
        errors = errors + np.linalg.lstsq(np.concatenate([slopes, smoothing]), wanted, rcond=None)[0]
    return curve(errors)
