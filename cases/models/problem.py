"""One use of a whole model."""

from dataclasses import dataclass, replace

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
            return ModelProblem(self.inputs, values, lengths, self.steps)
        for one in self.inputs:
            values[one.name] = one.taken(values[one.name], STEPS, steps)
        lengths = (steps[:, None] < lengths).sum(axis=0)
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
