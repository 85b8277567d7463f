"""The ways to run a file: one sequence has no batch axis, and a table or a sound has its own order of axes."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...cases.errors import UsageError
from ...implementations.data.names import meaning_of
from ...implementations.data.parts import Data, Part
from ...implementations.data.stored import Stored
from ...implementations.names import hint, key, named_as_state
from ...implementations.programs.program import Description, TensorSpec

_MOST_VIEWS = 6


@dataclass(frozen=True)
class View:
    main: str  # the array that holds the sequences
    added: tuple[int, ...] = ()  # its new axes of size 1
    batch: int | None = None  # the one of those that is the batch: each part is then one example
    transposed: bool = False

    def of(self, part: Part, name: str) -> Stored:
        stored, main = part.arrays[name], part.arrays[self.main]
        is_input = not meaning_of(name) and not hint(name)
        if name == self.main or (is_input and len(stored.shape) == len(main.shape)):
            return stored.reshaped(self.added, self.transposed)
        if self.batch is None or (is_input and not stored.shape):
            return stored
        if stored.shape == (1,):
            return stored
        has_steps = stored.shape[:1] == main.shape[:1] and not self.transposed
        return stored.reshaped((self.batch if has_steps else 0,))


def main_array(data: Data) -> str:
    names = [name for name, stored in data.arrays.items() if stored.holds_numbers]
    if not names:
        data.numbers(next(iter(data.arrays)))

    def merit(name: str) -> tuple[object, ...]:
        stored = data.arrays[name]
        is_other = meaning_of(name) not in ("", "x") or bool(hint(name)) or named_as_state(name)
        return not is_other, meaning_of(name) == "x" or name == "#0", len(stored.shape), stored.size

    return max(names, key=merit)


def declared_for(name: str, sides: Sequence[Description]) -> tuple[int, TensorSpec] | None:
    """The first side that declares the shape of the input for this array, and that input."""
    for k, side in enumerate(sides):
        specs = [spec for spec in side.inputs if spec.shape is not None]
        named = [spec for spec in specs if key(spec.name) == key(name)]
        plain = [spec for spec in specs if not hint(spec.name) and not named_as_state(spec.name)]
        if named or plain:
            return k, (named or plain)[0]
    return None


def views(data: Data, sides: Sequence[Description]) -> list[View]:
    """The likeliest first."""
    main = main_array(data)
    stored, plain = data.arrays[main], View(main)
    declared = declared_for(main, sides)
    if not stored.shape or stored.is_text:
        return [plain]
    if declared is None:
        return _for_code(data, main)
    shape = declared[1].shape or ()
    fitting = [view for view in _of_rank(main, stored, len(shape)) if _fits(view.of(data.parts[0], main).shape, shape)]
    if stored.one_sequence and len(stored.shape) > 1:
        # Or else its samples could pass for examples, and its channels for steps.
        fitting = [view for view in fitting if _takes_the_channels(view, stored.shape[1], shape)]
        if not fitting:
            raise misfit(data, main, f"the model takes {declared[1].name} as {shown(declared[1])}")
    fitting.sort(key=lambda view: -_matches(view.of(data.parts[0], main).shape, shape))
    if len(stored.shape) == len(shape) and not stored.remark:
        return list(dict.fromkeys([plain, *fitting]))
    return list(dict.fromkeys([*fitting[:_MOST_VIEWS], plain]))


def _for_code(data: Data, main: str) -> list[View]:
    """Only calls can tell. A table, a sound and the files of a folder are mostly one sequence each."""
    stored, plain = data.arrays[main], View(main)
    rank = len(stored.shape)
    added = list(_of_rank(main, stored, rank + 1))
    if rank == 1:
        added += _of_rank(main, stored, 3)
    if stored.one_sequence:
        return [*(view for view in added if view.batch is not None), *[plain] * (rank == 1)]
    has_label_for_each_row = any(meaning_of(name) == "labels" for name in data.arrays)
    if rank < 3 and not data.in_batches and (len(data.parts) > 1 or (stored.remark and not has_label_for_each_row)):
        return [*added, plain]
    if rank < 3 and not data.in_batches:
        return [plain, *added]
    return [plain, *added[:2]] if len(data.parts) > 1 else [plain]


def _of_rank(main: str, stored: Stored, rank: int) -> Iterator[View]:
    more = rank - len(stored.shape)
    orders = (False, True) if stored.remark and len(stored.shape) == 2 else (False,)
    for transposed in orders if 0 <= more <= 2 else ():
        for added in itertools.combinations(range(rank), more):
            if added[:1] in ((0,), (1,)):
                yield View(main, added, added[0], transposed)
            if 0 not in added:
                yield View(main, added, None, transposed)


def _fits(shape: tuple[int, ...], declared: tuple[int | str, ...]) -> bool:
    """The first two axes may be a fixed batch or a fixed frame, and the data hold several of those."""
    return all(isinstance(wanted, str) or size == wanted for size, wanted in zip(shape[2:], declared[2:]))


def _matches(shape: tuple[int, ...], declared: tuple[int | str, ...]) -> int:
    return sum(size == wanted for size, wanted in zip(shape, declared))


def _takes_the_channels(view: View, channels: int, declared: tuple[int | str, ...]) -> bool:
    own = [size for axis, size in enumerate(declared) if axis not in view.added]
    wanted = own[0] if view.transposed else own[1]
    return wanted == channels or (view.batch is not None and all(isinstance(size, str) for size in own))


def shown(spec: TensorSpec) -> str:
    return f"[{', '.join(str(size or '?') for size in spec.shape or ())}]"


def misfit(data: Data, name: str, wanted: str) -> UsageError:
    stored = data.arrays[name]
    what = f" ({stored.remark})" if stored.remark else ""
    step = "Reshape it, or name its arrays."
    if stored.one_sequence and len(stored.shape) > 1:
        step = "Mix it down to mono, or keep one channel."
    elif stored.remark and not stored.one_sequence:
        step = "Keep only the model's features as columns, with a row for each step."
    return UsageError(f"{name} in {data.parts[0].name} has shape {stored.shape}{what}, and {wanted}. {step}")
