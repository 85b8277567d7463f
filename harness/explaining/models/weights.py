"""The weights of two whole models, compared by value. What a difference means is shown by lending B the values of A."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from ....cases.dtypes import Array
from ....cases.problem import Outputs
from ....cases.thresholds import (
    LENDING_CASES,
    LENDING_ROUNDS_BY,
    LENDING_WIDENS_BY,
    MOST_LENT_TENSORS,
    MOST_VALUES_OF_A_CONSTANT,
    RELATED_WEIGHTS,
    SCALED_AS_A_WHOLE,
)
from ....implementations.programs.calling import Lent, Request
from ....implementations.weights.by_value import Mismatch, ValueComparison, compare_by_value
from ....implementations.weights.record import RECURRENT, WeightedLayer
from ....reports.result import Cause
from ...binding.abilities import usual_problem
from ...running.models.trial import ModelTrial
from ...running.tally import Tally
from .suspect import Suspect, cause_of

IN_LAYERS = "recurrent"  # as a cause's value: comparing the layers may well name a convention for it
_NAMED = 3
_BothLayers = tuple[Sequence[WeightedLayer], Sequence[WeightedLayer]]


@dataclass(frozen=True)
class WeightFindings:
    causes: list[Cause]  # empty if nothing differs for certain
    matched: int  # tensors of A that have their values in B
    unpaired: int  # tensors of A, other than trivial constants, that have no counterpart

    @property
    def are_equal(self) -> bool:
        """Whether every tensor has its values in B. Only then can the weights vouch for what no output shows."""
        return bool(self.matched) and not (self.unpaired or self.causes)


def compare_weights(trial: ModelTrial) -> WeightFindings | None:
    """Find the tensors that differ, even if no output shows it. The result is None if a side offers no weights.

    A tensor of B is blamed if all of this holds:

    - Its name, its place or its values show which tensor of A it stands for.
    - It differs from that by more than rounding, and no fold explains that.
    - It is a weight, and no state, mask or leftover.
    - B comes no further from A when it is lent A's values. Otherwise B makes up for the difference elsewhere.
    """
    a, b = trial.weights_of(0), trial.weights_of(1)
    if not a or not b:
        return None
    if a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a):
        return WeightFindings([], len(a), 0)

    layers = _weighted_layers(trial, 0), _weighted_layers(trial, 1)
    found = compare_by_value(a, b, layers)
    suspects = [mismatch for mismatch in found.different if mismatch.beyond_rounding and not mismatch.guessed]
    channels = _spare_channels(found, (a, b), layers)
    suspects = [mismatch for mismatch in suspects if not _may_hold_a_norm(mismatch, a, channels, layers)]
    blamed = _certain(trial, suspects, (a, b), layers)
    matched = _matched(found)
    left = a.keys() - matched - {mismatch.a for mismatch in blamed}
    unpaired = sum(not _is_trivial(a[name]) for name in left)
    if not blamed:
        return WeightFindings([], len(matched), unpaired)

    cause = _cause(trial, blamed, b)
    roles = [_recurrent_role(mismatch, layers) for mismatch in blamed]
    # Beside a narrow side the layers are compared anyway, and would name the same fault again.
    is_narrow = any(trial.precision_of(side) for side in (0, 1))
    if all(map(_may_be_a_convention, blamed, roles)) or (is_narrow and all(roles)):
        cause = structs.replace(cause, value=IN_LAYERS)
    return WeightFindings([cause], len(matched), unpaired)


def _weighted_layers(trial: ModelTrial, side: int) -> tuple[WeightedLayer, ...]:
    """Nothing if the side cannot tell."""
    found = trial.sides[side].run(Request("weighted-layers", trial.callings[side], usual_problem(trial))).found
    return found if isinstance(found, tuple) else ()


def _matched(found: ValueComparison) -> set[str]:
    """The tensors of A that have all their values in B, up to rounding."""
    names = {match.a for match in found.same}
    names |= {mismatch.a for mismatch in found.different if not mismatch.beyond_rounding}
    names -= {mismatch.a for mismatch in found.different if mismatch.beyond_rounding}
    return names - set(found.only_a)


def _is_trivial(array: Array) -> bool:
    return len(np.unique(array)) <= MOST_VALUES_OF_A_CONSTANT


def _spare_channels(found: ValueComparison, weights: tuple[Outputs, Outputs], layers: _BothLayers) -> set[int]:
    """The sizes of the vectors that only one side holds, and that the other may have folded into its tensors."""
    spare = [weights[0][name] for name in found.only_a]
    # An export adds vectors of its own, such as the scales of its integer weights.
    spare += [weights[1][name] for name in found.only_b if _is_learnt(name, layers[1], even_unused=False)]
    return {array.size for array in spare if array.squeeze().ndim == 1 and not _is_trivial(array)}


def _may_hold_a_norm(mismatch: Mismatch, weights_a: Outputs, channels: set[int], layers: _BothLayers) -> bool:
    """Whether a spare vector fits the tensor. A fold that we cannot recompute changes each channel in its own way."""
    if mismatch.correlation > SCALED_AS_A_WHOLE and weights_a[mismatch.a].squeeze().ndim > 1:
        return False
    if channels.intersection(weights_a[mismatch.a].shape):
        return True
    # A norm before a layer moves that layer's bias too.
    fitting = [layer for layer in layers[0] if channels.intersection(layer.sizes)]
    return any("bias" in _role_in(layer, mismatch.a) for layer in fitting)


def _role_in(layer: WeightedLayer, name: str) -> str:
    """The first part that the tensor plays in the layer, such as `bias i`. Empty if it plays none."""
    for role, block in layer.roles.items():
        if any(piece.tensor.name == name for piece in block.pieces):
            return role
    return ""


def _recurrent_role(mismatch: Mismatch, layers: _BothLayers) -> str:
    """The part that either tensor plays in a recurrent layer. Empty if they play none."""
    for name, of_side in zip((mismatch.a, mismatch.b), layers):
        for layer in of_side:
            if layer.kind == RECURRENT and name in layer.tensors:
                return _role_in(layer, name)
    return ""


def _may_be_a_convention(mismatch: Mismatch, role: str) -> bool:
    """A convention may rearrange a recurrent layer's kernels, or change its biases. None scales a kernel."""
    return "bias" in role or (bool(role) and mismatch.rearranged)


