"""A program maps named arrays to named arrays. Each runtime has a subclass."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from ...cases.dtypes import UNIT_ROUNDOFF, Array, rounded
from ...cases.problem import Outputs
from ..layers.tensors import Found

# The largest error of one rounding. For int8 it is a share of the tensor's largest value.
STEPS = UNIT_ROUNDOFF | {"int8": 2.0**-8, "tf32": 2.0**-11}
TapKind: TypeAlias = Literal["plain", "recurrent-input", "recurrent-output", "training"]
SHAKE = 2.0**-14
_LONGEST_SUM = 1024


class NotWhole(Exception):
    """Why a side cannot be run whole, with what would make it run. Its layers may still be compared."""


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: str = ""  # if it is known
    shape: tuple[int | str, ...] | None = None  # a free axis has a name, which may be empty
    optional: bool = False
    vocabulary: int = 0  # the rows of the table that it indexes


@dataclass(frozen=True)
class Description:
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...] = ()  # none, for code that has to run before they are known
    framework: str = ""  # the title of the one that it was written in, if that is known
    exported: bool = False  # its code lies elsewhere
    holds_state: bool = False
    streams: bool = False  # its author has it keep a state between calls, and gives it a way to reset that
    precision: str = ""  # float16, bfloat16, tf32 or int8, if weights or sums are as coarse as that
    calibrated: bool = False  # it clips values to the ranges that it met when it was quantised
    vocabulary: int = 0  # the rows of its smallest table
    bidirectional: bool = False
    masks_zeros: bool = False  # it says that all-zero steps are padding
    weight_bytes: int = 0  # 0 if its weights cannot be shaken
    has_gradients: bool = False
    only_layers: bool = False  # it holds nothing but recurrent layers
    converted: bool = False  # `convert` wrote it
    limits: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # of free axes, by name
    notes: tuple[str, ...] = ()  # phrases that follow its name


@dataclass(frozen=True)
class Tap:
    """A tensor inside a model."""

    name: str  # of the layer or node; empty for one that only helps to find counterparts
    values: Array
    kind: TapKind = "plain"


@dataclass(frozen=True)
class Shake:
    """Noise for weights and inputs: a magnified rounding, or the rounding of a narrow type at its true size."""

    seed: int
    precision: str = ""
    inputs_only: bool = False

    @property
    def size(self) -> float:
        return STEPS[self.precision] if self.precision else SHAKE

    def __call__(self, array: Array, stream: np.random.Generator) -> Array:
        """Whole numbers stay: they are shapes, exponents and masks, and are stored exactly."""
        if array.dtype.kind != "f" or array.size < 2 or np.array_equal(array, np.rint(array)):
            return array
        noise = stream.standard_normal(array.shape, np.float32) * np.float32(self.size)
        if self.precision == "int8" and array.ndim > 1:
            # Rounding is uniform over a step that the largest value sets, and zero stays zero.
            return np.asarray(array + noise * np.abs(array).max() * (array != 0) / 3**0.5, array.dtype)
        if not self.precision and array.ndim > 1:
            # A product with this matrix also rounds each partial sum, and kernels add up to some hundred in a row.
            noise *= (1 + min(array.size**0.5, _LONGEST_SUM) / 16) ** 0.5
        return np.asarray(array + array * noise, array.dtype)


class Program:
    """`describe` and `run` are needed. The other verbs make the verdict sharper, or the report fuller."""

    def describe(self) -> Description:
        raise NotImplementedError

    def run(self, inputs: Outputs) -> Outputs:
        raise NotImplementedError

    def about(self) -> dict[str, str]:
        raise NotImplementedError

    @contextlib.contextmanager
    def fresh(self) -> Iterator[None]:
        """Calls inside start from its first state, and leave the user's object as it was."""
        yield

    def weights(self) -> Outputs:
        """Its stored floating-point tensors, by its own names."""
        return {}

    def with_weights(self, weights: Outputs) -> "Program":
        """The same program with other values for some of its `weights`."""
        raise NotImplementedError

    def twin(self, shake: Shake, stream: np.random.Generator) -> "Program":
        """The same program with shaken weights."""
        return self

    def tap(self, inputs: Outputs) -> tuple[Outputs, list[Tap]]:
        """`run`, with its inner tensors in the order of computing."""
        return self.run(inputs), []

    def gradients(self, inputs: Outputs, wanted: list[str], cotangents: Outputs) -> Outputs:
        """Of the `wanted` inputs, by name."""
        return {}

    def find_layers(self) -> Found | None:
        """Its recurrent layers, where they cannot be read from its file."""
        return None


def narrowest(weights: list[Array]) -> str:
    """The half type that holds one of the matrices exactly, whatever type that is stored in, or nothing."""
    matrices = [a for a in weights if a.ndim > 1 and a.size >= 32]
    samples = [np.asarray(a.flat[:256], np.float64) for a in matrices]
    # Constants such as 0, 1 and 0.5 fit every type.
    samples = [sample for sample in samples if len(np.unique(sample)) > 16 and (sample % 1).any()]
    with np.errstate(over="ignore"):
        for dtype in ("bfloat16", "float16"):
            if any(_fits(sample, dtype) for sample in samples):
                return dtype
    return ""


def _fits(sample: Array, dtype: str) -> bool:
    if dtype == "bfloat16":  # told from the bits, since importing its type takes half a second
        return not (sample.astype(np.float32).view(np.uint32) & 0xFFFF).any()
    return np.array_equal(rounded(sample, dtype), sample)
