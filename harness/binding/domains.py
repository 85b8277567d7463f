"""The values: what each input is for, and the domain that its example lies in."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...cases.dtypes import Array
from ...cases.errors import UsageError
from ...cases.models.inputs import BATCH, STEPS, Domain, ModelInput, Role
from ...cases.problem import Outputs
from ...implementations.programs.texts import Spelling
from .example import Example
from .roles import moved_values, sizes_of, varied
from .shapes import Shape
from .slots import Slot

_MOST_VALUES = 4_000_000  # that a domain is read from
_ROWS_FOR_RANGES = 16  # with fewer, all features share one range


def described(
    slot: Slot, shapes: dict[str, Shape], example: Example, tables: Sequence[int], told: Role | None
) -> ModelInput:
    one = ModelInput(slot.name, "values", shapes[slot.name])
    sample = slot.data if slot.data is not None else example.values.get(slot.name)
    kind = slot.kind if sample is None or slot.kind != "f" or sample.dtype.kind not in "iub" else sample.dtype.kind
    if slot.data is not None and slot.kind in "ib" and (slot.data.astype(float) % 1).any():
        raise UsageError(f"The data for {slot.name} holds fractions, and the model takes whole numbers. Check it.")
    whole = kind in "iub" or bool(slot.vocabulary)
    vocabulary = slot.vocabulary or (_vocabulary(slot, example, tables) if whole and told != "lengths" else 0)
    role = told or _role(slot, one, whole, vocabulary, shapes, example)
    one = replace(one, role=role)
    if role == "lengths":
        return replace(one, along=_padded_group(one, shapes, example)[0])
    if role == "mask":
        return _mask(slot, one)
    if role == "flags":
        share = 0.5 if slot.data is None else float(np.clip(slot.data.mean(), 0.1, 0.9))
        return replace(one, domain=Domain(0, share))
    if role == "tokens":
        return replace(one, domain=_ids(slot, vocabulary, example), is_id=bool(vocabulary))
    bounds = next((spec.bounds for spec in slot.present if spec.bounds), None)
    if slot.data is None:
        low, high = bounds or (Domain.low, Domain.high)
        return replace(one, domain=Domain(low, high, complex=kind == "c", bounds=bounds))
    return replace(one, domain=replace(domain_of(slot.data, one), bounds=bounds), starts_at_zero=not slot.data.any())


def as_text(one: ModelInput, spelling: Spelling | None) -> ModelInput:
    """A text is drawn from all the words or characters of the data, and has no padding."""
    if spelling is None:
        return one
    return replace(one, role="tokens", domain=Domain(1, spelling.size, zeros=False), is_id=False, is_text=True)


def _role(
    slot: Slot, one: ModelInput, whole: bool, vocabulary: int, shapes: dict[str, Shape], example: Example
) -> Role:
    groups = [size for size in one.shape if isinstance(size, str)]
    data, fixed = slot.data, [size for size in one.shape if isinstance(size, int)]
    if not groups and (whole or (data is not None and data.size == 1)) and not vocabulary and not slot.hint:
        return "constant"
    if vocabulary:
        return "tokens"
    is_whole = whole or data is None or not (data.real.astype(float) % 1).any()
    one_for_a_row = set(groups) <= {BATCH} and np.prod(fixed) == 1 and slot.kind != "b" and is_whole
    if one_for_a_row and (slot.hint == "lengths" or (whole and _tells_lengths(slot, one, shapes, example))):
        return "lengths"
    is_binary = slot.kind == "b" or (data is not None and np.isin(data, (0, 1)).all())
    if is_binary and len(set(groups)) < len(groups) and data is not None:
        return "constant"  # such as a causal mask
    if set(groups) - {BATCH} and slot.hint == "mask" and (is_binary or data is None):
        return "mask"
    if is_binary and set(groups) - {BATCH} and len(example.own) > 1 and _looks_like_padding(slot, one):
        return "mask"
    if is_binary and (slot.kind == "b" or (data is not None and data.min() != data.max() and not _is_one_hot(data))):
        return "flags"
    return "tokens" if whole else "values"


def _along(one: ModelInput) -> str:
    return (
        STEPS if STEPS in one.shape else next((str(n) for n in one.shape if isinstance(n, str) and n != BATCH), STEPS)
    )


def _looks_like_padding(slot: Slot, one: ModelInput) -> bool:
    """Each row is a run of one value and then one of the other, and some row is full."""
    if slot.data is None:
        return STEPS in one.shape
    steps = np.moveaxis(slot.data.astype(bool), one.shape.index(_along(one)), 0)
    real = steps if steps[0].all() else ~steps
    is_varied = slot.kind == "b" or not real.all()
    return bool(is_varied and real[0].all() and real[-1].any() and not (real[1:] & ~real[:-1]).any())


def _mask(slot: Slot, one: ModelInput) -> ModelInput:
    along = _along(one)
    if along not in one.shape:
        raise UsageError(f"{slot.name} has no axis of steps, so it is no mask. Give it another role with --bind.")
    if slot.data is None:
        return replace(one, along=along, true_at_padding="pad" in slot.name.lower())
    return replace(one, along=along, true_at_padding=not slot.data.take(0, one.shape.index(along)).any())


def _padded_group(one: ModelInput, shapes: dict[str, Shape], example: Example) -> tuple[str, bool]:
    """For lengths: the group of axes whose ends matter least once they are short, and whether those matter at all."""
    if one.name not in example.values:
        return STEPS, False
    sizes, moved = sizes_of(shapes, example.values), {}
    for group, size in sorted(sizes.items(), key=lambda pair: pair[0] != STEPS):
        if group == BATCH or size < 2 or example.values[one.name].max() > size:
            continue
        before = example.values | {one.name: np.full_like(example.values[one.name], size // 2)}
        after = dict(before)
        for name, array in before.items():
            if group in shapes[name] and array.dtype.kind != "b":
                beyond = np.indices(array.shape, sparse=True)[shapes[name].index(group)] >= size // 2
                before[name] = varied(array, 1)
                after[name] = np.where(beyond, varied(array, 2), before[name])
        if outputs := example.probe.outputs(before):
            moved[group] = sum(float(where.mean()) for where in moved_values(outputs, example.probe.outputs(after)))
    best = min(moved, key=moved.__getitem__, default=STEPS)
    return best, moved.get(best) == 0


def _tells_lengths(slot: Slot, one: ModelInput, shapes: dict[str, Shape], example: Example) -> bool:
    """Whether a whole number for each row is that row's length, whatever it is called.

    A right model ignores what lies past it. A faulty one may not, so its values and its effect are evidence too.
    """
    group, ignores_the_rest = _padded_group(one, shapes, example)
    size = sizes_of(shapes, example.values).get(group, 0)
    if ignores_the_rest or one.name not in example.values or size < 2:
        return ignores_the_rest
    if slot.data is not None and not 1 <= slot.data.min() <= slot.data.max() <= size:
        return False

    def outputs_with(length: int) -> Outputs:
        return example.probe.outputs(example.values | {one.name: np.full_like(example.values[one.name], length)})

    full = outputs_with(size)
    if not moved_values(full, outputs_with(size // 2)):
        return False
    return _has_zeros_beyond(one, group, shapes, example) or not moved_values(full, outputs_with(size + 1))


def _has_zeros_beyond(lengths: ModelInput, group: str, shapes: dict[str, Shape], example: Example) -> bool:
    """Whether the example has an input that is padded with zeros, just as those lengths say."""
    for name, array in example.values.items():
        if {group, BATCH} <= set(shapes[name]):
            by_row = np.moveaxis(array, (shapes[name].index(group), shapes[name].index(BATCH)), (0, 1))
            beyond = np.arange(len(by_row))[:, None] >= np.resize(example.values[lengths.name], by_row.shape[1])
            if beyond.any() and array.any() and not by_row[beyond].any():
                return True
    return False


def _accepts(slot: Slot, example: Example, number: int) -> bool:
    """JAX answers an id past its table with NaN."""
    if slot.name not in example.values:
        return False
    outputs = example.probe.outputs(example.values | {slot.name: np.full(example.values[slot.name].shape, number)})
    return bool(outputs) and all(np.isfinite(outputs.get(name, 0)).all() for name in _finite(example))


def _finite(example: Example) -> list[str]:
    return [name for name, array in example.outputs.items() if np.isfinite(array).all()]


def _vocabulary(slot: Slot, example: Example, tables: Sequence[int]) -> int:
    """The rows of the table that it indexes: the last id runs, and the next does not."""
    array = example.values.get(slot.name)
    if slot.hint or slot.kind == "b" or array is None or not array.ndim or not tables:
        return 0
    if example.probe.side.on_gpu:  # there, an id past a table ends the process
        return min(tables) if array.ndim > 1 else 0
    for rows in sorted(set(tables)):
        if rows > array.max() and _accepts(slot, example, rows - 1) and not _accepts(slot, example, rows):
            return rows
    # Code may clamp its ids.
    return min((rows for rows in tables if rows > array.max()), default=0) if array.ndim > 1 else 0


def _ids(slot: Slot, vocabulary: int, example: Example) -> Domain:
    """Id 0 is so often the padding that it is not drawn."""
    if vocabulary:
        if slot.data is not None and slot.data.max() >= vocabulary:
            raise UsageError(
                f"The data for {slot.name} holds the id {int(slot.data.max())}, and the model's table has "
                f"{vocabulary} rows. Check it."
            )
        return Domain(min(1, vocabulary - 1), vocabulary - 1)
    if slot.data is not None:
        low, high = int(slot.data.min()), int(slot.data.max())
        return Domain(low or min(1, high), high, zeros=low <= 0)
    dtype = np.dtype(next((spec.dtype for spec in slot.present if spec.dtype), "int64"))
    if dtype.kind in "iu" and dtype.itemsize == 1 and _accepts(slot, example, np.iinfo(dtype).max):
        return Domain(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return Domain(1, next((high for high in (9, 3) if _accepts(slot, example, high)), 1))


def _is_one_hot(data: Array) -> bool:
    return data.ndim > 1 and data.shape[-1] > 1 and bool(np.isin(data, (0, 1)).all() and (data.sum(axis=-1) <= 1).all())


def domain_of(data: Array, one: ModelInput) -> Domain:
    """The range and the sign of each feature. Data of a single value is a placeholder, and teaches nothing."""
    if data.dtype.kind == "c":
        size = float(np.abs(data[np.isfinite(data)]).max(initial=0)) or 1.5
        return Domain(-size, size, complex=True)
    front = one.axes.to_front(data)
    front = front[:, :: 1 + front.size // _MOST_VALUES]
    rows = np.asarray(front, np.float64).reshape(-1, *front.shape[2:])
    finite = rows[np.isfinite(rows)]
    if not finite.size or finite.min() == finite.max():
        return Domain()
    low, high = finite.min(), finite.max()
    filled = rows[np.isfinite(rows).all(axis=tuple(range(1, rows.ndim))) & rows.any(axis=tuple(range(1, rows.ndim)))]
    has_ranges = len(filled) >= _ROWS_FOR_RANGES and not any(isinstance(n, str) for n in one.axes.rest(one.shape))
    has_features = data.ndim > 1 and one.shape[-1] not in (STEPS, BATCH) and data.shape[-1] > 1
    unit_length = has_features and bool(filled.size) and np.allclose(np.linalg.norm(filled, axis=-1), 1, 0, 0.02)
    return Domain(
        filled.min(axis=0) if has_ranges else low,
        filled.max(axis=0) if has_ranges else high,
        sign=int(low >= 0) - int(high <= 0),
        at_most_one=bool(low >= 0 and high <= 1),
        zeros=len(filled) < len(rows) if unit_length and low < 0 else bool(low <= 0 <= high),
        whole=not (finite % 1).any(),
        unit_length=unit_length,
        one_hot=has_features and _is_one_hot(rows),
    )
