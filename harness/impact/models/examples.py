"""The user's examples, read a batch at a time."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ....cases.case import GIVEN, MODEL, Case
from ....cases.dtypes import Array
from ....cases.errors import UsageError
from ....cases.models.inputs import STEPS
from ....cases.models.problem import ModelProblem
from ....cases.padding import without_nan_padding
from ....implementations.loading.arrays import LABELS, numbered, unpack_arrays
from ...binding.binding import Binding
from ...binding.data import by_place
from ...binding.names import hint

_SAMPLE = 32


@dataclass(frozen=True)
class DataFile:
    path: Path
    files: dict[str, Path]  # an npy file for each array
    shapes: dict[str, tuple[int, ...]]
    axis: int = 0  # of the examples, in the main input
    classes: tuple[str, ...] = ()  # the text of each, if the labels were text
    padding: str = "right"

    @property
    def labels(self) -> str:
        return next(filter(LABELS.fullmatch, self.files), "")

    @property
    def main_shape(self) -> tuple[int, ...]:
        """Until the inputs are bound, the largest array is taken for the main one."""
        return max((shape for name, shape in self.shapes.items() if name != self.labels), key=np.prod, default=())

    def __len__(self) -> int:
        return self.main_shape[self.axis]

    def likely_axes(self, layout: str | None) -> list[int]:
        shape = self.main_shape
        if layout or len(shape) < 2:
            return [int(layout == "time-major" and len(shape) > 1)]
        count = self.shapes[self.labels][:1] if self.labels else ()
        return sorted((0, 1), key=lambda axis: ((shape[axis],) != count, -shape[axis]))

    def read(self, name: str, rows: Array, axis: int | None) -> Array:
        """Mapped anew each time, so that what was read does not stay in memory."""
        whole = np.load(self.files[name], mmap_mode="r")
        part = np.array(whole if axis is None else whole[(slice(None),) * axis + (rows,)])
        if axis is not None and hint(name) != "lengths" and not np.isfinite(part).all():
            part = without_nan_padding(part, self.lengths(rows))
        if not np.isfinite(part).all():
            at = np.argwhere(~np.isfinite(part))[0]
            where = "" if axis is None else f" in example {rows[at[axis]]}"
            raise UsageError(f"{name} in {self.path} holds {part[tuple(at)]}{where}. Remove or impute that.")
        return part

    def axis_of(self, name: str) -> int | None:
        fitting = [axis for axis, size in enumerate(self.shapes[name]) if size == len(self)]
        return self.axis if self.axis in fitting else next(iter(fitting), None)

    def sample(self) -> dict[str, Array]:
        rows = np.arange(min(len(self), _SAMPLE))
        return {name: self.read(name, rows, self.axis_of(name)) for name in self.files if name != self.labels}

    def lengths(self, rows: Array) -> Array | None:
        """Whether or not the models take them."""
        names = [name for name in self.files if hint(name) == "lengths" and self.shapes[name] == (len(self),)]
        return self.read(names[0], rows, 0) if names else None

    def problem(self, binding: Binding, rows: Array) -> ModelProblem:
        recipe, data = binding.trial.recipe, {}
        for one in recipe.inputs:
            if source := binding.sources.get(one.name):
                data[one.name] = self.read(source, rows, one.axes.batch)
        steps = replace(recipe, data=data).data_size(STEPS)
        for one in recipe.inputs:
            if one.role == "lengths" and not 1 <= data[one.name].min() <= data[one.name].max() <= steps:
                raise UsageError(f"{binding.sources[one.name]} in {self.path} holds a length outside 1 to {steps}.")
        return replace(recipe, data=data).build(Case(MODEL, steps // recipe.frame, len(rows), regime=GIVEN))


def open_data(path: Path, folder: Path, padding: str) -> DataFile:
    unpacked = unpack_arrays(path, folder, "numpy.savez(F, x=x, labels=labels)")
    files = {by_place(name): file for name, file in unpacked.items()}
    data = DataFile(path, files, {name: np.load(file, mmap_mode="r").shape for name, file in files.items()})
    if not data.main_shape or not np.prod(data.main_shape):
        raise UsageError(f"{path} holds no inputs. Write it with numpy.savez(F, x=x, labels=labels).")
    if data.labels and (labels := np.load(files[data.labels], mmap_mode="r")).dtype.kind in "US":
        numbers, classes = numbered(np.array(labels))
        np.save(files[data.labels], numbers)
        data = replace(data, classes=tuple(classes))
    return replace(data, padding=padding)
