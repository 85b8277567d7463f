"""What a script tells the harness while it trains, and what the harness answers.

A script sends `Met` when it first uses some weights, `Update` after each change of them, and `End` at last. It waits
for an `Order` after each of the first two.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from .record import Named, Rule

if TYPE_CHECKING:
    from ...cases.dtypes import Array
    from ..weights.record import WeightedLayer

UNKNOWN_LENGTH = -1  # of an epoch whose loader does not say it


@dataclass(frozen=True)
class Met:
    """All the weights that the script has used so far."""

    framework: str
    weights: Named  # in the order of use, as far as that is known
    frozen: tuple[str, ...] = ()
    layers: tuple[WeightedLayer, ...] = ()  # none where only the names and shapes of the tensors are known
    forget_biases: dict[str, float] = field(default_factory=dict)  # what TensorFlow 1's cells add, by their scope


@dataclass(frozen=True)
class Pass:
    """One batch, forward and backward."""

    loss: float  # NaN if it was not seen
    outputs: Array  # a `sketch` of what the model returned
    training: bool = True
    carried: bool | None = None  # whether the first recurrent layer began with a state other than zeros
    tokens: tuple[Array, ...] = ()  # what the embeddings were given, call by call
    line: str = ""


@dataclass(frozen=True)
class Origin:
    """Which weights a script holds, where they are not those of its latest update."""

    update: int | None  # that left them; none if no update did, as with an average
    distance: float  # of their matrices from the latest ones


@dataclass(frozen=True)
class Evaluation:
    """A call of the model that no backward pass followed."""

    inputs: Array
    training: bool
    origin: Origin | None = None


@dataclass(frozen=True)
class Update:
    passes: list[Pass]
    gradients: Named  # as the backward passes gave them, added up
    before: Named
    after: Named  # nothing, if the script ended before they could be seen
    applied: Named = field(default_factory=dict)  # the gradients that reached the optimizer, where they can be seen
    rules: dict[str, Rule] = field(default_factory=dict)
    rate: float | None = None
    precision: str = "float32"
    skipped: bool = False  # by a scaler of the loss, whose gradients overflowed
    borrowed: bool = False  # the gradients are those at the weights that were ordered, but `before` is the script's own
    origin: Origin | None = None  # of `before`
    rows: int = 1  # examples times steps, as a measure of work
    epoch_length: int | None = None  # in updates, if the epoch can be cut short
    epoch_position: int = 0  # the number of updates of this epoch so far
    evaluations: list[Evaluation] = field(default_factory=list)  # since the last update
    evaluated_rows: int = 0
    evaluated_calls: int = 0


@dataclass(frozen=True)
class End:
    finished: bool  # the script came to its own end, and was not stopped
    evaluations: list[Evaluation]
    origin: Origin | None  # of the weights that it ended with
    saved_at: int | None  # the number of updates before the weights that it saved last, if it saved any


@dataclass(frozen=True)
class Order:
    weights: Named = field(default_factory=dict)  # to go on from
    epoch_limit: int | None = None  # the most updates of an epoch
    stop: bool = False


def sketch(values: Array) -> Array:
    """Return a few numbers that are the same for the same values in any layout."""
    flat = np.ravel(values).astype(np.float64)
    spread = flat.std() if flat.size else 0.0  # the sums of an untrained softmax are all alike
    return np.array([flat.size, np.abs(flat).sum(), np.abs(flat + 0.5).sum(), np.square(flat).sum(), spread])
