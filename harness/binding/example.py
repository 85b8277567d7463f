"""The first step: one call that A accepts. It is all that a verdict needs."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...cases.dtypes import Array
from ...cases.errors import UsageError
from ...cases.problem import Outputs
from ...implementations.data.names import LABELS
from ...implementations.data.trees import Structure
from ...implementations.programs.calling import Calling, Feed, Variant
from ...implementations.programs.precision import HALF_TYPES
from ...implementations.programs.program import Description, TensorSpec
from ...implementations.programs.python import unnamed
from ...implementations.programs.texts import TEXT
from ...implementations.programs.trees import Path
from ..opening.side import Side
from .arguments import Specs, fillings
from .probe import GIVE_DATA, Obstacle, Probe, Replies
from .rejections import Rejections
from .shapes import BAKED, LIKELY, Sizes, cuts, fillings_of, guesses
from .slots import Slot, pair_inputs, with_data
from .told import Told
from .views import shown

_MOST_FILLINGS = 40
_MOST_EXAMPLES = 8  # that A accepts and B does not
_MOST_VALUES = 50_000_000
_DTYPES = {"f": "float32", "c": "complex64", "i": "int64", "b": "bool"}


@dataclass(frozen=True)
class Example:
    slots: list[Slot]  # of both sides
    values: dict[str, Array]  # for those that A has
    probe: Probe  # of A
    outputs: Outputs
    unused: list[str]  # the data's other arrays

    @property
    def own(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.specs[0]]


@dataclass(frozen=True)
class Given:
    """All that the user gave beside the sides."""

    arrays: dict[str, Array]
    structure: Structure
    told: Told
    entry_points: tuple[str, ...] = ("", "")
    by_calls: bool = False  # the main array is one frame, so none of its axes holds steps
    replies: Replies = field(default_factory=dict)


def find_example(sides: Sequence[Side], given: Given) -> Example | Obstacle:
    """Of those that A accepts, the first that code on the other side accepts too, if there is one."""
    first: Example | None = None
    rejected = Rejections(sides[0].description)
    for count, example in enumerate(_accepted(sides, given, rejected)):
        first = first or example
        if len(sides) == 1 or sides[1].description.has_signature:
            return example
        if probe_of(sides, 1, example.slots, example.values, given).outputs(example.values):
            return example
        if count == _MOST_EXAMPLES or not all(slot.specs[0] for slot in example.slots):
            break
    if first:
        return first
    if rejected.first is None:
        return Obstacle(f"Nothing says what the inputs of {sides[0].label} look like. {GIVE_DATA}")
    probe, values = rejected.first
    if given.structure.spellings:
        _check_that_texts_are_taken(sides)
    if given.arrays:
        raise UsageError(f"{probe.complaint(values)} {_declared(sides)}Check the arrays in --data.")
    return Obstacle(f"{rejected.in_words()} {GIVE_DATA}")


def _check_that_texts_are_taken(sides: Sequence[Side]) -> None:
    for side in sides:
        if side.description.has_signature and all(spec.dtype != TEXT for spec in side.description.inputs):
            raise UsageError(
                f"The data holds texts, and {side.label} takes only numbers. Give the numbers that stand for the "
                "texts, or compare two functions that take text."
            )


def _declared(sides: Sequence[Side]) -> str:
    for side in sides:
        if side.description.has_signature:
            taken = (f"{spec.name} as {shown(spec)}" for spec in side.description.inputs if spec.shape is not None)
            return f"{side.label} takes {', '.join(taken)}. "
    return ""


def _accepted(sides: Sequence[Side], given: Given, rejected: Rejections) -> Iterator[Example]:
    descriptions = [side.description for side in sides]
    pairings = list(itertools.islice(_pairings(descriptions, given), _MOST_FILLINGS))
    # Every way to fill the arguments meets the likely sizes before any meets the others.
    for sizes in (LIKELY[:1], LIKELY[1:], BAKED if descriptions[0].exported else ()):
        if sizes == BAKED and pairings and any(map(_is_a_guessed_number, pairings[0][0])):
            return
        for slots, unused in pairings if sizes != BAKED else pairings[:1]:
            own = [slot for slot in slots if slot.specs[0]]
            for values, batch in _candidates(own, descriptions, sizes, given.by_calls):
                probe = probe_of(sides, 0, slots, values, given)
                reply = probe.reply(values)
                outputs = reply.outputs
                # A reshape to a baked length also runs at other lengths, and then returns another number of rows.
                if outputs and (sizes != BAKED or any(batch in array.shape for array in outputs.values())):
                    yield Example(slots, values, probe, outputs, unused)
                elif not outputs:
                    rejected.add(probe, values, reply.failure)
                if rejected.are_enough:
                    return
            if all(slot.data is not None for slot in own) and sizes != LIKELY[:1]:
                return


def _is_a_guessed_number(slot: Slot) -> bool:
    """Whether it is a single number, such as a sample rate. If that is wrong, no size helps."""
    return slot.data is None and not slot.hint and any(spec.shape == () for spec in slot.present)


def _pairings(sides: Sequence[Description], given: Given) -> Iterator[tuple[list[Slot], list[str]]]:
    arrays = given.arrays | {name: np.asarray(value) for name, value in given.told.values.items() if _is_number(value)}
    each = [list(itertools.islice(_ways_to_fill(sides, k, given), _MOST_FILLINGS)) for k in range(len(sides))]
    places = sorted(itertools.product(*(range(len(ways)) for ways in each)), key=lambda one: (len(set(one)), one))
    for chosen in places:
        filled = [replace(side, inputs=ways[place]) for side, ways, place in zip(sides, each, chosen)]
        slots, unused = with_data(pair_inputs(filled, given.told.pairs), arrays)
        if given.arrays and all(slot.data is None for slot in slots):
            raise UsageError(f"The data has no array for {slots[0].name}. Give it that name, or put it first.")
        yield slots, [name for name in unused if name in given.arrays]


def _is_number(value: object) -> bool:
    return isinstance(value, int | float)


def _ways_to_fill(sides: Sequence[Description], k: int, given: Given) -> Iterator[Specs]:
    own, other = sides[k], sides[k - 1]
    if own.has_signature:
        yield own.inputs
        return
    specs = tuple(spec for spec in own.inputs if spec.name not in (*given.told.values, *given.structure.nones))
    names = [name for name in given.arrays if not LABELS.fullmatch(name) or name in [spec.name for spec in specs]]
    ways = [fillings(specs, names, False)] if names else []
    if other.has_signature:
        from_other = fillings(specs, [spec.name for spec in other.inputs], True)
        ways.insert(len(names) >= len(other.inputs), from_other)
    several = names or [spec.name for spec in other.inputs if not spec.optional]
    if specs and specs[0].repeats and len(several) > 1:
        ways.insert(0, iter([tuple(TensorSpec(unnamed(place), known_as=name) for place, name in enumerate(several))]))
    seen = set()
    for way in itertools.chain(*ways, [specs]):
        if way not in seen:
            seen.add(way)
            yield way


def _candidates(
    slots: list[Slot], sides: Sequence[Description], sizes: Sequence[tuple[int, int]], is_one_frame: bool
) -> Iterator[tuple[dict[str, Array], int]]:
    """Values for A's inputs, with their batch size."""
    tried = set()
    for cut in cuts(slots) if any(slot.data is not None for slot in slots) else [[]]:
        data = iter(cut)
        part = [slot if slot.data is None else replace(slot, data=_head(slot.data, next(data))) for slot in slots]
        leading = [size for shape in cut[:1] for size in shape[:2]]
        # An input that the data lacks has to fit those that it has.
        wanted = list(itertools.permutations(leading)) if len(leading) == 2 else [(n, n) for n in leading] or sizes
        if is_one_frame:  # its features are no batch, though a state of so many rows may broadcast against it
            wanted = [(1, 1), *wanted]
        for (steps, batch), guess in itertools.product(wanted, guesses(part, sides)):
            for shapes in fillings_of([shape for shape, _ in guess], steps, batch, sides):
                kinds = [kind for _, kind in guess]
                if (*shapes, *kinds) not in tried and sum(map(math.prod, shapes)) <= _MOST_VALUES:
                    tried.add((*shapes, *kinds))
                    yield _values(part, shapes, kinds), batch
        if all(slot.data is not None for slot in part) and any(slot.kind == "f" for slot in part):
            yield {slot.name: _in_its_own_type(slot) for slot in part}, 0