def _certain(
    trial: ModelTrial, suspects: list[Mismatch], weights: tuple[Outputs, Outputs], layers: _BothLayers
) -> list[Mismatch]:
    """Those of the suspects that are weights on both sides, and that B does not make up for."""
    experiments = _Experiments(trial)
    certain = []
    tried = 0
    for mismatch in sorted(suspects, key=lambda suspect: -suspect.correlation):
        names = mismatch.a, mismatch.b
        # A copy that was changed counts even in a layer that the example did not reach.
        is_copy = mismatch.correlation > RELATED_WEIGHTS
        learnt = [_is_learnt(names[side], layers[side], even_unused=is_copy) for side in (0, 1)]
        if not any(learnt) and all(_is_trivial(weights[side][names[side]]) for side in (0, 1)):
            continue
        tried += 1
        if tried > MOST_LENT_TENSORS:
            break
        if experiments.makes_up_for(mismatch):
            continue
        # Where B cannot list its layers, A's have to tell what the tensor is for.
        is_a_weight = learnt[1] if layers[1] else learnt[0]
        if is_a_weight or experiments.is_read(mismatch.b, weights[1][mismatch.b]):
            certain.append(mismatch)
    return sorted(certain, key=suspects.index)


def _is_learnt(name: str, layers: Sequence[WeightedLayer], even_unused: bool) -> bool:
    return any(name in layer.tensors and layer.trainable and (layer.used or even_unused) for layer in layers)


class _Experiments:
    """Runs of B with other values for one of its tensors."""

    def __init__(self, trial: ModelTrial) -> None:
        self._trial = trial
        self._as_it_is = functools.cache(functools.partial(_outputs, trial))

    def makes_up_for(self, mismatch: Mismatch) -> bool:
        """Whether A's values take B further from A, as they do where a scale was folded into the tensor."""
        mended = _lending(Lent.of({mismatch.b: mismatch.mended}), self._trial)
        before, after = 0.0, 0.0
        for number in range(LENDING_CASES):
            original = self._as_it_is(0, number)
            before += _distance(original, self._as_it_is(1, number))
            after += _distance(original, _outputs(mended, 1, number))
        return after > LENDING_WIDENS_BY * before + LENDING_CASES * LENDING_ROUNDS_BY

    def is_read(self, name: str, tensor: Array) -> bool:
        """Whether B's outputs depend on the tensor at all. A cache that each call overwrites is not read."""
        wild = 1e4 * np.random.default_rng(0).standard_normal(tensor.shape)
        as_it_is = self._as_it_is(1, 0)
        # A side that varies by itself differs from its own second run too.
        noise = _distance(as_it_is, _outputs(self._trial, 1, 0))
        for values in np.full(tensor.shape, np.nan), wild:
            spoilt = _lending(Lent.of({name: np.asarray(values, tensor.dtype)}), self._trial)
            if _distance(as_it_is, _outputs(spoilt, 1, 0)) > 2 * noise:
                return True
        return False


