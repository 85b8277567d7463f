"""The envelope of a whole model, which has no reference: how far its outputs move when its numbers are shaken."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ....cases import thresholds
from ....cases.dtypes import Array
from ....cases.problem import Gradient, Outputs
from ....cases.thresholds import CLEAR_GAP, CLOSE_CALL, FINE_SHAKE, RUNS, SHAKE, SMALLEST_NUMBER, THRESHOLD
from ....implementations.programs.precision import STEPS, Shake
from ..diff import difference, largest_gap
from ..envelope import Expectation
from .columns import among_peers, for_width, largest_in, magnitudes, spread, without_fills
from .evidence import Call, Results
from .sequences import differ_in_length, of_length

Pair = tuple[Outputs, Outputs]  # of A and B


@dataclass(frozen=True)
class Shaking:
    """All that the envelope of one case depends on, beside the two sides' outputs."""

    results: Results
    call: Call  # the plain call of the side that has twins
    dtype: str
    steps: int
    precision: str = ""  # a narrower one that is taken as given
    only: frozenset[str] | None = None  # the weights that have that precision, if the sums do not
    rows: int = 1
    causal: bool = False
    has_weights: bool = True  # that can be shaken
    has_values: bool = True  # among its inputs, as against token ids alone
    calibrated: bool = False
    noisy: bool = False  # the side varies by itself, and that is taken as given
    sizes: Outputs = field(default_factory=dict)  # of each output's columns, usually; 1 where it is not known
    # In a float64 run, only constants and weights have been rounded: by so much at the output, and each by so much.
    stored: tuple[float, float] | None = None

    def twins(self, count: int, times: float = 1) -> list[Outputs]:
        calls = []
        for seed in range(count):
            if self.noisy:
                calls.append(replace(self.call, draw=2 + seed))
            else:
                # An input may sit on a threshold on purpose, as padding does. Chaos shows through the weights too.
                inputs = self.only is None and (times == 1 or not self.has_weights)
                shake = Shake(seed, self.precision, inputs=inputs, weights=self.only, times=times)
                calls.append(replace(self.call, shake=shake))
        return self.results.outputs(calls)

    def both_sides(self, shake: Shake) -> list[Outputs]:
        return self.results.outputs([replace(self.call, side=side, shake=shake) for side in (0, 1)])

    def usual(self, name: str, width: int) -> Array:
        return for_width(self.sizes.get(name, np.ones(width)), width)


@dataclass(frozen=True)
class OwnRounding:
    """How the sides were seen to round, and the most that a sound formula may lose in each column."""

    samples: list[Outputs] = field(default_factory=list)
    limits: Mapping[str, Array | float] = field(default_factory=dict)


@dataclass(frozen=True)
class _Moves:
    """How one output has moved."""

    twins: list[Array]
    fine_twins: list[Array]
    own: list[Array]
    own_limit: Array | float


