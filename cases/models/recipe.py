"""How to make a model's inputs: from the user's data, or drawn inside what is known of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from ..case import GIVEN, Case
from ..dtypes import Array
from .drawing import Drawing
from .inputs import BATCH, STEPS, ModelInput, Role
from .problem import ModelProblem


@dataclass(frozen=True)
class Run:
    """Examples of the user's data that have the same shapes, so that they can share a batch."""

    start: int  # the number of the first
    count: int
    steps: int
    name: str  # of the file that holds the first


class Rows(Protocol):
    """All of the user's data, which stays on disk."""

    runs: list[Run]
    seconds_in_a_step: float  # 0 unless it is a sound

    def origin_of(self, row: int) -> tuple[int, int]: ...
    def take(self, start: int, count: int) -> dict[str, Array]: ...


@dataclass(frozen=True)
class Recipe:
    inputs: tuple[ModelInput, ...]  # the main one first
    data: dict[str, Array]  # a sample of the user's own
    # For each group of axes beside the steps and the batch: the sizes that it may have, the example's first.
    other_sizes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    free_groups: tuple[str, ...] = ()  # those of the groups that may also be long
    frame: int = 1  # elements of the time axis in one step of a case
    sorted_lengths: bool = False  # longest first
    padding_value: float = 0.0
    rows: Rows | None = None
    context: int = 0  # samples that each frame of the main input shares with the one before

    def has(self, *roles: Role) -> bool:
        return any(one.role in roles and one.along == STEPS for one in self.inputs)

    def data_size(self, group: str) -> int:
        """1 if the data has no such axis, and 0 if there is no data."""
        for one in self.inputs:
            if one.name in self.data and group in one.shape:
                return int(self.data[one.name].shape[one.shape.index(group)])
        return min(len(self.data), 1)

    def sizes(self, case: Case) -> dict[str, int]:
        sizes = {STEPS: case.steps * self.frame, BATCH: case.batch}
        stream = np.random.RandomState(case.seed) if case.resized else None
        for group, options in self.other_sizes.items():
            sizes[group] = options[int(stream.random_sample() * len(options))] if stream else options[0]
        if 0 < case.along <= len(self.other_sizes):
            sizes[list(self.other_sizes)[case.along - 1]] = case.extent
        return sizes

    def values_in(self, case: Case) -> int:
        sizes = self.sizes(case)
        return sum(int(np.prod(one.sized(sizes))) for one in self.inputs if STEPS in one.shape or BATCH in one.shape)

    def build(self, case: Case) -> ModelProblem:
        if case.regime == GIVEN:
            return self.given(case)[0]
        sizes, drawing = self.sizes(case), Drawing(case, self.frame, self.padding_value)
        values = {}
        for one in self.inputs:
            if one.role == "constant" and one.name in self.data:
                values[one.name] = self._rows(one, np.arange(case.batch))
            else:
                values[one.name] = drawing.array(one, one.sized(sizes))
        problem = ModelProblem(self.inputs, values, drawing.lengths, sizes[STEPS]).with_lengths(drawing.lengths)
        for group in self.other_sizes:
            lengths = drawing.stream.randint(1, sizes[group] + 1, case.batch)
            lengths[0] = sizes[group]
            problem = problem.with_lengths(np.sort(lengths)[::-1], along=group)
        if case.padded == "left" and case.ragged:
            return replace(problem.moved_in_time(problem.steps_to_the_end()), padded="left")
        return problem

    def _rows(self, one: ModelInput, rows: Array) -> Array:
        return one.taken(self.data[one.name], BATCH, rows % self.data_size(BATCH))

    def given(self, case: Case) -> tuple[ModelProblem, Array]:
        """A batch of the user's data; and for each of its rows, the place that it had in the data's order."""
        if self.rows is None:
            problem = self._given(case)
        else:
            taken = self.rows.take(case.seed, case.batch)
            data = {name: taken.get(name, array) for name, array in self.data.items()}
            problem = replace(self, data=data)._given(replace(case, seed=0))
        if not self.sorted_lengths:
            return problem, np.arange(case.batch)
        order = np.argsort(-problem.lengths, kind="stable")
        return problem.part(rows=order), order

    def _given(self, case: Case) -> ModelProblem:
        """From the row that the seed gives. An input that the data lacks is drawn."""
        drawn = replace(case, regime="typical", lengths=None, resized=False)
        absent = tuple(one for one in self.inputs if one.name not in self.data)
        values = replace(self, inputs=absent).build(drawn).values
        steps = case.steps * self.frame
        lengths = np.full(case.batch, steps)
        for one in self.inputs:
            if one.name not in self.data:
                continue
            array = self._rows(one, case.seed + np.arange(case.batch))
            if steps != self.data_size(STEPS):
                array = one.taken(array, STEPS, np.arange(steps) % self.data_size(STEPS))
            if one.role == "lengths" and one.along == STEPS:
                array = np.minimum(array, steps)
                lengths = np.resize(array, case.batch).astype(np.int64)
            elif one.role == "mask" and one.along == STEPS:
                real = one.axes.to_front(array).astype(bool) != one.true_at_padding
                lengths = np.resize(real.reshape(*real.shape[:2], -1)[..., 0].sum(axis=0), case.batch)
            values[one.name] = array
        told = ModelProblem(self.inputs, values, lengths, steps).with_lengths(lengths)
        return replace(told, values=told.values | {name: values[name] for name in self.data})
