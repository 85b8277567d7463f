"""The arrays that a side is given, and the names of those it returns, in canonical form.

The canonical form is cuDNN's and torch's. T steps, B batch, I input, H hidden, P output width (H without a
projection), G gates, L layers, D directions. Weights and states are indexed by `layer * D + direction`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from .case import GATES
from .dtypes import Array
from .layouts import length_mask

# `y` [T, B, D·P], `h` [L·D, B, P], `c` [L·D, B, H]; and, given cotangents, `d_x`, `d_h0`, `d_c0` and
# `d_` + each weight's torch name, each in the shape of what it is the gradient of.
Outputs: TypeAlias = dict[str, Array]


class Gradient(str):
    """The name of a gradient among outputs. It reads `d_x`, but an output that a user has named so is no gradient."""

    __slots__ = ()

    @classmethod
    def of(cls, name: str) -> "Gradient":
        return cls(f"d_{name}")


TORCH_NAMES = {
    "w_ih": "weight_ih",
    "w_hh": "weight_hh",
    "b_ih": "bias_ih",
    "b_hh": "bias_hh",
    "w_hr": "weight_hr",
    "w_ch": "weight_ch",  # torch has no peepholes, so this name is only in its style
}
GATED = ("w_ih", "w_hh", "b_ih", "b_hh")  # the arrays that have a block for each gate


@dataclass(frozen=True)
class Weights:
    """One direction of one layer, with gate blocks in the order i, f, g, o or r, z, n."""

    w_ih: Array  # [G·H, I]
    w_hh: Array  # [G·H, P]
    b_ih: Array | None = None  # [G·H]
    b_hh: Array | None = None  # [G·H]
    w_hr: Array | None = None  # [P, H]
    w_ch: Array | None = None  # [3·H]: an LSTM's peepholes, from c to the gates i, f and o

    def arrays(self) -> dict[str, Array]:
        return {name: array for name in TORCH_NAMES if (array := getattr(self, name)) is not None}

    def map(self, function: Callable[[Array], Array]) -> "Weights":
        return Weights(**{name: function(array) for name, array in self.arrays().items()})

    def like(self, other: "Weights") -> "Weights":
        """Without the arrays that `other` lacks."""
        return Weights(**{name: getattr(self, name) for name in other.arrays()})

    def biased(self) -> "Weights":
        """With zeros in place of absent biases."""
        zeros = np.zeros(len(self.w_ih))
        return replace(self, **({"b_ih": zeros, "b_hh": zeros} | self.arrays()))


def torch_key(name: str, index: int, directions: int) -> str:
    """For example `weight_ih_l1_reverse` for `w_ih` of pseudo-layer 3."""
    layer, direction = divmod(index, directions)
    return f"{TORCH_NAMES[name]}_l{layer}{'_reverse' if direction else ''}"


def named(weights: Sequence[Weights], directions: int, prefix: str = "") -> dict[str, Array]:
    """A torch state dict; with the prefix `d_`, the weight gradients of `Outputs`."""
    return {
        prefix + torch_key(name, index, directions): array
        for index, one in enumerate(weights)
        for name, array in one.arrays().items()
    }


class Sized:
    """The sizes that follow from a cell's weights."""

    cell: str
    weights: tuple[Weights, ...]

    @property
    def hidden(self) -> int:
        return len(self.weights[0].w_ih) // len(GATES[self.cell])

    @property
    def width(self) -> int:
        return int(self.weights[0].w_hh.shape[1])

    @property
    def proj(self) -> int:
        return 0 if self.weights[0].w_hr is None else self.width

    @property
    def bias(self) -> bool:
        return self.weights[0].b_ih is not None

    @property
    def peepholes(self) -> bool:
        return self.weights[0].w_ch is not None


@dataclass(frozen=True)
class Problem(Sized):
    """One call. Arrays are float64 and hold values that `dtype` represents exactly."""

    cell: str
    dtype: str
    x: Array  # [T, B, I]
    weights: tuple[Weights, ...]  # L·D of them
    directions: int = 1
    h0: Array | None = None  # [L·D, B, P]
    c0: Array | None = None  # [L·D, B, H]
    lengths: Array | None = None  # [B] integers
    # Gradients are asked for by giving the cotangents of `y`, `h` and (LSTM) `c`: all of them or none.
    cotangents: Outputs | None = None
    padded: str = "right"  # anything else comes only to a side whose `Support.padded` has it

    @property
    def steps(self) -> int:
        return int(self.x.shape[0])

    @property
    def batch(self) -> int:
        return int(self.x.shape[1])

    @property
    def layers(self) -> int:
        return len(self.weights) // self.directions

    @property
    def full_lengths(self) -> Array:
        """[B], also where the problem has no lengths."""
        return np.full(self.batch, self.steps) if self.lengths is None else self.lengths

    @property
    def real(self) -> Array:
        """[T, B], false in the padding."""
        return length_mask(self.full_lengths, self.steps, self.padded)

    @property
    def output_shapes(self) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {
            "y": (self.steps, self.batch, self.directions * self.width),
            "h": (len(self.weights), self.batch, self.width),
        }
        return shapes | ({"c": (len(self.weights), self.batch, self.hidden)} if self.cell == "lstm" else {})

    def states(self) -> list[Array]:
        """`[h0]` or `[h0, c0]`, with zeros where the problem has none."""
        given = {"h": self.h0, "c": self.c0}
        return [
            np.zeros(shape) if (state := given[name]) is None else state
            for name, shape in self.output_shapes.items()
            if name != "y"
        ]

    def arrays(self) -> Iterator[tuple[str, Array]]:
        """Every input that has a gradient, by the name that follows `d_` in `Outputs`."""
        for name, array in {"x": self.x, "h0": self.h0, "c0": self.c0}.items():
            if array is not None:
                yield name, array
        yield from named(self.weights, self.directions).items()

    def map(self, function: Callable[[Array], Array]) -> "Problem":
        """With `function` applied to the input, the initial state and every weight."""
        h0, c0 = (None if state is None else function(state) for state in (self.h0, self.c0))
        weights = tuple(one.map(function) for one in self.weights)
        return replace(self, x=function(self.x), h0=h0, c0=c0, weights=weights)
