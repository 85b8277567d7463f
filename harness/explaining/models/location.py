"""Where two whole models part. Names mean nothing across formats, so inner tensors are matched by their values."""

import itertools
from dataclasses import dataclass

import numpy as np

from ....cases.case import Case
from ....cases.dtypes import Array
from ....cases.problem import Gradient
from ....implementations.programs.precision import STEPS
from ....implementations.programs.program import Tap
from ....reports.result import Location, Stage
from ...judging.outcome import Outcome
from ...running.models.trial import ModelTrial
from ...running.trial import Trace
from .symptoms import taps_of

_TOLERANCE = 64  # unit roundoffs of the tensor's largest value
_MAX_STAGES = 60
_MAX_VALUES = 20_000  # of one tensor that are looked up


@dataclass(frozen=True)
class _Step:
    name: str
    kind: str
    unmatched: float


def trace(trial: ModelTrial, shown: Outcome) -> Trace:
    """The first tensor that has no counterpart, and never regains one, locates the fault."""
    is_coarse = any(trial.precision_of(side) in STEPS.keys() - {"tf32"} for side in (0, 1))
    if is_coarse or isinstance(shown.differing[0], Gradient):
        return Trace()  # coarse values would match anything, or nothing
    case = shown.case
    taps = [[tap for tap in taps_of(trial, side, case) if tap.values.dtype.kind == "f"] for side in (0, 1)]
    if not all(taps):
        return Trace()
    guide = max((0, 1), key=lambda side: (_has_layers(taps[side]), any(tap.name for tap in taps[side])))
    if _has_layers(taps[guide]):
        taps[guide] = [tap for tap in taps[guide] if tap.kind != "operator"]
        return _along(guide, trial, taps, case)
    # A ReLU's values are all among its input's, so only the other side's activation shows that they part there.
    traces = [_along(side, trial, taps, case) for side in (0, 1) if any(tap.name for tap in taps[side])]
    order = [stage.name for stage in traces[0].stages] if traces else []

    def place(traced: Trace) -> int:
        layer = traced.location.layer if traced.location else None
        return order.index(layer) if layer in order else len(order) + (layer is None)

    return min(traces, key=place, default=Trace())


def _along(guide: int, trial: ModelTrial, taps: list[list[Tap]], case: Case) -> Trace:
    other_case = trial.space.fit(case, regime="typical", seed=(case.seed + 1) % 2**32)
    before = _joined(taps_of(trial, guide, other_case))
    steps: dict[tuple[str, str], float] = {}
    unit = max(STEPS[trial.precision_of(side) or trial.space.dtype] for side in (0, 1))
    others = taps[1 - guide]
    everything = _Pool([tap.values for tap in others], unit)
    # The other model may well hold a layer's input, and change it before its own layer gets it.
    given = [tap.values for tap in others if tap.kind == "recurrent-input"]
    pools = {"recurrent-input": _Pool(given, unit)} if given else {}
    for key, values in _joined(taps[guide]).items():
        pool = pools.get(key[1], everything)
        # Weights and constants say nothing, and neither do a few values.
        if not np.array_equal(values, before.get(key, [])) and (unmatched := pool.unmatched(values)) is not None:
            steps[key[:2]] = min(unmatched, steps.get(key[:2], 1.0))
    listed = [_Step(name, kind, unmatched) for (name, kind), unmatched in steps.items()]
    stages = [
        Stage(
            name=f"input of {one.name}" if one.kind == "recurrent-input" else one.name,
            recurrent=one.kind == "recurrent-output",
            unmatched=round(one.unmatched, 3),
        )
        for one in listed
    ]
    first = next((k for k, stage in enumerate(stages) if stage.unmatched), 0)
    start = max(0, min(first - _MAX_STAGES // 2, len(stages) - _MAX_STAGES))
    return Trace(_located(listed), stages[start : start + _MAX_STAGES], trial.sides[guide].label)


def _has_layers(taps: list[Tap]) -> bool:
    return any(tap.kind == "recurrent-output" for tap in taps)


def _joined(taps: list[Tap]) -> dict[tuple[str, str, int], Array]:
    """The values of each named tensor over all the calls of its layer. A layer's several outputs stay apart."""
    parts: dict[tuple[str, str, int], list[Array]] = {}
    before, place = None, 0
    for tap, following in itertools.zip_longest(taps, taps[1:]):
        # Of a line of code, only the result counts: two right forms get there by different ways.
        is_midway = tap.kind == "operator" and following and (following.name, following.kind) == (tap.name, tap.kind)
        if tap.name and not is_midway:
            place = place + 1 if (tap.name, tap.kind) == before and tap.kind == "recurrent-output" else 0
            before = tap.name, tap.kind
            parts.setdefault((tap.name, tap.kind, place), []).append(tap.values.ravel())
    return {key: np.concatenate(arrays) for key, arrays in parts.items()}


class _Pool:
    """Every value inside the other model, in whatever tensor, order or step."""

    def __init__(self, arrays: list[Array], unit: float) -> None:
        values = np.concatenate([[0.0], *(array.ravel() for array in arrays)])
        self._arrays, self._unit, self._sorted = arrays, unit, np.unique(values[np.isfinite(values)])

    def unmatched(self, values: Array) -> float | None:
        """The share that has no counterpart; nothing if a match could be chance."""
        values = values[np.isfinite(values)].astype(np.float64)
        distinct = np.unique(values)
        if len(distinct) < 4:
            return None
        tolerance = _TOLERANCE * self._unit * np.abs(distinct).max()
        alike = (np.sort(array, axis=None) for array in self._arrays if array.size == values.size)
        if any(np.abs(other - np.sort(values)).max() <= tolerance for other in alike):
            return 0.0
        sample = distinct[:: 1 + len(distinct) // _MAX_VALUES]
        missing, by_chance = (
            float((self._distances(one) > tolerance).mean()) for one in (sample, sample + 7 * tolerance)
        )
        return missing if missing or (1 - by_chance) ** len(sample) < 1e-4 else None

    def _distances(self, values: Array) -> Array:
        above = np.searchsorted(self._sorted, values).clip(1, len(self._sorted) - 1)
        return np.asarray(np.abs(self._sorted[[above - 1, above]] - values).min(axis=0))


def _located(steps: list[_Step]) -> Location | None:
    layers = [k for k, step in enumerate(steps) if step.kind == "recurrent-output"]
    parted = max((k + 1 for k, step in enumerate(steps) if not step.unmatched), default=0)
    earlier, later = [k for k in layers if k < parted], [k for k in layers if k >= parted]
    unmatched = [step.name for step in (steps[parted:] or steps) if step.unmatched]
    if not layers:
        return Location(where="inside", layer=unmatched[0], recurrent=False) if unmatched else None
    at = next((step.name for step in steps[parted : parted + 1] if step.kind == "plain"), "")
    if earlier and steps[earlier[-1]].unmatched:
        return None  # a layer without a counterpart and then tensors with one: a side branch, or no fault
    if parted in layers:
        given = steps[parted - 1] if parted else None
        return Location(where="inside", layer=steps[parted].name) if given and given.kind == "recurrent-input" else None
    if later and (not earlier or later[0] - 1 - parted <= parted - earlier[-1]):
        return Location(where="before", layer=steps[later[0]].name, at=at)
    return Location(where="after", layer=steps[earlier[-1]].name, at=at)
