"""The envelope of a whole model, which has no reference: how far its outputs move when its numbers are shaken."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ....cases.dtypes import Array
from ....cases.problem import Outputs
from ....implementations.programs.precision import SHAKE, STEPS, Shake
from ..diff import gaps
from ..envelope import RUNS, THRESHOLD, Expectation

_CLEAR = 30 * THRESHOLD  # a gap that two twins are enough to tell from rounding
CLOSE_CALL = 4 * THRESHOLD
_WHOLE_NUMBERS = 0.01  # an envelope that a difference of 1 is far outside
_SMALLEST = 1e-38  # kernels may flush a smaller number to zero


@dataclass(frozen=True)
class Shaking:
    run: Callable[[int, Shake | None], Outputs]  # a side on the case once more
    side: int  # the one that has twins
    dtype: str
    steps: int
    precision: str = ""  # a narrower one that is taken as given
    only: frozenset[str] | None = None  # the weights that have that precision, if the sums do not
    causal: bool = False
    has_weights: bool = True  # that can be shaken
    has_values: bool = True  # among its inputs, as against token ids alone
    calibrated: bool = False
    noisy: bool = False  # the side varies by itself, and that is taken as given
    sizes: Mapping[str, float] = field(default_factory=dict)  # of each output, usually; 1 where it is not known
    # In a float64 run, only constants and weights have been rounded: by so much at the output, and each by so much.
    stored: tuple[float, float] | None = None


@dataclass(frozen=True)
class OwnRounding:
    """How the sides were seen to round, and the most that a sound formula may lose, for each output."""

    samples: list[Outputs]
    limits: Mapping[str, float]


def expect_whole(shaking: Shaking, outputs: tuple[Outputs, Outputs], own: OwnRounding | None = None) -> Expectation:
    """Twins cost a run each, so they are asked only until the gap is known to be rounding, or known not to be."""
    is_int8 = shaking.precision == "int8"
    twins: list[Outputs] = []
    for count in (0, RUNS) if is_int8 else (0, 2, RUNS, 4 * RUNS):
        for seed in range(len(twins), count):
            shake = Shake(seed, shaking.precision, inputs=shaking.only is None, weights=shaking.only)
            twins.append(shaking.run(shaking.side, None if shaking.noisy else shake))
        if is_int8 and count and shaking.has_values:
            own = OwnRounding(own_rounding(shaking, outputs), {})
        expectation = _expectation(shaking, outputs, twins, own or OwnRounding([], {}))
        largest = max(gaps(outputs[1], expectation).values(), default=0.0)
        if largest <= THRESHOLD and count != 2:
            break
        # Dropout may spare an output in all of a few runs, so a noisy side gets them all.
        if count and not shaking.noisy and largest > (_CLEAR if count == 2 else CLOSE_CALL):
            break
    return expectation


def own_rounding(
    shaking: Shaking, outputs: tuple[Outputs, Outputs], seeds: range = range(2), times: int = 1
) -> list[Outputs]:
    """The change in the gap when both sides' inputs are nudged. Rounding starts anew, and a wrong formula stays."""
    samples = []
    for seed in seeds:
        a, b = (shaking.run(side, Shake(seed, shaking.precision, weights=frozenset(), times=times)) for side in (0, 1))
        names = [name for name, like in outputs[0].items() if _has(a, name, like) and _has(b, name, like)]
        samples.append({name: _gap(a[name], b[name]) - _gap(outputs[0][name], outputs[1][name]) for name in names})
    return samples


def _gap(a: Array, b: Array) -> Array:
    return np.asarray(np.subtract(a, b, dtype=np.float64))


def _has(outputs: Outputs, name: str, like: Array) -> bool:
    return name in outputs and outputs[name].shape == like.shape


def largest_in(array: Array) -> float:
    return float(np.abs(array[np.isfinite(array)].astype(np.float64)).max(initial=0))