def _head(data: Array, shape: tuple[int, ...]) -> Array:
    return np.asarray(data[tuple(map(slice, shape))])


def _in_its_own_type(slot: Slot) -> Array:
    """For code whose own numbers are float64."""
    return np.asarray(slot.data)


def _values(slots: list[Slot], shapes: Sizes, kinds: list[str]) -> dict[str, Array]:
    stream, values = np.random.RandomState(0), {}
    for slot, shape, kind in zip(slots, shapes, kinds):
        if slot.data is not None:
            narrow = slot.data.dtype.name in HALF_TYPES
            array = (
                slot.data
                if narrow or slot.data.dtype.kind not in "fc"
                else slot.data.astype(_DTYPES[slot.data.dtype.kind])
            )
        elif slot.hint == "lengths":
            longer = [size for size in shapes[0][:2] if (size,) != shape[:1]]
            array = np.full(shape, longer[0] if longer else shape[0] if shape else 1)
        elif slot.hint == "mask" or kind == "b":
            array = np.full(shape, "pad" not in slot.name.lower(), _DTYPES[kind])
        elif kind == "i" or slot.vocabulary:
            array = np.ones(shape, np.int64)
        else:
            array = stream.uniform(-1.5, 1.5, shape).astype(_DTYPES[kind])
        values[slot.name] = array
    return values


