"""Which inner tensor of a narrow model stands for which of the original's."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from ....cases.dtypes import Array
from ....implementations.programs.program import Origin, Tap

_NEAR = 0.5  # of the original's size; unrelated tensors lie further apart than their own size
_FEWEST_VALUES = 3  # of a tensor that is matched by its values alone


@dataclass(frozen=True, eq=False)
class Tensor:
    origin: Origin
    values: Array  # [times that it was computed, …]
    order: tuple[int, ...]  # of its axes, with the steps first and the batch second, as far as it has them
    has_steps: bool

    def flat(self, by_role: bool) -> Array:
        values = self.values.transpose(self.order) if by_role else self.values
        return np.asarray(values.ravel(), np.float64)

    def shaped(self, flat: Array, by_role: bool) -> Array:
        """The inverse of `flat`."""
        if not by_role:
            return flat.reshape(self.values.shape)
        return flat.reshape(self.values.transpose(self.order).shape).transpose(np.argsort(self.order))


@dataclass(frozen=True)
class Counterparts:
    wide: Tensor
    narrow: Tensor
    values: Array  # the narrow tensor's, laid out as the wide one is


def values_to_give(pairs: list[Counterparts], wide: dict[str, Tensor]) -> dict[str, Array]:
    """Return the narrow values for each wide tensor, and for its copies, such as a last step that is also the state."""
    by_fingerprint = {_fingerprint(pair.wide): pair for pair in pairs}
    given = {}
    for name, tensor in wide.items():
        pair = by_fingerprint.get(_fingerprint(tensor))
        for by_role in (False, True) if pair else ():
            if pair and np.array_equal(pair.wide.flat(by_role), tensor.flat(by_role)):
                narrow = replace(pair.wide, values=pair.values).flat(by_role)
                given[name] = np.ascontiguousarray(tensor.shaped(narrow, by_role), tensor.values.dtype)
                break
    return given


def tensors_of(taps: list[Tap], steps: int, batch: int) -> dict[str, Tensor]:
    """Join each tensor over the calls, in the order of computing."""
    calls: dict[Origin, list[Array]] = defaultdict(list)
    for tap in taps:
        if tap.origin and tap.values.dtype.kind == "f" and tap.values.size:
            calls[tap.origin].append(tap.values)
    tensors = {}
    for origin, arrays in calls.items():
        if len({array.shape for array in arrays}) == 1:
            tensors[origin.tensor] = _tensor(origin, np.stack(arrays), steps, batch)
    return tensors


def _tensor(origin: Origin, values: Array, steps: int, batch: int) -> Tensor:
    axes = list(range(values.ndim))
    time = [0] if len(values) > 1 else [axis for axis in axes if values.shape[axis] == steps > 1][:1]
    rows = [axis for axis in axes if values.shape[axis] == batch and axis not in (0, *time)][:1]
    order = dict.fromkeys((*time, *rows, *axes))
    return Tensor(origin, values, tuple(order), bool(time))


def counterparts(wide: dict[str, Tensor], narrow: dict[str, Tensor]) -> list[Counterparts]:
    """Pair tensors that are each other's nearest. Those that lie far apart must belong to layers of one name."""
    pairs = []
    in_wide, in_narrow = _by_size(wide), _by_size(narrow)
    for size in in_wide.keys() & in_narrow.keys():
        pairs += _paired(in_wide[size], in_narrow[size])
    order = list(narrow)
    return sorted(pairs, key=lambda pair: order.index(pair.narrow.origin.tensor))


def _paired(wide: list[Tensor], narrow: list[Tensor]) -> list[Counterparts]:
    """Pair tensors of one size: those that are near, then those of one name, then within layers that have no pair."""
    pairs = list(filter(_is_near, _nearest(wide, narrow)))

    def left(tensors: list[Tensor], layer: str) -> list[Tensor]:
        taken = {tensor for pair in pairs for tensor in (pair.wide, pair.narrow)}
        return [tensor for tensor in tensors if tensor.origin.layer == layer and tensor not in taken]

    for layer in dict.fromkeys(tensor.origin.layer for tensor in narrow):
        for tensor in left(narrow, layer):
            pairs += _nearest(
                [other for other in left(wide, layer) if other.origin.tensor == tensor.origin.tensor], [tensor]
            )
        if all(pair.narrow.origin.layer != layer for pair in pairs):
            pairs += _nearest(left(wide, layer), left(narrow, layer))
    return pairs


def _by_size(tensors: dict[str, Tensor]) -> dict[int, list[Tensor]]:
    """Group them, without those that only move the values of an earlier one."""
    groups: dict[int, dict[tuple[int, int], Tensor]] = defaultdict(dict)
    for tensor in tensors.values():
        values = tensor.values
        if np.isfinite(values).all():
            groups[values.size].setdefault(_fingerprint(tensor), tensor)
    return {size: list(group.values()) for size, group in groups.items()}


def is_copy(tensor: Tensor, other: Tensor) -> bool:
    return _fingerprint(tensor) == _fingerprint(other)


def _fingerprint(tensor: Tensor) -> tuple[int, int]:
    """Return two numbers that do not depend on the order of its values."""
    bits = np.ascontiguousarray(tensor.values, np.float32).view(np.uint32)
    return bits.size, int(bits.sum(dtype=np.uint64))


def _nearest(wide: list[Tensor], narrow: list[Tensor]) -> list[Counterparts]:
    if not wide:
        return []
    distances = np.stack([_distances(wide, narrow, by_role) for by_role in (False, True)])
    least = distances.min(axis=0)
    pairs = []
    for row, column in enumerate(least.argmin(axis=1)):
        if least[:, column].argmin() == row:
            by_role = bool(distances[:, row, column].argmin())
            values = wide[row].shaped(narrow[column].flat(by_role), by_role).astype(wide[row].values.dtype)
            pairs.append(Counterparts(wide[row], narrow[column], np.ascontiguousarray(values)))
    return pairs


def _distances(wide: list[Tensor], narrow: list[Tensor], by_role: bool) -> Array:
    """Return the squared distance of each pair, as [wide, narrow]."""
    rows, columns = (np.stack([tensor.flat(by_role) for tensor in tensors]) for tensors in (wide, narrow))
    return np.asarray((rows**2).sum(axis=1)[:, None] - 2 * rows @ columns.T + (columns**2).sum(axis=1))


def _is_near(pair: Counterparts) -> bool:
    """Measure against the spread, since any two tensors of gates lie around one half."""
    original = pair.wide.values.astype(np.float64)
    if original.size < _FEWEST_VALUES:
        return False
    return bool(np.sqrt(np.mean((pair.values - original) ** 2)) < _NEAR * original.std())
