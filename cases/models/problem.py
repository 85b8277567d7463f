"""One use of a whole model."""

from dataclasses import dataclass, replace

import numpy as np

from ..dtypes import Array
from ..layouts import length_mask
from .inputs import BATCH, STEPS, ModelInput


@dataclass(frozen=True)
class ModelProblem:
    """Each array has the shape in which the model takes it."""

    inputs: tuple[ModelInput, ...]
    values: dict[str, Array]
    lengths: Array  # [B], in elements of the time axis
    steps: int  # the size of the time axis
    padded: str = "right"

    @property
    def real(self) -> Array:
        """[T, B], true at the steps that are no padding."""
        return length_mask(self.lengths, self.steps, self.padded)

    def moved_in_time(self, source: Array) -> "ModelProblem":
        """With step t of row b taken from step source[t, b]."""
        rows, values = np.arange(source.shape[1]), dict(self.values)
        for one in self.inputs:
            if STEPS in one.shape and (BATCH in one.shape or len(rows) == 1):
                values[one.name] = one.axes.from_front(one.axes.to_front(values[one.name])[source, rows])
        return replace(self, values=values)

    def steps_to_the_end(self) -> Array:
        """The `source` that moves each row's real steps from its start to its end."""
        shifts = self.steps - self.lengths
        return np.asarray((np.arange(self.steps)[:, None] - shifts) % self.steps)

    def arrays(self) -> list[tuple[str, Array]]:
        return [(one.name, self.values[one.name]) for one in self.inputs if one.role != "state" or one.is_drawn]

    def part(self, steps: Array | None = None, rows: Array | None = None) -> "ModelProblem":
        """Some of its steps and rows, in the given order. Real steps stay real."""
        values, lengths = dict(self.values), self.lengths
        if rows is not None:
            lengths = lengths[rows]
            for one in self.inputs:
                values[one.name] = one.taken(values[one.name], BATCH, rows)
        if steps is None:
            return replace(self, values=values, lengths=lengths)
        for one in self.inputs:
            values[one.name] = one.taken(values[one.name], STEPS, steps)
        lengths = length_mask(lengths, self.steps, self.padded)[steps].sum(axis=0)
        return ModelProblem(self.inputs, values, lengths, len(steps)).with_lengths(lengths, masks=False)

    def with_lengths(self, lengths: Array, masks: bool = True, along: str = STEPS) -> "ModelProblem":
        """Told to every input that tells of the padding along that group of axes."""
        values = dict(self.values)
        for one in self.inputs:
            shape = values[one.name].shape
            if one.along != along:
                continue
            if one.role == "lengths":
                values[one.name] = one.spread(lengths, (BATCH,), shape)
            elif one.role == "mask" and masks:
                real = length_mask(lengths, shape[one.shape.index(along)])
                values[one.name] = one.spread(real != one.true_at_padding, (along, BATCH), shape)
        return replace(self, values=values, lengths=lengths if along == STEPS else self.lengths)
