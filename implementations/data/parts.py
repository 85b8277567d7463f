"""Data as a list of parts: a file is one part, and so is each file of a folder and each batch of an iterable."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from ...cases.dtypes import Array
from ...cases.errors import UsageError
from .stored import Arrays
from .trees import Structure


@dataclass(frozen=True)
class Part:
    name: str  # its file, or "batch 3"
    arrays: Arrays  # by name; or by place, as `#0` and `#1.0`
    notes: tuple[str, ...] = ()  # what was left out of its file, and what had to be assumed
    rows: tuple["Part", ...] = ()  # of a table whose rows are sequences of different lengths, a part for each


@dataclass(frozen=True)
class Data:
    name: str  # for messages
    parts: tuple[Part, ...]  # all have arrays of the same names
    arguments: tuple[str, ...] = ()  # of --data, unless it was given in Python
    notes: tuple[str, ...] = ()  # what was left out, and what had to be assumed
    structure: Structure = field(default_factory=Structure)  # of a tree that was given in Python
    in_batches: bool = False  # it came from an iterable

    def __post_init__(self) -> None:
        first = self.parts[0]
        for part in self.parts:
            if part.arrays.keys() != first.arrays.keys():
                raise UsageError(
                    f"{part.name} holds {', '.join(part.arrays)}, and {first.name} holds {', '.join(first.arrays)}. "
                    "Give the same arrays in each, or name the files one by one, as in --data x=FILE."
                )

    @property
    def arrays(self) -> Arrays:
        """Of the first part."""
        return self.parts[0].arrays

    def numbers(self, name: str, part: int = 0) -> Array:
        """One whole array, which must hold real numbers."""
        array = self.parts[part].arrays[name].read()
        if array.dtype.kind not in "biuf":
            raise UsageError(
                f"{name} in {self.parts[part].name} holds {array.dtype} values, not real numbers. "
                "Convert it before saving."
            )
        return array

    def column(self, name: str) -> Array:
        """One value or more from each part, such as labels, end to end."""
        if len(self.parts) == 1:
            return self.arrays[name].read()
        return np.concatenate([part.arrays[name].read().ravel() for part in self.parts])

    def use(self, used: Collection[str]) -> str:
        """The sentence that names the arrays that were used, and those that were not."""
        text = f"Used from {self.name}: {some(list(used))}."
        if unused := [name for name in self.arrays if name not in used]:
            text += f" Not used: {some(unused)}."
        return text


def some(names: list[str], count: int = 6) -> str:
    if len(names) <= count:
        return ", ".join(names)
    return f"{', '.join(names[:count])} and {len(names) - count:,} more"
