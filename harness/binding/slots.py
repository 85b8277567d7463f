"""Pairing the inputs of the sides with each other, and with the user's data: by name, then by type and order."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...cases.dtypes import Array
from ...cases.errors import UsageError
from ...cases.padding import without_nan_padding
from ...implementations.loading.arrays import LABELS, numbered, read_arrays
from ...implementations.programs.program import Description, TensorSpec
from ...implementations.programs.python import as_array, flattened

_STATE = re.compile(r"(^|[^a-z])([hc]x?|states?|hidden|cell|memory|cache|carry)(in|out|n)?([^a-z]|$)")
_HINTS = {"lengths": re.compile(r"(^|[^a-z]|seq)len(gth)?s?([^a-z]|$)"), "mask": re.compile("mask|padding")}
_USUAL_SHAPES = {"lengths": ("batch",), "mask": ("batch", "steps")}


def key(name: str) -> str:
    """A name without what exporters add to it."""
    return re.sub(r"^serving_default_|:\d+$", "", name).lower()


def named_as_state(name: str) -> bool:
    return bool(_STATE.search(key(name)))


def hint(name: str) -> str:
    return next((role for role, pattern in _HINTS.items() if pattern.search(key(name))), "")


@dataclass(frozen=True)
class Slot:
    """One input, as each side has it, if it does."""

    specs: tuple[TensorSpec | None, ...]
    data: Array | None = None
    source: str = ""  # the name of that array

    @property
    def present(self) -> list[TensorSpec]:
        return [spec for spec in self.specs if spec]

    @property
    def name(self) -> str:
        first = self.present[0].name
        return first if self.specs[0] else f"{first} of B"

    @property
    def hint(self) -> str:
        return next(filter(None, (hint(spec.name) for spec in self.present)), "")

    @property
    def named_as_state(self) -> bool:
        return any(named_as_state(spec.name) for spec in self.present)

    @property
    def shape(self) -> tuple[int | str, ...] | None:
        """The data's, or else the fullest that a side declares, or else the usual one for its name."""
        if self.data is not None:
            return self.data.shape
        declared = [spec.shape for spec in self.present if spec.shape is not None]
        return max(declared, key=len, default=_USUAL_SHAPES.get(self.hint))

    @property
    def kind(self) -> str:
        """f, i or b."""
        dtypes = [spec.dtype for spec in self.present if spec.dtype]
        dtypes += [] if self.data is None or dtypes else [self.data.dtype.name]
        return min(map(_kind, dtypes), key="ibf".index, default="f")


def _kind(dtype: str) -> str:
    return "f" if "float" in dtype else "b" if dtype == "bool" else "i"


def _may_be_state(spec: TensorSpec, side: Description) -> bool:
    def fits(output: TensorSpec) -> bool:
        if spec.shape is None or output.shape is None or len(spec.shape) != len(output.shape):
            return False
        return all(a == b or isinstance(a, str) or isinstance(b, str) for a, b in zip(spec.shape, output.shape))

    is_float = _kind(spec.dtype or "float") == "f"
    return is_float and (named_as_state(spec.name) or (spec is not side.inputs[0] and any(map(fits, side.outputs))))


def _alike(a: TensorSpec, b: TensorSpec) -> bool:
    kinds = {"i" if spec.vocabulary else _kind(spec.dtype) for spec in (a, b) if spec.dtype}
    ranks = a.shape is None or b.shape is None or len(a.shape) == len(b.shape)
    return len(kinds) < 2 and ranks and hint(a.name) == hint(b.name)