def _outputs(trial: ModelTrial, side: int, number: int) -> Outputs:
    """Nothing if the side fails."""
    return trial.sides[side].run(Request("run", trial.callings[side], usual_problem(trial, number=number))).outputs


def _distance(first: Outputs, second: Outputs) -> float:
    """The mean gap, as a share of each value or of its column's usual size. So a large column hides no other.

    An output that is missing, and a value that is finite on only one side, count as 1.
    """
    total = 0.0
    for name, output in first.items():
        if name not in second or second[name].shape != output.shape:
            total += 1
        elif output.size:
            a = output.reshape(-1, output.shape[-1]).astype(np.float64)
            b = second[name].reshape(a.shape).astype(np.float64)
            with np.errstate(all="ignore"):
                shares = np.abs(a - b) / (np.abs(a) + np.abs(b) + np.median(np.nan_to_num(np.abs(a)), axis=0))
            is_same = (a == b) | (np.isnan(a) & np.isnan(b))
            total += float(np.where(is_same, 0, np.nan_to_num(shares, nan=1)).mean())
    return total


def other_values(trial: ModelTrial, tally: Tally) -> Iterator[Suspect]:
    """Suspects for a gap in the outputs: the tensors that are nearly A's, then all that differ."""
    if trial.judged.precision:
        return
    a, b = trial.weights_of(0), trial.weights_of(1)
    if not a or not b:
        return
    layers = _weighted_layers(trial, 0), _weighted_layers(trial, 1)
    mismatches = list(compare_by_value(a, b, layers).different)
    outside = [mismatch for mismatch in mismatches if not _recurrent_role(mismatch, layers)]
    related = [mismatch for mismatch in outside if mismatch.correlation > RELATED_WEIGHTS and not mismatch.rearranged]
    tried = []
    for chosen in related, outside, mismatches:
        if not chosen or chosen in tried:
            continue
        tried.append(chosen)
        named = [mismatch for mismatch in chosen if mismatch in outside]
        cause = _cause(trial, named or chosen, b)
        if not named:
            cause = structs.replace(cause, value=IN_LAYERS)
        lent = Lent.of({mismatch.b: mismatch.mended for mismatch in chosen})
        yield Suspect(cause, functools.partial(_lending, lent))


def _lending(lent: Lent, trial: ModelTrial) -> ModelTrial:
    return trial.calling(1, variant=replace(trial.callings[1].variant, lent=lent))


def _cause(trial: ModelTrial, mismatches: list[Mismatch], weights_b: Mapping[str, Array]) -> Cause:
    named, others = mismatches[:_NAMED], mismatches[_NAMED:]
    summary = "holds other values in " + ", ".join(_described(mismatch, weights_b[mismatch.b]) for mismatch in named)
    originals = ", ".join(dict.fromkeys(mismatch.a for mismatch in named))
    if others:
        summary += f", and in {len(others)} more tensors"
        originals += " and the others"
    names = [mismatch.b for mismatch in mismatches]
    fix = f"copy {originals} from the original"
    return cause_of(trial, 1, "different-weights", value=names, summary=summary, fix=fix)


def _described(mismatch: Mismatch, tensor: Array) -> str:
    """A matrix that differs in only a few rows has them named."""
    words = f"{mismatch.b} (off by up to {mismatch.gap:.2g})"
    if tensor.ndim != 2:
        return words
    rows = np.flatnonzero((mismatch.mended != tensor).any(axis=1))
    if len(rows) > min(_NAMED, len(tensor) // 4):
        return words
    return f"{'row' if len(rows) == 1 else 'rows'} {', '.join(map(str, rows))} of {words}"