def probe_of(sides: Sequence[Side], k: int, slots: Sequence[Slot], values: Outputs, given: Given) -> Probe:
    """Side `k`, given each array as it is."""
    feeds = []
    containers: dict[Path, type] = {}
    constants: dict[Path, object] = {}
    for slot in slots:
        if spec := slot.specs[k]:
            feed = Feed(spec.name, slot.name, spec.dtype or _dtype(slot, values), spec.path or (spec.name,))
            feeds.append(feed.spelled(given.structure.spellings.get(slot.source)))
            containers |= _containers(spec, slot.source, given.structure)
    if not sides[k].description.has_signature:
        arguments = [spec.name for spec in sides[k].description.inputs]
        constants |= {(name,): value for name, value in given.told.values.items() if name in arguments}
        constants |= {_path_of(name, arguments): None for name in given.structure.nones if _path_of(name, arguments)}
    variant = Variant(entry_point=given.entry_points[k])
    return Probe(sides[k], Calling(tuple(feeds), containers, constants, variant=variant), given.replies)


def _dtype(slot: Slot, values: Outputs) -> str:
    """For code without a signature."""
    declared = [spec.dtype for spec in slot.present if spec.dtype]
    if slot.vocabulary or slot.kind == "i":
        return slot.data.dtype.name if slot.data is not None and slot.data.dtype.itemsize == 1 else "int64"
    if slot.name in values and not (declared and slot.kind == "f" and values[slot.name].dtype.kind != "f"):
        return values[slot.name].dtype.name
    return _DTYPES[slot.kind]


def _containers(spec: TensorSpec, source: str, structure: Structure) -> dict[Path, type]:
    """The types that the user's own tree has around this array."""
    parts, found = source.split("."), {}
    for depth in range(1, len(parts) if len(parts) == len(spec.path) else 0):
        if kind := structure.containers.get(".".join(parts[:depth])):
            found[spec.path[:depth]] = kind
    return found


def _path_of(name: str, arguments: list[str]) -> Path:
    """Nothing if the name is in none of the arguments."""
    head, *keys = name.split(".")
    places = {f"#{place}": argument for place, argument in enumerate(arguments)}
    argument = head if head in arguments else places.get(head)
    return (argument, *(int(one) if one.isdecimal() else one for one in keys)) if argument else ()