def pair_inputs(sides: Sequence[Description], bound: list[tuple[str, str]]) -> list[Slot]:
    if len(sides) == 1:
        return [Slot((spec,)) for spec in sides[0].inputs]
    left = [list(side.inputs) for side in sides]
    slots: list[Slot] = []

    def is_state(spec: TensorSpec, k: int) -> bool:
        return len(sides[k].inputs) > 1 and _may_be_state(spec, sides[k])

    def both_data(a: TensorSpec, b: TensorSpec) -> bool:
        return not is_state(a, 0) and not is_state(b, 1)

    def needed(a: TensorSpec, b: TensorSpec) -> bool:
        return not a.optional and not b.optional

    def wanted(spec: TensorSpec, k: int) -> bool:
        """Against single frames, code with an optional state is given the whole sequence instead."""
        shape = sides[1 - k].inputs[0].shape or ()
        return not spec.optional or (named_as_state(spec.name) and any(isinstance(size, str) for size in shape[1:]))

    def take(rule: Callable[[TensorSpec, TensorSpec], bool]) -> None:
        for a in list(left[0]):
            if b := next((b for b in left[1] if rule(a, b)), None):
                slots.append(Slot((a, b)))
                left[0].remove(a)
                left[1].remove(b)

    take(lambda a, b: (a.name, b.name) in bound)
    take(lambda a, b: key(a.name) == key(b.name))
    take(lambda a, b: both_data(a, b) and _alike(a, b) and (needed(a, b) or bool(hint(a.name))))
    take(lambda a, b: both_data(a, b) and needed(a, b) and {hint(a.name), hint(b.name)} != {"lengths", "mask"})
    take(lambda a, b: a.shape is not None and a.shape == b.shape)
    for k in (0, 1):
        # Code that takes (h, c) as one argument.
        bare, declared = [s for s in left[k] if s.shape is None and wanted(s, k)], [s for s in left[1 - k] if s.shape]
        if len(bare) == 1 and len(declared) > 1:
            left[k] = [replace(bare[0], name=f"{bare[0].name}.{index}") for index in range(len(declared))]
    take(
        lambda a, b: (
            wanted(a, 0) and wanted(b, 1) and None in (a.shape, b.shape) and is_state(a, 0) + is_state(b, 1) > 0
        )
    )
    slots += [Slot((a, None)) for a in left[0]] + [Slot((None, b)) for b in left[1]]
    order = [spec.name for spec in sides[0].inputs]
    return sorted(
        slots, key=lambda slot: order.index(name) if (name := slot.name.partition(".")[0]) in order else len(order)
    )


def read_data(data: object) -> dict[str, Array]:
    """By name; or by place, as `#0` and `#1.0`."""
    if isinstance(data, str | os.PathLike):
        arrays = read_arrays(Path(data), lambda names: dict(zip(names, names)), "numpy.savez(F, x=...)")
    else:
        if isinstance(data, list) and not all(hasattr(one, "shape") for one in data):
            data = (np.asarray(data),)  # one array, written as nested lists
        found = flattened(data if isinstance(data, dict | tuple | list) else (data,))
        arrays = {name.replace("output.", "#", 1): as_array(value) for name, value in found}
    arrays = {name: numbered(array)[0] if LABELS.fullmatch(name) else array for name, array in arrays.items()}
    for name, array in arrays.items():
        if array.dtype.kind not in "fiub" or not array.size:
            raise UsageError(f"The data's {name} holds {array.dtype} of shape {array.shape}. Give an array of numbers.")
    lengths = next((array for name, array in arrays.items() if hint(name) == "lengths" and array.ndim == 1), None)
    return {by_place(name): without_nan_padding(array, lengths) for name, array in arrays.items()}


def by_place(name: str) -> str:
    """`numpy.savez` names arrays that have no name."""
    return re.sub(r"^arr_(\d+)$", r"#\1", name)


def with_data(slots: list[Slot], arrays: dict[str, Array]) -> tuple[list[Slot], list[str]]:
    """The slots with their data, without optional ones that nothing fills; and the arrays that are not inputs."""
    arrays, filled = dict(arrays), []
    for place, slot in enumerate(slots):
        names = (*(key(spec.name) for spec in slot.present), f"#{place}")
        own = [name for name in arrays if key(name) in names]
        parts = [name for name in arrays if key(name).rpartition(".")[0] in names and slot.shape is None]
        for index, name in enumerate(() if own else parts):
            specs = tuple(spec and replace(spec, name=f"{spec.name}.{index}") for spec in slot.specs)
            filled.append(Slot(specs, arrays.pop(name), name))
        if own or not parts:
            filled.append(replace(slot, data=arrays.pop(own[0]), source=own[0]) if own else slot)
    others = [name for name in arrays if not LABELS.fullmatch(name)]
    for k, slot in enumerate(filled):
        if others and slot.data is None and not all(spec.optional for spec in slot.present):
            name = others.pop(0)
            filled[k] = replace(slot, data=arrays.pop(name), source=name)
    for slot in filled:
        if slot.data is not None and not np.isfinite(slot.data).all():
            raise UsageError(
                f"The data for {slot.name} holds NaN or infinity, on which no two runtimes agree. Remove them."
            )
    needed = [slot for slot in filled if slot.data is not None or not all(spec.optional for spec in slot.present)]
    return needed, list(arrays)
