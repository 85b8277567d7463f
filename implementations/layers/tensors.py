"""Named tensors whose values are read only on demand, and the checks that make some of them a layer."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from ...cases.case import GATES
from ...cases.dtypes import DTYPES, UNIT_ROUNDOFF, Array
from ...cases.errors import UsageError
from ...cases.problem import Weights
from .layer import Layer, Unreadable

MAX_VALUES = 2**27  # in one recurrent matrix: a gigabyte in float64
BARE = ""  # the name of the only tensor in a file that has no names
_CELLS = {4: "lstm", 3: "gru", 1: "rnn-tanh"}


@dataclass(frozen=True)
class Tensor:
    shape: tuple[int, ...]
    dtype: str
    read: Callable[[], Array]

    @classmethod
    def of(cls, array: Array) -> "Tensor":
        return cls(array.shape, array.dtype.name, lambda: array)

    def __reduce__(self) -> tuple[Callable[[Array], "Tensor"], tuple[Array]]:
        """Another process gets the values, since it cannot read them from here."""
        return Tensor.of, (self.read(),)

    def values(self) -> Array:
        if self.dtype not in DTYPES:
            raise Unreadable(f"holds {self.dtype} values; quantised weights are not read")
        if not 0 < math.prod(self.shape) <= MAX_VALUES:
            raise Unreadable(f"has a tensor of shape {self.shape}; the limit is 1 to {MAX_VALUES:,} values")
        DTYPES[self.dtype]  # NumPy knows bfloat16 only from here on
        array = np.array(self.read(), np.float64)
        if not np.isfinite(array).all():
            raise Unreadable("has NaN or infinity among its weights")
        return array


Tensors: TypeAlias = Mapping[str, Tensor]


class NoLayers(UsageError):
    """A sound model, in which no recurrent layer can be read."""


class Oversized(UsageError):
    """Its message is a phrase that follows the file's name."""


def check_claim(name: str, shape: Iterable[int], stored_bytes: int) -> None:
    """Refuse a tensor that a file of this size cannot hold, however well it is compressed."""
    shape = tuple(shape)
    if math.prod(shape) > 2**22 + 16 * stored_bytes:
        raise Oversized(f"claims a huge tensor, {name!r} of shape {shape}, in only {stored_bytes:,} bytes")


@dataclass
class Found:
    """What the recognisers have made of a file so far."""

    layers: list[Layer] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)  # a name, and why it could not be read
    taken: set[str] = field(default_factory=set)
    others: bool = False  # the model has more than its recurrent layers
    outside: dict[str, Tensor] = field(default_factory=dict)  # the tensors that are no part of a recurrent layer

    def add(self, name: str, keys: Iterable[str], make: Callable[..., Layer | list[Layer]], *arguments: object) -> None:
        """Take the tensors `keys` for the layers that `make` returns, or note why it could not."""
        self.taken.update(keys)
        try:
            made = make(*arguments)
        except Unreadable as reason:
            self.skipped.append((name, str(reason)))
        else:
            self.layers += made if isinstance(made, list) else [made]

    def detached(self) -> "Found":
        """Without the layers' own objects, which cannot leave their process."""
        return replace(self, layers=[replace(layer, live=None) for layer in self.layers])

    def skip_if_recurrent(self, name: str, part: object) -> None:
        """A quantised or a home-made layer is known only by the name of its class."""
        kind = type(part)
        if re.search(r"(LSTM|GRU|RNN)(Cell)?$", kind.__name__):
            self.skipped.append((name, f"is a {kind.__module__}.{kind.__name__}, not a plain recurrent layer"))


def cell_of(rows: int, hidden: int) -> str:
    """The cell whose matrices have `rows` = G·H."""
    if hidden < 1 or rows % hidden or rows // hidden not in _CELLS:
        raise Unreadable(f"has {rows} gate rows for {hidden} units, which fits no LSTM, GRU or plain RNN")
    return _CELLS[rows // hidden]


def check_shapes(directions: Iterable[Weights], cell: str) -> None:
    shapes = [{name: array.shape for name, array in one.arrays().items()} for one in directions]
    first = shapes[0]
    rows, width = first["w_hh"][0], first["w_hh"][-1]
    hidden = rows // len(GATES[cell])
    wanted: dict[str, tuple[int, ...]] = {
        "w_ih": (rows, first["w_ih"][-1]),
        "w_hh": (rows, width if "w_hr" in first else hidden),
    }
    wanted |= dict.fromkeys(("b_ih", "b_hh"), (rows,)) if first.keys() & {"b_ih", "b_hh"} else {}
    wanted |= {"w_hr": (width, hidden)} if "w_hr" in first and cell == "lstm" else {}
    wanted |= {"w_ch": (3 * hidden,)} if "w_ch" in first and cell == "lstm" else {}
    if wrong := [one for one in shapes if one != wanted]:
        raise Unreadable(f"has shapes that do not fit one {cell}: {', '.join(f'{k} {v}' for k, v in wrong[0].items())}")


def check_alone(others: Sequence[str]) -> None:
    """Further weights of a layer mean code of its own, such as a layer norm, without which the rest means nothing."""
    if others:
        raise Unreadable(f"also has {others[0]}, which no plain LSTM, GRU or RNN has (compare it as a function)")


def first_sentence(error: Exception) -> str:
    return " ".join(str(error).split()).partition(". ")[0][:200].rstrip(".!") or type(error).__name__


def coarsest(dtypes: Iterable[str]) -> str:
    return max(dtypes, key=UNIT_ROUNDOFF.__getitem__)


def natural(name: str) -> list[tuple[int, str]]:
    """A sort key that puts `lstm_2` before `lstm_10`."""
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.findall(r"\d+|\D", name)]
