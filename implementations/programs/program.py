"""A program maps a tree of arrays to a tree of arrays. Each runtime has a subclass."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from ...cases.dtypes import Array
from ...cases.errors import UsageError
from ...cases.problem import Outputs
from ..layers.tensors import Found
from ..weights.record import WeightedLayer
from .stand_in import StandIn
from .trees import Inputs, Path

# An "operator" is named by the line of the user's code that called it.
TapKind: TypeAlias = Literal["plain", "operator", "recurrent-input", "recurrent-output", "training"]


class Unloadable(UsageError):
    """A model cannot be loaded to run, as it was named. Its layers may still be read."""


class NotDifferentiable(Exception):
    """A program computes outside the library that would differentiate it, so it cannot have gradients at all."""


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: str = ""  # if it is known
    shape: tuple[int | str, ...] | None = None  # a free axis has a name, which may be empty
    optional: bool = False
    vocabulary: int = 0  # the rows of the table that it indexes
    by_name: bool = False  # a parameter that cannot be given by place
    repeats: bool = False  # it is all that code with `*args` says of its inputs, which may be several
    known_as: str = ""  # in the data, or on the other side
    bounds: tuple[float, float] | None = None  # the values that it can hold, if it is quantised
    quantised: tuple[float, int] | None = None  # of an output: the scale and the zero point of its integers
    path: Path = ()  # if it is a leaf of an argument that is a tree: the argument, and the keys inside it


@dataclass(frozen=True)
class Description:
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...] = ()  # none, for code that has to run before they are known
    framework: str = ""  # the title of the one that it was written in, if that is known
    exported: bool = False  # its code lies elsewhere
    ordered: bool = True  # if not, its inputs and outputs have names, and their order means nothing
    entry_points: tuple[str, ...] = ()  # where the file has such, the one that is described first
    holds_state: bool = False
    streams: bool = False  # its author has it keep a state between calls, and gives it a way to reset that
    precision: str = ""  # float16, bfloat16, tf32 or int8, if its dtypes or operators are as coarse as that
    calibrated: bool = False  # it clips values to the ranges that it met when it was quantised
    compiles: bool = False  # each new shape costs a compilation
    tables: tuple[int, ...] = ()  # the rows of each tensor that may be an embedding
    widths: tuple[int, ...] = ()  # of code: how many features each of its layers takes, the first layer first
    bidirectional: bool = False
    padding_value: float | None = None  # it says that steps of nothing but this value are padding
    weight_bytes: int = 0  # 0 if it offers no weights
    has_gradients: bool = False
    converted: bool = False  # `convert` wrote it, so it stands for its layers
    one_layer: bool = False  # it holds one recurrent layer with its weights, and nothing else
    limits: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # of free axes, by name
    notes: tuple[str, ...] = ()  # phrases that follow its name

    @property
    def weight_count(self) -> float:
        """The number of its weights, if each takes four bytes."""
        return self.weight_bytes / 4

    @property
    def has_signature(self) -> bool:
        return all(spec.shape is not None for spec in self.inputs if not spec.optional)


@dataclass(frozen=True)
class Origin:
    """Where a tensor comes from, in a model that can be given other values for it; see `forcing`."""

    tensor: str  # no other tensor has this name
    layer: str
    keep_wider: str = ""  # how to leave that layer unquantised, in its converter's terms
    bounds: tuple[float, float] | None = None  # the values that it can hold, if it is quantised


@dataclass(frozen=True)
class Tap:
    """A tensor inside a model."""

    name: str  # of the layer or node; empty for one that only helps to find counterparts
    values: Array
    kind: TapKind = "plain"
    origin: Origin | None = None


@dataclass(frozen=True, kw_only=True)
class HiddenState(Tap):
    """The state of a fused layer as it would be without its type's bound, [steps, batch, units]."""

    layer: Origin
    bound: float
    gaps: tuple[float, float]  # squared, of the layer's output from that of such a state and from that of a bounded one


class Program:
    """`describe`, `run` and `about` are needed. The other verbs make the verdict sharper, or the report fuller."""

    borrows_weights = False  # whether `with_weights` costs nothing beyond the weights themselves

    def describe(self) -> Description:
        """It is asked again after the first calls, which may have shown more."""
        raise NotImplementedError

    def run(self, inputs: Inputs) -> Outputs:
        raise NotImplementedError

    def about(self) -> dict[str, str]:
        raise NotImplementedError

    @contextlib.contextmanager
    def fresh(self) -> Iterator[None]:
        """Every call is made inside this. They start from its first state, and leave the user's object as it was."""
        yield

    def settled(self, inputs: Inputs) -> "Program":
        """Asked before each call, until one has run: the program as such a call shows it to be."""
        return self

    def entry_point(self, name: str) -> "Program":
        return self

    def weights(self) -> Outputs:
        """Its stored floating-point tensors, by its own names."""
        return {}

    def with_weights(self, weights: Outputs) -> "Program":
        """The same program with other values for some of its `weights`."""
        return self

    def weighted_layers(self, inputs: Inputs) -> tuple[WeightedLayer, ...]:
        """The layers that hold its `weights`, in the order in which this call uses them; if it can tell."""
        return ()

    def with_stand_in(self, stand_in: StandIn) -> "Program | None":
        """The same program, in which the stand-in computes the recurrent layers. It only has to `run`."""
        return None

    def widened(self) -> "Program | None":
        """The same program with every float32 operation in float64, casts and constants too."""
        return None

    def unsaturated(self) -> "Program | None":
        """The same whole-number arithmetic, arranged so that no processor's sums can saturate."""
        return None

    def tap(self, inputs: Inputs) -> tuple[Outputs, list[Tap]]:
        """`run`, with its inner tensors in the order of computing."""
        return self.run(inputs), []

    def largest_array(self, inputs: Inputs) -> int:
        """How many values the largest array of this call holds, as far as it can tell."""
        return max((tap.values.size for tap in self.tap(inputs)[1]), default=0)

    def products(self, inputs: Inputs) -> int:
        """How many multiplications this call makes in its layers; 0 if it cannot tell."""
        return 0

    def gradients(self, inputs: Inputs, wanted: list[str], weights: list[str], cotangents: Outputs) -> Outputs:
        """By name: of the `wanted` leaves of the inputs, and of those `weights` that it trains.

        Nothing if no output has a gradient at all. Raises `NotDifferentiable` if none could have.
        """
        return {}

    def find_layers(self) -> Found | None:
        """Its recurrent layers, where they cannot be read from its file."""
        return None
