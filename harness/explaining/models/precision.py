"""Suspects for a gap that is only coarser rounding."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ....cases.dtypes import rounded
from ....cases.problem import Gradient, Outputs
from ....implementations.conventions.behaviour import IF_INTENDED, SATURATION
from ....implementations.programs.precision import FOUR_BITS, HALF_TYPES, half_type_of
from ....implementations.weights.likeness import is_among, pooled
from ....reports.result import Cause
from ...judging.diff import HUGE
from ...running.calls import judge
from ...running.models.properties import EXPERIMENTS
from ...running.models.trial import ModelTrial
from ...running.tally import Tally
from .fixes import fix_for
from .suspect import Suspect, cause_of


def _cause(trial: ModelTrial, tally: Tally, side: int, precision: str, what: str) -> Cause:
    tokens = {name for outcome in tally.differing for name, array in outcome.got.items() if array.dtype.kind in "iu"}
    gaps = [gap for name, gap in tally.widest.items() if not isinstance(name, Gradient) and name not in tokens]
    if any(feed.bounds for calling in trial.callings for feed in calling.feeds):
        gaps = []  # they are those of the clipping
    summary = f"{what}, and differs by as much as that rounds" + (f": up to {max(gaps):.2g}" if gaps else "")
    fix = fix_for("reduced-precision", trial.sides[side]) or IF_INTENDED
    return cause_of(trial, side, "reduced-precision", value=precision, summary=summary, fix=fix)


def saturation(trial: ModelTrial, tally: Tally) -> Iterator[Suspect]:
    """The same integer arithmetic, arranged otherwise, comes much nearer to the other side."""
    for side in (side for side in (1, 0) if trial.precision_of(side) == "int8"):
        granted = functools.partial(_with_variant, side, {"unsaturated": True})
        case = trial.space.fit(EXPERIMENTS[0], **trial.limits.example)
        as_it_is, arranged = (judge(one, case) for one in (trial, granted(trial)))
        gaps = [max(map(outcome.size, outcome.gaps), default=np.inf) for outcome in (as_it_is, arranged)]
        if 2 * gaps[1] < gaps[0] < np.inf:
            summary = (
                f"has signed int8 weights, whose sums saturate on this CPU: the gap is {gaps[0]:.2g}, and "
                f"{gaps[1]:.2g} without that. No --allow excuses it"
            )
            origin = "ONNX Runtime's default quantisation, on an x86 CPU without VNNI"
            fix = "quantise it again with reduce_range=True; an LSTM's weights stay signed whatever weight_type says"
            words = {"value": SATURATION, "summary": summary, "origin": origin, "fix": fix}
            yield Suspect(cause_of(trial, side, "reduced-precision", **words), granted, shown=True)


def _with_variant(side: int, changes: dict[str, object], trial: ModelTrial) -> ModelTrial:
    return trial.calling(side, variant=replace(trial.callings[side].variant, **changes))  # type: ignore[arg-type]


def narrow_sums(trial: ModelTrial, tally: Tally) -> Iterator[Suspect]:
    """As a side's types and operators declare; or as its outputs show, where it is hidden behind a function."""
    for side in (1, 0):
        declared = trial.precision_of(side)
        precision = declared or _half_type_of_outputs(tally, side)
        if precision and precision != trial.judged.precision:
            cause = _cause(trial, tally, side, precision, f"has weights or sums in {precision}")
            yield Suspect(cause, functools.partial(_judged_as, precision), declared=bool(declared))


def _judged_as(precision: str, trial: ModelTrial) -> ModelTrial:
    return trial.judging(precision=precision, gradients=False)


def four_bits(trial: ModelTrial, tally: Tally) -> Iterator[Suspect]:
    """It is tried after int8's envelope, which may be wide enough and hides less."""
    for side in (1, 0):
        if FOUR_BITS in trial.sides[side].description.notes:
            yield Suspect(_cause(trial, tally, side, "int4", "has weights of four bits"), _with_coarser_twins)


def _with_coarser_twins(trial: ModelTrial) -> ModelTrial:
    for side in (0, 1):
        trial = _with_variant(side, {"four_bits": True}, trial)
    return _judged_as("int8", trial)


def _half_type_of_outputs(tally: Tally, side: int) -> str:
    found = [""] * 2
    for outcome in tally.differing:
        for k, outputs in enumerate((outcome.got, outcome.wanted)):
            found[k] = found[k] or half_type_of(pooled({name: outputs[name] for name in outcome.differing}))
    return "" if found[1 - side] else found[side]


def narrow_weights(trial: ModelTrial, tally: Tally) -> Iterator[Suspect]:
    """One side holds the other's weights, rounded. With them rounded on both, all else is compared exactly."""
    if trial.judged.precision:
        return
    weights = [trial.weights_of(side) for side in (0, 1)]
    for side in (1, 0):
        own, full = weights[side], weights[1 - side]
        for precision, exactly, loosely in _roundings(own, full):
            cause = _cause(trial, tally, side, precision, f"holds the other side's weights rounded to {precision}")
            granted = functools.partial(_rounded, 1 - side, precision, frozenset(exactly), frozenset(loosely))
            yield Suspect(cause, granted, declared=bool(own))


def _roundings(own: Outputs, full: Outputs) -> Iterator[tuple[str, list[str], list[str]]]:
    """A half type, the weights that were rounded to it as they are, and those that were first added up or folded."""
    matrices = [name for name, array in full.items() if array.ndim > 1 and not half_type_of(array)]
    if not own:
        for precision in HALF_TYPES if matrices else ():
            others = [name for name in full if full[name].ndim == 1]
            yield from ((precision, list(full), []), (precision, matrices, []), (precision, matrices, others))
        return
    pool = pooled(own)
    absent = [name for name, array in full.items() if not is_among(array, pool).all()]
    for precision in {half_type_of(array) for array in own.values()} - {""}:
        exactly = [name for name in absent if is_among(rounded(full[name], precision), pool).all()]
        if any(name in matrices for name in exactly):
            yield precision, exactly, [name for name in absent if name not in exactly]


def _rounded(
    side: int, precision: str, exactly: frozenset[str], loosely: frozenset[str], trial: ModelTrial
) -> ModelTrial:
    trial = _with_variant(side, {"rounded_to": precision, "rounded": exactly}, trial).judging(same_weights=False)
    return (
        trial.judging(precision=precision, rounded_weights=loosely, wide=False, gradients=False) if loosely else trial
    )


def unstable(trial: ModelTrial, tally: Tally) -> Iterator[Suspect]:
    if trial.judged.wide:
        losses = (*next((one.losses for one in tally.differing if one.losses), tally.losses), 0.0, 0.0, 0.0)[1:3]
        side = int(losses[1] >= losses[0])
        loses = f"loses {losses[side]:.1g} of an output's size" if losses[side] < HUGE else "overflows"
        summary = (
            f"has the other side's formula, as a run in float64 shows, but {loses} "
            f"in its own precision, where the other loses {losses[1 - side]:.1g}"
        )
        fix = f"subtract the largest value before exp, and divide by no product of gates; {IF_INTENDED}"
        origin = "a formula that overflows or cancels, such as exp(cumsum) or a quotient of running products"
        cause = cause_of(trial, side, "reduced-precision", value="unstable", summary=summary, origin=origin, fix=fix)
        yield Suspect(cause, lambda one: one.judging(narrow=False))
