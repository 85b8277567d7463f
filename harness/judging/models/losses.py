"""What a sound formula may lose beyond the twins' envelope: fast activations, and the noise of its own sums."""

from dataclasses import replace

import numpy as np

from ....cases import thresholds
from ....cases.dtypes import Array
from ....cases.models.drawing import STRETCH
from ....cases.problem import Gradient, Outputs
from ....cases.thresholds import CLOSE_CALL, RUNS, THRESHOLD
from ....implementations.programs.precision import STEPS
from ..diff import HUGE, difference, gaps, in_envelopes, largest_gap
from ..envelope import Expectation
from .columns import among_peers, column_sizes, for_width, largest_in, typical
from .evidence import Evidence, Wanted
from .shaking import OwnRounding, Pair, Shaking, expect_whole, own_rounding


def expected(evidence: Evidence, shaking: Shaking, outputs: Pair, losses: list[Outputs] | None = None) -> Expectation:
    """What rounding explains: that of any formula; and if that is not enough, what these two were seen to lose.

    `losses` are what each side loses against its own float64 run, where that is known.
    """
    limits = _most_loss(evidence, shaking, outputs[0], {})
    expectation = expect_whole(shaking, outputs, OwnRounding(losses or [], limits))
    if largest_gap(outputs[1], expectation) <= THRESHOLD or shaking.noisy or shaking.precision == "int8":
        return expectation
    if evidence.extremes is None:
        raise Wanted
    shaking = _held_to_ranges(shaking, evidence.extremes.ranges)
    limits = _most_loss(evidence, shaking, outputs[0], evidence.extremes.saturated)
    if _is_beyond(limits, outputs, expectation):
        return expectation
    expectation = expect_whole(shaking, outputs, OwnRounding(losses or [], limits))
    if losses is not None or not shaking.has_values or largest_gap(outputs[1], expectation) <= THRESHOLD:
        return expectation
    samples = own_rounding(shaking, outputs)
    expectation = expect_whole(shaking, outputs, OwnRounding(samples, limits))
    if THRESHOLD < largest_gap(outputs[1], expectation) < CLOSE_CALL:
        # Where a few values carry all the loss, two samples may both miss it; and a large sum absorbs a small nudge.
        samples += own_rounding(shaking, outputs, range(2, RUNS), times=4)
        expectation = expect_whole(shaking, outputs, OwnRounding(samples, limits))
    return replace(expectation, own_noise=True)


def _held_to_ranges(shaking: Shaking, ranges: Outputs) -> Shaking:
    """A fast sigmoid or tanh is accurate only as a share of its whole range, however little of that is used."""
    sizes = dict(shaking.sizes)
    for name in sizes.keys() & ranges.keys():
        reach = np.fmax(sizes[name], for_width(ranges[name], len(sizes[name])))
        sizes[name] = np.fmax(reach, np.fmin(among_peers(reach, thresholds.NEAR_RANGES), 1.0))
    return replace(shaking, sizes=sizes)


def _most_loss(evidence: Evidence, shaking: Shaking, outputs: Outputs, saturated: Outputs) -> dict[str, Array | float]:
    """For each column of each output."""
    case = evidence.case
    steps = min(case.steps, thresholds.STEPS_THAT_COUNT) if evidence.terms.fixed_steps else case.steps
    steps = max(steps, case.extent)
    unit = STEPS[shaking.dtype if shaking.only is not None else shaking.precision or shaking.dtype]
    share = thresholds.LOSS_PER_STEP * steps * unit * STRETCH.get(case.regime, 1.0)
    steepest = max((largest_in(array) for name, array in outputs.items() if isinstance(name, Gradient)), default=0.0)
    limits: dict[str, Array | float] = {}
    for name, array in outputs.items():
        if isinstance(name, Gradient):
            limits[name] = thresholds.MOST_LOSS_OF_GRADIENTS * steepest
            continue
        width = array.shape[-1]
        sizes = np.fmax(column_sizes(array), shaking.usual(name, width))
        sizes = np.fmax(sizes, np.fmin(for_width(saturated.get(name, np.zeros(0)), width), 1.0))
        # A column may be nothing but the noise of the others. Only a loss that was measured is ever allowed.
        limits[name] = share * np.fmax(among_peers(sizes), typical(sizes))
    return limits


def _is_beyond(limits: dict[str, Array | float], outputs: Pair, expectation: Expectation) -> bool:
    """Whether some gap is more than any allowed loss could explain. That spares the calls which would measure it."""
    for name, gap in gaps(outputs[1], expectation).items():
        if gap > THRESHOLD:
            a, b = outputs[0][name], outputs[1][name]
            outside = in_envelopes(b, a, expectation.envelopes[name]) > THRESHOLD
            within_limit = np.abs(difference(a, b)) <= THRESHOLD * limits[name]
            if not within_limit[outside].all():
                return True
    return False


def share_of(errors: Outputs, outputs: Outputs, usual: Outputs) -> float:
    """The largest error as a share of its output's size; `HUGE` where a finite value has overflowed."""
    shares = [0.0]
    for name, error in errors.items():
        if name not in usual or outputs[name].dtype.kind != "f":
            continue
        if (np.isfinite(outputs[name]) & ~np.isfinite(error)).any():
            return HUGE
        size = max(largest_in(outputs[name]), usual[name].max(initial=0), 1e-300)
        shares.append(largest_in(error) / size)
    return max(shares)
