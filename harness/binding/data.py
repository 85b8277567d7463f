"""The user's data for the binding: what its arrays are called, and a sample that is small enough to experiment on."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...cases.dtypes import Array
from ...cases.errors import UsageError
from ...cases.padding import without_nan_padding
from ...implementations.data.names import meaning_of
from ...implementations.data.parts import Data, Part
from ...implementations.data.reading import open_data
from ...implementations.data.stored import Stored
from ...implementations.data.texts import text_inputs, with_ids
from ...implementations.data.trees import Structure
from ...implementations.names import hint, key
from ...implementations.programs.program import Description
from ...implementations.programs.texts import TEXT
from .views import View, declared_for, views

_SAMPLE_VALUES, _FEWEST_ROWS = 1_000_000, 4  # so much is left whole, as a model may take only that size
_CUT_VALUES = 250_000
_PARTS_LOOKED_AT = 100


@dataclass(frozen=True)
class Sample:
    """One way to read the data, with a little of each array."""

    data: Data
    view: View
    part: Part  # that they are from
    arrays: dict[str, Array]  # by name; or by place, as `#0` and `#1.0`
    starts: tuple[int, ...] = ()  # if the parts are pieces of long recordings: the number of each one's first step
    hop: int = 1  # samples of a sound in each step


def samples(given: object, sides: Sequence[Description], layout: str | None) -> Iterator[Sample]:
    """The likeliest first. There is mostly just one."""
    for data in _namings(open_data(given), sides[0]):
        _check_inputs_are_numbers(data, sides[0])
        for view in views(data, sides):
            part = max(data.parts[:_PARTS_LOOKED_AT], key=lambda part: part.arrays[view.main].size)
            arrays = {name: view.of(part, name) for name in _in_order(data, view.main, sides[0])}
            for axis in _axes_to_cut(arrays, view, sides, layout):
                head = _head(arrays, view.main, axis)
                yield Sample(data, view, part, head)
                if arrays[view.main].remark and head[view.main].dtype.kind == "i":
                    # A table does not say whether its whole numbers are ids or quantities.
                    yield Sample(data, view, part, head | {view.main: head[view.main].astype(float)})


def _namings(data: Data, side: Description) -> Iterator[Data]:
    """Arrays that have only places may be several examples; and a batch may be (inputs, labels)."""
    names, inputs = list(data.arrays), {key(spec.name) for spec in side.inputs}
    may_take_text = not side.has_signature or any(spec.dtype == TEXT for spec in side.inputs)
    if may_take_text and (texts := text_inputs(data, inputs)):
        yield from (with_ids(data, texts, in_a_list) for in_a_list in (False, True))
        return
    if _are_examples(data, side):
        parts = tuple(Part(f"{name} in {data.name}", {"x": stored}) for name, stored in data.arrays.items())
        yield replace(data, parts=parts, structure=Structure())
        return
    if not data.in_batches or not names[-1].startswith("#") or "#1" not in {name[:2] for name in names}:
        yield data
        return
    labelled = {name: name for name in names} | {names[-1]: "labels"}
    inner = [name.removeprefix("#0.") for name in names if name.startswith("#0.")]
    if inner and (side.has_signature or len(side.inputs) > 1 or {key(name) for name in inner} <= inputs):
        opened = {f"#0.{name}": f"#{name}" if name[0].isdecimal() else name for name in inner}
        others = {name: name.replace("#1", "labels").replace("#", "item ") for name in names}
        yield _renamed(data, others | opened)
    yield data
    yield _renamed(data, labelled)


def _are_examples(data: Data, side: Description) -> bool:
    arrays = list(data.arrays.values())
    if len(data.parts) > 1 or not all(name[0] == "#" and name[1:].isdecimal() for name in data.arrays):
        return False
    is_alike = len({(stored.dtype, len(stored.shape)) for stored in arrays}) == 1
    takes_one = sum(not spec.optional for spec in side.inputs) == 1 and len(side.inputs) < len(arrays)
    # Two arrays in a file or a tuple are the inputs and their targets.
    return is_alike and takes_one and (len(arrays) > 2 or data.structure.containers.get("") is list)


def _renamed(data: Data, names: dict[str, str]) -> Data:
    parts = [Part(part.name, {names[name]: stored for name, stored in part.arrays.items()}) for part in data.parts]
    return replace(data, parts=tuple(parts))


def _check_inputs_are_numbers(data: Data, side: Description) -> None:
    inputs = {key(spec.name) for spec in side.inputs}
    for name, stored in data.arrays.items():
        if key(name) in inputs or meaning_of(name) == "x" or len(data.arrays) == 1:
            if not stored.holds_numbers:
                data.numbers(name)
            if not stored.size:
                raise UsageError(f"{name} in {data.name} has shape {stored.shape}, so it is empty. Save it again.")


def _in_order(data: Data, main: str, side: Description) -> list[str]:
    """Those that could be inputs. One that no name claims goes by its place, which some formats do not keep."""
    names = [name for name, stored in data.arrays.items() if stored.holds_numbers and stored.size]
    takes_one = sum(not spec.optional for spec in side.inputs) == 1
    is_first = takes_one or meaning_of(main) == "x"
    return sorted(names, key=lambda name: not (is_first and name == main and name[0] != "#"))


def _axes_to_cut(arrays: dict[str, Stored], view: View, sides: Sequence[Description], layout: str | None) -> list[int]:
    """The examples lie along one of the first two. Only the binding can tell which, so the likelier goes first."""
    shape = arrays[view.main].shape
    if math.prod(shape) <= _SAMPLE_VALUES or len(shape) == 1:
        return [0]
    if view.batch is not None:
        return [view.batch]
    if layout:
        return [int(layout == "time-major")]
    declared = declared_for(view.main, sides)
    fixed = declared[1].shape or () if declared else ()
    counts = [stored.shape[0] for stored in arrays.values() if len(stored.shape) == 1]
    return sorted((0, 1), key=lambda k: (fixed[k : k + 1] == (shape[k],), shape[k] not in counts, -shape[k]))


def _head(arrays: dict[str, Stored], main: str, axis: int) -> dict[str, Array]:
    """The first examples of every array; the longest first, as a model that packs its sequences insists."""
    shape = arrays[main].shape
    rows = shape[axis] if shape else 1
    size = arrays[main].size
    kept = rows if size <= _SAMPLE_VALUES else min(rows, max(_FEWEST_ROWS, _CUT_VALUES * rows // size))
    axes, head = {}, {}
    for name, stored in arrays.items():
        if fitting := [k for k, size in enumerate(stored.shape) if size == rows]:
            axes[name] = axis if axis in fitting else fitting[0]
            head[name] = stored.read(slice(kept), axes[name])
        elif meaning_of(name) in ("x", "labels") and stored.size > _SAMPLE_VALUES:
            head[name] = stored.read(slice(_FEWEST_ROWS))  # of another split
        else:
            head[name] = stored.read()
    lengths = next((array for name, array in head.items() if hint(name) == "lengths" and array.ndim == 1), None)
    head = {name: without_nan_padding(array, lengths) for name, array in head.items()}
    if lengths is None or len(lengths) != kept or shape[:2].count(rows) > 1:
        return head
    order = np.argsort(-lengths.astype(float), kind="stable")
    return head | {name: head[name].take(order, own) for name, own in axes.items()}
