"""The shapes that are tried for an example: the data's, a signature's, or those that the code's layers suggest."""

import itertools
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from ...cases.models.inputs import BATCH, STEPS
from ...implementations.names import axis_hint
from ...implementations.programs.program import Description
from .slots import Slot

Shape: TypeAlias = tuple[int | str, ...]
Sizes: TypeAlias = list[tuple[int, ...]]  # a shape for each slot
LIKELY = tuple((steps, batch) for steps in (5, 16, 64, 512, 4096) for batch in (3, 1))
# Those that a trace may have baked in.
BAKED = tuple((steps, batch) for batch in (3, 1, 2, 4, 5, 6, 8, 10, 16, 32, 64) for steps in range(1, 129))
_MOST_GUESSES = 150
_FEW_ROWS = 64
_MOST_ALIKE = 128  # no model needs more rows than this, and as many steps


def declared_shape(slot: Slot) -> Shape | None:
    """A's, with the sizes that B fixes where A leaves them free; or else B's."""
    shapes = [spec.shape for spec in slot.present if spec.shape is not None]
    if len(shapes) < 2 or len(shapes[0]) != len(shapes[1]):
        return next(iter(shapes), None)
    if any(a != b and isinstance(a, int) and isinstance(b, int) for a, b in zip(*shapes)):
        return shapes[0]
    return tuple(b if isinstance(a, str) and (isinstance(b, int) or not a) else a for a, b in zip(*shapes))


def cuts(slots: Sequence[Slot]) -> Iterator[Sizes]:
    """How much of the data to take for the first call. A few rows teach as much as all."""
    whole = [slot.data.shape for slot in slots if slot.data is not None]
    first = next(slot for slot in slots if slot.data is not None)
    largest = max(whole, key=len)
    declared = first.specs[0].shape if first.specs[0] else None
    fitted = whole
    for axis, size in enumerate(declared[:2] if declared and len(declared) == len(whole[0]) else ()):
        if isinstance(size, int) and size < whole[0][axis] and (axis == 0 or len(whole[0]) > 2 or len(slots) > 1):
            fitted = _cut(fitted, whole[0][axis], size, axis)
    for axis, rows in enumerate(largest[:2] if len(largest) > 2 else largest[: len(largest) - 1]):
        if rows > _FEW_ROWS and (axis == 0 or rows > 16 * _FEW_ROWS >= _FEW_ROWS * largest[0]):
            yield _cut(fitted, rows, 4, axis)
    yield fitted


def _cut(shapes: Sizes, old: int, new: int, likely_axis: int) -> Sizes:
    cut = []
    for shape in shapes:
        axes = sorted((axis for axis, size in enumerate(shape) if size == old), key=likely_axis.__ne__)
        cut.append(tuple(new if axis in axes[:1] else size for axis, size in enumerate(shape)))
    return cut


def guesses(slots: Sequence[Slot], sides: Sequence[Description]) -> list[list[tuple[Shape, str]]]:
    """Each is a shape and a kind of number for every slot. The likeliest come first."""
    options = [list(_options(slot, sides)) for slot in slots]
    places = itertools.product(*(range(min(len(own), _MOST_GUESSES if len(slots) < 3 else 12)) for own in options))
    likeliest = sorted(itertools.islice(places, 100_000), key=sum)[:_MOST_GUESSES]
    return [[own[place] for own, place in zip(options, chosen)] for chosen in likeliest]


def _options(slot: Slot, sides: Sequence[Description]) -> Iterator[tuple[Shape, str]]:
    if slot.data is not None:
        yield slot.data.shape, slot.kind
    elif (shape := declared_shape(slot)) is not None:
        yield shape, slot.kind
        if slot.specs[0] and slot.specs[0].shape is None and len(shape) == 2 and not slot.named_as_state:
            yield (shape[0], STEPS, shape[1]), slot.kind  # the other side may take single frames
    elif slot.hint == "lengths":
        yield (BATCH,), "i"
    elif slot.hint == "mask":
        yield from (((BATCH, STEPS), "b"), ((BATCH, STEPS), "f"), ((STEPS, BATCH), "f"))
    else:
        yield from _from_layers(slot, sides)


def _from_layers(slot: Slot, sides: Sequence[Description]) -> Iterator[tuple[Shape, str]]:
    widths = list(dict.fromkeys(width for side in sides for width in side.widths))[:12]
    if slot.named_as_state:
        yield from (((rows, BATCH, width), "f") for rows in (1, 2) for width in widths)
    elif any(side.tables for side in sides):
        yield from (((BATCH, STEPS), "i"), ((STEPS, BATCH), "i"))
    for width in widths:
        yield from (((BATCH, STEPS, width), "f"), ((BATCH, width, STEPS), "f"), ((STEPS, BATCH, width), "f"))
    yield from (((BATCH, width), "f") for width in widths)
    if any(side.tables for side in sides):
        yield (BATCH,), "i"
    if widths:
        yield from (((BATCH, widths[0], height, STEPS), "f") for height in (32, 16, 64))
        yield (BATCH, STEPS), "f"


def fillings_of(shapes: Sequence[Shape], steps: int, batch: int, sides: Sequence[Description]) -> Iterator[Sizes]:
    """Sizes for the free axes: each name its own; then the batch first, the steps first, and all alike."""
    limits = {name: bounds for side in sides for name, bounds in side.limits.items()}
    names = [size for shape in shapes for size in shape[1:] if isinstance(size, str) and axis_hint(size) != BATCH]
    lengths = {name: steps + 2 * place for place, name in enumerate(dict.fromkeys(filter(None, names)))}

    def by_name(name: str, place: int, free: int) -> int:
        if axis_hint(name) == BATCH or (place == 0 and axis_hint(name) != STEPS):
            return batch
        return lengths.get(name, steps)

    rules = (
        by_name,
        lambda name, place, free: steps if place else batch,
        lambda name, place, free: steps if place == 0 and free > 1 else batch,
        lambda name, place, free: steps,
    )
    for rule in rules if steps <= _MOST_ALIKE else rules[:-1]:
        filled = []
        for shape in shapes:
            free = [axis for axis, size in enumerate(shape) if isinstance(size, str)]
            sizes = list(shape)
            for place, axis in enumerate(free):
                least, most = limits.get(str(shape[axis]), (1, 2**31))
                sizes[axis] = min(max(rule(str(shape[axis]), place, len(free)), least), most)
            filled.append(tuple(map(int, sizes)))
        yield filled