def _expectation(
    shaking: Shaking, outputs: tuple[Outputs, Outputs], twins: list[Outputs], own: OwnRounding
) -> Expectation:
    values, envelopes, unjudged = outputs[shaking.side], {}, []
    gradients = {name: array for name, array in values.items() if name.startswith("d_")}
    # A gradient that is zero but for rounding has the noise of the others.
    steepest = max(map(largest_in, gradients.values()), default=0.0)
    shaking = replace(shaking, sizes={**shaking.sizes, **dict.fromkeys(gradients, steepest)})
    for name, array in values.items():
        moves = [_gap(twin[name], array) for twin in twins if _has(twin, name, array)]
        if array.dtype.kind != "f":
            # Whole numbers must be equal, except where the twins themselves disagree.
            envelopes[name] = np.where(np.any(moves, axis=0), np.inf, _WHOLE_NUMBERS)
            continue
        floor, rounding = _floor(name, array, shaking), [one[name] for one in own.samples if name in one]
        envelope = floor + _twins_scale(shaking) * _spread(moves)
        if shaking.precision == "int8":
            envelope = envelope + _spread(rounding)
        else:
            envelope = np.fmax(envelope, np.fmin(_spread(rounding), own.limits.get(name, 0.0)))
        size = max(largest_in(array), shaking.sizes.get(name, 1.0), _SMALLEST * 2**30)
        too_wide = envelope > _visible(shaking) * size
        envelopes[name] = np.where(too_wide & np.isfinite(array), np.inf, envelope)
        if shaking.precision == "int8" and rounding and moves:
            gap = np.abs(_gap(outputs[0][name], outputs[1][name]))
            envelopes[name] = np.fmin(envelopes[name], _on_average(gap, moves, rounding, floor))
        # Infinity that the twins have too is a value, such as the logarithm of a class that is ruled out.
        if array.size and (too_wide | np.isnan(array) | np.isinf(array).all()).mean() > 0.5:
            unjudged.append(name)
    forward = [name for name, array in values.items() if name not in gradients and array.size]
    return Expectation(outputs[0], envelopes, set(forward) <= set(unjudged), True, tuple(unjudged))


def _twins_scale(shaking: Shaking) -> float:
    """From the size of their shake to that of a rounding."""
    if shaking.noisy or shaking.precision:
        return 1.0
    return (shaking.stored[1] if shaking.stored else STEPS[shaking.dtype]) / SHAKE


def _floor(name: str, array: Array, shaking: Shaking) -> Array:
    """The rounding that piles up in a state over the steps so far. Shaking cannot show it, as it is not magnified."""
    sizes = np.abs(np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0))
    # Where only inputs can be shaken, nothing else shows that a small output is the difference of large ones.
    size = sizes.max(axis=-1 if shaking.has_weights else None, keepdims=True, initial=shaking.sizes.get(name, 1.0))
    steps = np.full(len(array), shaking.steps)
    if shaking.causal and not name.startswith("d_"):
        steps = np.ceil(shaking.steps * np.arange(1, len(array) + 1) / max(len(array), 1))
    if shaking.stored:
        units = np.full(len(array), shaking.stored[0])
    elif shaking.precision == "int8" or shaking.only is not None:
        # The state is kept in a wider type, and only a calibrated model rounds its outputs.
        units = STEPS[shaking.dtype] * np.sqrt(steps) + STEPS["int8"] * shaking.calibrated
    else:
        units = STEPS[shaking.precision or shaking.dtype] * np.sqrt(steps)
    # Near zero, float16 has a fixed step.
    smallest = 2.0**-25 if shaking.precision == "float16" and shaking.only is None else _SMALLEST
    return np.maximum.accumulate(units[:, None, None] * size) + smallest


def _spread(moves: list[Array]) -> Array | float:
    """Their root mean square: the maximum over features, and over the steps so far."""
    if not moves:
        return 0.0
    each = np.sqrt(np.mean(np.square(moves), axis=0))
    return np.maximum.accumulate(np.fmax.reduce(each, axis=-1, keepdims=True, initial=0.0))


def _visible(shaking: Shaking) -> float:
    """Where one envelope is this share of an output's size, rounding decides it, and it is evidence for nothing."""
    if shaking.noisy:
        return np.inf
    if shaking.precision == "int8":
        return 1 / 4
    return min(4 * STEPS[shaking.precision or ("float32" if shaking.stored else shaking.dtype)] ** 0.5, 1 / 32)


def _on_average(gap: Array, moves: list[Array], own: list[Array], floor: Array) -> Array:
    """An envelope by which each gap exceeds the threshold as far as their root mean square exceeds its own limit.

    int8 is so coarse that a wrong gate order stays within 8 envelopes everywhere. But it moves every output, which
    rounding does not. The limit widens with the scatter of the twins, which is large where there are few outputs.
    """

    def size(array: Array) -> float:
        return float(np.sqrt(np.mean(np.square(np.nan_to_num(array)))))

    each = np.hypot([size(move) for move in moves], np.mean([size(one) for one in own]))
    limit = 2 * each.mean() + 4 * np.std([size(move) for move in moves]) + THRESHOLD * size(floor)
    if gap.size < 32 or size(gap) <= limit:
        return np.full((1, 1, 1), np.inf)
    return np.maximum(gap, size(gap)) * limit / (THRESHOLD * size(gap))  # type: ignore[no-any-return]