def expect_whole(shaking: Shaking, outputs: Pair, own: OwnRounding | None = None) -> Expectation:
    """Twins cost a call each, so they are asked for only until the gap is known to be rounding, or known not to be."""
    is_int8 = shaking.precision == "int8"
    own = own or OwnRounding()
    for count in (0, RUNS, 4 * RUNS) if is_int8 else (0, 2, RUNS, 4 * RUNS):
        twins = shaking.twins(count)
        if is_int8 and count and shaking.has_values:
            own = OwnRounding(own_rounding(shaking, outputs, range(count // 4)))
        expectation = _expectation(shaking, outputs, twins, [], own)
        gap = largest_gap(outputs[1], expectation)
        if gap > THRESHOLD and _is_sensitive(shaking, outputs[shaking.call.side], twins):
            expectation = _expectation(shaking, outputs, twins, shaking.twins(RUNS, FINE_SHAKE), own)
            gap = largest_gap(outputs[1], expectation)
        if gap <= THRESHOLD and count != 2:
            break
        if gap <= thresholds.SETTLED_BY_TWO and not (shaking.noisy or expectation.chaotic_values):
            break
        # Dropout may spare an output in all of a few runs, so a noisy side gets them all.
        if count and not shaking.noisy and gap > (CLEAR_GAP if count == 2 else CLOSE_CALL):
            break
    return expectation


def own_rounding(shaking: Shaking, outputs: Pair, seeds: range = range(2), times: int = 1) -> list[Outputs]:
    """The change in the gap when both sides' inputs are nudged. Rounding starts anew, and a wrong formula stays."""
    samples = []
    for seed in seeds:
        # A calibrated side rounds its inner values on a blank step too, so zeros must move as well.
        nudge = Shake(seed, shaking.precision, weights=frozenset(), times=times, offset=int(shaking.calibrated))
        a, b = shaking.both_sides(nudge)
        sample = {}
        for name, array in outputs[0].items():
            if _has(a, name, array) and _has(b, name, array):
                change = difference(a[name], b[name]) - difference(array, outputs[1][name])
                sample[name] = np.where(np.ma.getmaskarray(b[name]), 0.0, change)
        samples.append(sample)
    return samples


def _has(outputs: Outputs, name: str, like: Array) -> bool:
    return name in outputs and outputs[name].shape == like.shape


def moves_of(name: str, array: Array, twins: list[Outputs]) -> list[Array]:
    moves = []
    for twin in twins:
        if _has(twin, name, array):
            moves.append(difference(twin[name], array))
        elif name in twin and differ_in_length(twin[name], array):
            moves.append(difference(of_length(twin[name], array.shape), array))
    return moves


def _is_sensitive(shaking: Shaking, values: Outputs, twins: list[Outputs]) -> bool:
    """Whether the twins moved so far that a bound, such as that of a softmax, may have stopped them.

    Their moves are then no longer in proportion to the shake, and scaling them down would make chaos look tame.
    """
    if shaking.precision or shaking.noisy:
        return False
    for name, array in values.items():
        if array.dtype.kind == "f" and (moves := moves_of(name, array, twins)):
            sizes = among_peers(magnitudes(array).max(axis=(0, 1), initial=0))
            far = thresholds.SENSITIVE * SHAKE * sizes
            if (np.abs(moves) > far).any():
                # A side that moves as far with no shake at all is noisy, which the control `same` will say.
                unshaken = moves_of(name, array, shaking.twins(1, times=0))
                return not any((np.abs(move) > SHAKE * sizes).any() for move in unshaken)
    return False


def _expectation(
    shaking: Shaking, outputs: Pair, twins: list[Outputs], fine_twins: list[Outputs], own: OwnRounding
) -> Expectation:
    values = outputs[shaking.call.side]
    gradients = [name for name in values if isinstance(name, Gradient)]
    # A gradient that is zero but for rounding has the noise of the others.
    steepest = max((largest_in(values[name]) for name in gradients), default=0.0)
    shaking = replace(shaking, sizes=shaking.sizes | dict.fromkeys(gradients, np.array([steepest])))
    envelopes, chaotic_values, unjudged = {}, {}, []
    for name, array in values.items():
        own_moves = [sample[name] for sample in own.samples if name in sample]
        moves = _Moves(
            moves_of(name, array, twins), moves_of(name, array, fine_twins), own_moves, own.limits.get(name, 0.0)
        )
        if array.dtype.kind == "f":
            other = outputs[1 - shaking.call.side][name]
            envelopes[name], chaotic = _envelope(name, array, other, moves, shaking)
        else:
            # Whole numbers must be equal, except where the twins themselves disagree.
            chaotic = np.broadcast_to(np.any(moves.twins, axis=0), array.shape)
            envelopes[name] = np.where(chaotic, np.inf, thresholds.WHOLE_NUMBERS)
        if chaotic.any():
            chaotic_values[name] = chaotic
        # Infinity that the twins have too is a value, such as the logarithm of a class that is ruled out.
        is_no_evidence = chaotic | np.isnan(array) | np.isinf(array).all()
        if array.size and is_no_evidence.mean() > thresholds.MOST_UNJUDGED_VALUES:
            unjudged.append(name)
    forward = {name for name, array in values.items() if name not in gradients and array.size}
    return Expectation(outputs[0], envelopes, forward <= set(unjudged), True, tuple(unjudged), chaotic_values)


def _envelope(name: str, array: Array, other: Array, moves: _Moves, shaking: Shaking) -> tuple[Array, Array]:
    """The envelope of one output, and where rounding decides its values. `other` is the other side's output."""
    sizes = _sizes(name, array, shaking)
    floor = _floor(name, sizes, shaking)
    envelope = floor + np.fmax(
        _twins_scale(shaking) * spread(moves.twins, shaking.noisy), _FINE_SCALE * spread(moves.fine_twins)
    )
    if shaking.precision == "int8":
        envelope = envelope + spread(moves.own)
    else:
        envelope = np.fmax(envelope, np.fmin(spread(moves.own), moves.own_limit))
    columns = sizes.max(axis=(0, 1), initial=SMALLEST_NUMBER * 2**30)
    widest = np.fmax(columns, without_fills(columns).max(initial=0))
    # A narrow type is often applied to a whole tensor, so its small columns are noisy and yet not chaotic.
    chaotic = (envelope > _visible(shaking) * (widest if shaking.precision else columns)) & np.isfinite(array)
    if moves.fine_twins:
        # Beside chaotic values, a probability that is tiny in every twin may yet be large in B.
        is_adrift = THRESHOLD * np.abs(moves.fine_twins).max(axis=0) > np.abs(array)
        chaotic |= is_adrift & chaotic.any(axis=-1, keepdims=True)
    if chaotic.any():
        is_gone = _has_collapsed(other[chaotic], [(array + move)[chaotic] for move in moves.twins])
        # A chaotic state stays in its bounds. An exponent in a narrow type may be off by any factor.
        bound = np.inf if shaking.precision else np.fmax(envelope, widest)
        envelope = np.where(chaotic, floor if is_gone else bound, envelope)
    if shaking.precision == "int8" and moves.own and moves.twins:
        envelope = np.fmin(envelope, _on_average(np.abs(difference(array, other)), moves, floor))
    return envelope, chaotic


_FINE_SCALE = STEPS["float32"] / (SHAKE * FINE_SHAKE)


def _twins_scale(shaking: Shaking) -> float:
    """From the size of their shake to that of a rounding."""
    if shaking.noisy or shaking.precision:
        return 1.0
    return (shaking.stored[1] if shaking.stored else STEPS[shaking.dtype]) / SHAKE


def _sizes(name: str, array: Array, shaking: Shaking) -> Array:
    """For each value, the size of the numbers that were rounded on the way to it."""
    own = magnitudes(array)
    unmasked = without_fills(own)
    usual = shaking.usual(name, array.shape[-1])
    columns = np.fmax(unmasked.max(axis=(0, 1), initial=0), usual)
    if shaking.calibrated or isinstance(name, Gradient):
        peers = np.full_like(columns, columns.max(initial=0))  # one scale serves the whole array
    else:
        peers = among_peers(columns)
    if not shaking.has_weights:
        # Only the inputs can be shaken, so nothing else shows that a small value is the difference of large ones.
        return np.asarray(np.fmax(own, peers))
    # A row that has stayed smaller than the others has rounded less.
    shares = np.divide(np.fmax(unmasked, usual), peers, out=np.zeros_like(own), where=peers > 0)
    so_far = np.maximum.accumulate(shares.max(axis=-1, keepdims=True, initial=0))
    return np.asarray(np.fmax(own, so_far * peers))


def _floor(name: str, sizes: Array, shaking: Shaking) -> Array:
    """The rounding that piles up in a state over the steps so far. Shaking cannot show it, as it is not magnified."""
    count = len(sizes)
    steps = np.full(count, shaking.steps)
    if isinstance(name, Gradient) and sizes.shape[:2] == (1, 1):
        steps = steps * shaking.rows  # a weight's gradient is one sum over every step of every row
    elif shaking.causal and not isinstance(name, Gradient):
        steps = np.ceil(shaking.steps * np.arange(1, count + 1) / max(count, 1))
    if shaking.stored:
        units = np.full(count, shaking.stored[0])
    elif shaking.precision == "int8" or shaking.only is not None:
        # The state is kept in a wider type, and only a calibrated model rounds its outputs.
        units = STEPS[shaking.dtype] * np.sqrt(steps) + STEPS["int8"] * shaking.calibrated
    else:
        units = STEPS[shaking.precision or shaking.dtype] * np.sqrt(steps)
    # Near zero, float16 has a fixed step.
    smallest = 2.0**-25 if shaking.precision == "float16" and shaking.only is None else SMALLEST_NUMBER
    return np.asarray(units[:, None, None] * sizes + smallest)


def _visible(shaking: Shaking) -> float:
    """Where one envelope is this share of an output's size, rounding decides it, and it is evidence for nothing."""
    if shaking.noisy:
        return np.inf
    if shaking.precision == "int8":
        return thresholds.MOST_VISIBLE_IN_INT8
    unit = STEPS[shaking.precision or ("float32" if shaking.stored else shaking.dtype)]
    return float(min(thresholds.VISIBLE * unit**0.5, thresholds.MOST_VISIBLE))


def _has_collapsed(values: Array, twins: list[Array]) -> bool:
    """Chaotic values cannot be compared one by one. But a right side's still scatter about as far as the twins' do."""
    if values.size < thresholds.FEWEST_VALUES or not twins:
        return False
    narrowest = min(twin.std() for twin in twins)
    return bool(thresholds.NARROWER_SPREAD * values.std(dtype=np.float64) < narrowest)


def _on_average(gap: Array, moves: _Moves, floor: Array) -> Array:
    """An envelope by which each gap exceeds the threshold as far as their root mean square exceeds its own limit.

    int8 is so coarse that a wrong gate order stays within 8 envelopes everywhere. But it moves every output, which
    rounding does not. The limit widens with the scatter of the twins, which is large where there are few outputs.
    """

    def size(array: Array) -> float:
        return float(np.sqrt(np.mean(np.square(np.nan_to_num(array)))))

    of_twins = [size(move) for move in moves.twins]
    each = np.hypot(of_twins, np.mean([size(move) for move in moves.own]))
    limit = 2 * each.mean() + 4 * np.std(of_twins) + THRESHOLD * size(without_fills(floor))
    if gap.size < thresholds.FEWEST_VALUES or size(gap) <= limit:
        return np.full((1, 1, 1), np.inf)
    return np.asarray(np.maximum(gap, size(gap)) * limit / (THRESHOLD * size(gap)))
