"""What is known of how one side trains. The records hold only NumPy arrays, and can be pickled."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Mapping

import numpy as np

if TYPE_CHECKING:
    from ...cases.dtypes import Array
    from ..weights.record import WeightedLayer

    Named = dict[str, Array]
else:
    Named = dict

# The kinds of noise.
DROPOUT = "dropout"
SHARED_DROPOUT = "dropout with one mask for all steps"
RECURRENT_DROPOUT = "recurrent dropout"
ATTENTION_DROPOUT = "dropout of attention"
OTHER_NOISE = "noise"  # it has no rate that could be compared

# The kinds of clipping.
GLOBAL_NORM = "the norm of all gradients together"
EACH_NORM = "the norm of each tensor's gradient"
VALUE = "each value of the gradients"

BY_HAND = "a rule of its own"  # the kind of update that no known optimizer made

FOREVER = 10**9  # an update that no training reaches
# The updates at which a schedule is read, where it is a function: each of the first, and then one in every 2%.
MOMENTS = tuple(sorted({*range(50), *(int(50 * 1.02**k) for k in range(500))}))


@dataclass(frozen=True)
class Batch:
    """As the model and the loss meet it."""

    inputs: Named
    labels: Named  # also masks and weights: whatever the loss takes for each example

    def renamed(self, names: Mapping[str, str]) -> Batch:
        inputs = {names[name]: array for name, array in self.inputs.items()}
        return Batch(inputs, {names[name]: array for name, array in self.labels.items()})


@dataclass(frozen=True)
class Batching:
    batches: list[Batch]  # in the order of training, as far as they were seen
    complete: bool = False  # they are known to hold every example
    shuffled: bool | None = None  # if the script says so; otherwise the batches have to show it
    examples: int | None = None  # in one epoch, if the script says so
    passes: int = 1  # batches for each update
    updates: int | None = None  # in the whole training, if that is fixed and known
    own: bool = True  # they are the side's own, and not from --data
    may_be_time_major: bool = False
    was_cut: bool = False  # its epochs were cut short, so the same few batches came again and again
    has_drawn_order: bool = False  # it shuffled at least once, so the order of its batches is not its own
    update_of_batch: tuple[int, ...] = ()


@dataclass(frozen=True)
class Noise:
    kind: str
    rate: float
    after: frozenset[str] | None  # tensors of the nearest layers before it: empty on the input, None if not known
    line: str = ""
    always: bool = False  # it stays on in inference
    is_layer: bool = False  # so it can be switched off, whatever its kind


@dataclass(frozen=True)
class Norm:
    epsilon: float
    momentum: float | None = None  # the share of each batch in the running statistics, as torch counts it


@dataclass(frozen=True)
class Clipping:
    kind: str = ""  # none
    limit: float = 0.0

    def applied(self, gradients: Named) -> Named:
        whole = np.sqrt(sum(np.square(one, dtype=np.float64).sum() for one in gradients.values()))
        clipped = dict(gradients)
        for name, gradient in gradients.items():
            if self.kind == VALUE:
                clipped[name] = gradient.clip(-self.limit, self.limit)
            elif self.kind == EACH_NORM:
                clipped[name] = gradient * self.limit / max(float(np.linalg.norm(gradient)), self.limit)
            elif self.kind == GLOBAL_NORM:
                clipped[name] = gradient * self.limit / max(whole, self.limit)
        return clipped


@dataclass(frozen=True)
class Rule:
    """How the optimizer moves one tensor. Settings have Keras's names, and one that is missing is zero or off.

    `weight_decay` shrinks the weights directly, and `l2` is added to the gradient. `rate` is relative to the side's.
    """

    kind: str  # SGD, Adam, RMSprop and so on. AdamW is Adam with `weight_decay`.
    settings: Mapping[str, float]
    epsilon_under_root: bool = False
    rate_in_momentum: bool = False  # its momentum adds up past steps, and not past gradients


@dataclass(frozen=True)
class Updating:
    rules: dict[str, Rule]  # for each tensor that the optimizer moves
    rates: dict[int, float]  # the learning rate, by update, as far as it is known
    clipping: Clipping = Clipping()
    accumulates: bool = False  # gradients are left over from the last update
    forgets: bool = False  # gradients are cleared between the passes of one update
    clips_scaled: bool = False  # it clips gradients that a scaler of the loss has not yet scaled back
    schedule_is_by_update: bool = False  # it counts updates, and not epochs
    schedule_is_known: bool = False  # nothing but the schedule in `rates` is expected to change the rate
    restarts: bool = False  # the optimizer is made anew, and so loses its state
    alters_weights: bool = False  # something else changes them too, such as a constraint
    plateau: float | None = None  # the factor on the rate when a score stops improving
    gains_of_repeats: tuple[float, ...] = ()  # in each update, had the rows of repeated ids not been added up

    def rate_at(self, update: int) -> float:
        return self.rates[max(known for known in self.rates if known <= update)]


@dataclass(frozen=True)
class Setup:
    framework: str  # torch, Keras, TensorFlow or Flax
    about: dict[str, str]
    layers: tuple[WeightedLayer, ...]
    start: Named
    batching: Batching
    updating: Updating
    noise: tuple[Noise, ...] = ()
    norms: Mapping[str, Norm] = field(default_factory=dict)  # by each of their tensors
    inference_from: int | None = None  # the first update that was made in inference mode
    replayed: bool = False  # its loss is a recording of the script's, and so fits only batches of its own shape
    lines: Mapping[str, str] = field(default_factory=dict)  # by tensor; and loss, optimizer, batches, backward, clip
    unseen: Mapping[str, str] = field(default_factory=dict)  # by stage: why it cannot be compared
    stopping: Mapping[str, object] = field(default_factory=dict)  # the settings of its early stopping, if known
    is_replayable: bool = False  # its model and its loss can be called again
    replay_failure: str = ""  # what they raised, if that is why they cannot
    notes: tuple[str, ...] = ()  # phrases that follow its name
    mendable: tuple[str, ...] = ()  # the fields of `Mending` that it can follow

    def with_model_of(self, described: Setup, **changes: Any) -> Setup:
        """Return it with all that a survey of its model adds. Noise outside the model stays, without a place."""
        surveyed = {noise.line for noise in described.noise} | {described.lines.get(name) for name in self.start}
        rates = {noise.rate for noise in described.noise}
        outside = [noise for noise in self.noise if noise.line not in surveyed and noise.rate not in rates]
        return replace(
            self,
            about={**self.about, **described.about},
            layers=described.layers,
            noise=(*described.noise, *outside),
            norms=described.norms,
            lines={**described.lines, **self.lines},
            notes=described.notes,
            mendable=described.mendable,
            **changes,
        )


@dataclass(frozen=True)
class Loss:
    value: float
    gradient: Named  # by output
    penalty: Named  # by tensor: the gradient that does not pass through the outputs


@dataclass(frozen=True)
class Course:
    """A few updates."""

    losses: list[float]
    change: Named  # of each tensor, over all of them


@dataclass(frozen=True)
class Mending:
    """Changes to a side that are made from outside its script."""

    start: Named = field(default_factory=dict)
    frozen: tuple[str, ...] = ()
    trained: tuple[str, ...] = ()
    swapped_axes: tuple[str, ...] = ()  # tensors of the recurrent layers that are to take the other axis for time
    norms: Mapping[str, Norm] = field(default_factory=dict)
    dropout: Mapping[str, float] = field(default_factory=dict)  # rates, by the line that has the dropout
    training_mode: bool = False
    unactivated: Mapping[str, str] = field(default_factory=dict)  # by output: the softmax or sigmoid to take off it
    loss_factor: float = 1.0
    zeroed: bool = False
    clipping: Clipping | None = None
    updating: Updating | None = None  # its rules and rates
    batches_line: str = ""  # where the loader is made that the next two are for
    batch_size: int = 0
    shuffled: bool | None = None


@dataclass(frozen=True)
class Whole:
    """A training to its end."""

    seed: int
    mending: Mending = field(default_factory=Mending)
    progress: str = ""  # a file that is given the number of updates so far

    def report(self, updates: int) -> None:
        if self.progress and updates % 10 == 0:
            Path(self.progress).write_text(str(updates))


class CannotWatch(Exception):
    """Why a script's training cannot be followed, as a phrase after its name, and then the next step."""
