"""What is known of each input of a whole model: its role, its axes and its domain."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias, TypeVar, get_args

import numpy as np

from ..dtypes import Array

Role: TypeAlias = Literal["values", "tokens", "flags", "lengths", "mask", "state", "constant"]
ROLES: tuple[Role, ...] = get_args(Role)
# Axes that must change together form a group. These two have a role; any other has a name that is not theirs.
STEPS, BATCH = "steps", "batch"
Size = TypeVar("Size", bound=int | str)


@dataclass(frozen=True)
class Axes:
    """Where an array has its steps and its sequences, if it has them."""

    time: int | None = None
    batch: int | None = None

    def to_front(self, array: Array) -> Array:
        """As [T, B, …], with an axis of 1 for one that it lacks."""
        array = np.moveaxis(array, self._present, range(len(self._present)))
        if self.time is None:
            array = array[None]
        if self.batch is None:
            array = array[:, None]
        return array

    def from_front(self, array: Array) -> Array:
        """The inverse of `to_front`."""
        if self.batch is None:
            array = array[:, 0, ...]
        if self.time is None:
            array = array[0, ...]
        return np.moveaxis(array, range(len(self._present)), self._present)

    def rest(self, shape: tuple[Size, ...]) -> tuple[Size, ...]:
        return tuple(size for axis, size in enumerate(shape) if axis not in self._present)

    def fits(self, array: Array) -> bool:
        return all(axis < array.ndim for axis in self._present)

    @property
    def _present(self) -> list[int]:
        return [axis for axis in (self.time, self.batch) if axis is not None]


@dataclass(frozen=True)
class Domain:
    """The values that an input takes."""

    low: Array | float = -1.5  # the usual range, for each feature
    high: Array | float = 1.5
    sign: int = 0  # 1 if they are never negative, and -1 if never positive
    at_most_one: bool = False
    zeros: bool = True  # whether exact zeros may be among them
    whole: bool = False
    unit_length: bool = False  # along the last axis
    one_hot: bool = False
    complex: bool = False
    bounds: tuple[float, float] | None = None  # a quantised input holds no values outside these

    def kept_inside(self, values: Array) -> Array:
        if self.sign:
            values = self.sign * np.abs(values)
        if self.at_most_one:
            values = np.minimum(values, np.max(self.high))
        if self.bounds:
            values = np.clip(values, *self.bounds)
        if self.whole:
            values = np.rint(values)
        if self.one_hot:
            values = np.eye(values.shape[-1])[values.argmax(axis=-1)]
        if self.unit_length:
            values = values / np.maximum(np.linalg.norm(values, axis=-1, keepdims=True), 1e-30)
        return values


@dataclass(frozen=True)
class ModelInput:
    name: str
    role: Role
    shape: tuple[int | str, ...]  # with the name of its group for each axis that has one
    domain: Domain = Domain()
    along: str = STEPS  # of lengths or a mask: the group whose padding it tells of
    true_at_padding: bool = False  # of a mask
    is_id: bool = False  # of tokens: they index a table, whose last row is the domain's `high`
    is_text: bool = False  # of tokens: they stand for the words or characters of a text
    starts_at_zero: bool = True  # of a state; if not, it is drawn like other values

    @property
    def axes(self) -> Axes:
        places = {group: self.shape.index(group) for group in self.shape}
        return Axes(places.get(STEPS), places.get(BATCH))

    @property
    def is_drawn(self) -> bool:
        """Whether it holds real numbers that may be anything in their domain."""
        return self.role == "values" or (self.role == "state" and not self.starts_at_zero)

    def sized(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(sizes[size] if isinstance(size, str) else size for size in self.shape)

    def taken(self, array: Array, group: str, places: Array) -> Array:
        """Those places of each of its axes in the group."""
        for axis, name in enumerate(self.shape):
            if name == group:
                array = np.take(array, places, axis)
        return array

    def spread(self, array: Array, groups: tuple[str, ...], shape: tuple[int, ...]) -> Array:
        """An array with an axis for each of `groups`, repeated over the input's other axes."""
        for axis in reversed(range(len(groups))):
            if groups[axis] not in self.shape:
                array = np.take(array, 0, axis)
        places = [self.shape.index(group) for group in groups if group in self.shape]
        array = np.reshape(array, np.shape(array) + (1,) * (len(shape) - len(places)))
        return np.broadcast_to(np.moveaxis(array, range(len(places)), places), shape)
