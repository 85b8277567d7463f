"""The two sides, with all that is needed to give them the same weights and the same batches."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ....cases.dtypes import Array
from ....implementations.training.record import Course, Loss, Mending, Named
from ....implementations.weights.mapping import WeightMapping
from ....implementations.weights.pairing import pair_layers
from ...settings import Settings
from . import weights
from .activations import activation_of
from .conversions import rearrangements
from .feeding import Feeding, best_match
from .findings import Finding
from .learners import Failed, Learner, ask_both
from .rows import resized
from .traced import Traced
from .views import Output, View

_STRETCH = 30.0
_ALIKE = 1e-3  # two outputs this close are taken for the same one


@dataclass(frozen=True)
class FirstUpdates:
    """Of both sides as they are, from A's start."""

    courses: tuple[Course, Course]
    gradients: list[Named]  # A's


@dataclass
class Pair:
    """Its properties raise `Failed` where the sides cannot be brought that far together."""

    a: Learner
    b: Learner
    steps: int
    settings: Settings
    chosen: WeightMapping | None = None  # in place of that by the order of use
    traced: Traced | None = None  # where both sides are scripts
    shown: list[Finding] = field(default_factory=list, init=False)  # by the traces alone
    forward_agrees: bool = field(default=False, init=False)  # once its causes are undone
    _counted: dict[int, Named] = field(default_factory=dict, init=False)

    @property
    def learners(self) -> tuple[Learner, Learner]:
        return self.a, self.b

    @functools.cached_property
    def mapping(self) -> WeightMapping:
        return self.chosen or pair_layers(self.a.setup.layers, self.b.setup.layers)

    @property
    def gradients_agree(self) -> bool:
        """Whether the traces show that the models, the losses and the backward passes are the same."""
        return self.traced is not None and self.traced.gradients_agree

    @property
    def updates_agree(self) -> bool:
        return self.traced is not None and self.traced.updates_agree

    def need_replay(self) -> None:
        for learner in self.learners:
            if not learner.setup.is_replayable:
                why = f": it {learner.setup.replay_failure}" if learner.setup.replay_failure else ""
                raise Failed(f"The step of {learner.label} cannot be called again outside its loop{why}.")

    def need_mapping(self) -> None:
        if not self.mapping.complete:
            raise Failed("The layers cannot be paired.")

    @property
    def giver(self) -> int:
        """The side whose batches both get. It is A, unless only B needs batches of its own shape."""
        return int(self.b.setup.replayed and not self.a.setup.replayed)

    @functools.cached_property
    def feeding(self) -> Feeding:
        giver, taker = self.learners[self.giver], self.learners[1 - self.giver]
        for learner in self.learners:
            if not learner.setup.batching.batches:
                raise Failed(f"The batches of {learner.label} cannot be seen.")
        match = best_match(giver.setup.batching, taker.setup.batching)
        if match is None:
            raise Failed(f"The inputs cannot be paired: {_shapes(self.a)}, and {_shapes(self.b)}.")
        return Feeding(match)

    @functools.cached_property
    def generic(self) -> tuple[Named, Named]:
        if not self.mapping.complete:
            return weights.generic(self.a.setup), weights.generic(self.b.setup)
        return weights.for_both(weights.generic(self.a.setup), self.mapping)

    def load(self, values: tuple[Named, Named]) -> None:
        ask_both(self.learners, "load", values)

    def mend(self, side: Learner, mending: Mending, undoing: Mending) -> None:
        side.ask("mend", mending)
        side.undoing.append(undoing)

    def unmend(self, side: Learner) -> None:
        side.ask("mend", side.undoing.pop())

    @functools.cached_property
    def fed(self) -> tuple[View, View]:
        """Both sides with their batches, and as yet without their outputs."""
        self.need_replay()
        feeding = self.feeding
        giver, taker = self.learners[self.giver], self.learners[1 - self.giver]
        if feeding.missing_inputs:
            raise Failed(f"{taker.label} takes {feeding.missing_inputs[0]}, and {giver.label} has nothing like it.")
        keeps_size = taker.setup.replayed or taker.setup.batching.passes != giver.setup.batching.passes
        sizes = feeding.giver.size, feeding.taker.size if keeps_size else feeding.giver.size
        count = math.gcd(*sizes)
        given, taken = [], []
        for rows in self._chosen_batches():
            order = feeding.order(_repeated(rows, np.arange(count), count))
            given.append(feeding.giver.as_batch(_repeated(rows, order, sizes[0])))
            taken.append(feeding.taker.as_batch(feeding.converted(_repeated(rows, order, sizes[1]))))
        views = (
            View(giver, feeding.giver, given, sizes[0] // count),
            View(taker, feeding.taker, taken, sizes[1] // count),
        )
        return views[self.giver], views[1 - self.giver]

    def _chosen_batches(self) -> list[Named]:
        """The first, and others of its shape from all over the data."""
        batches, main = self.feeding.giver.batches, self.feeding.giver.main
        alike = [batch for batch in batches if batch[main].shape == batches[0][main].shape]
        count = max(self.steps, 2)
        return [alike[k * max(1, len(alike) // count) % len(alike)] for k in range(count)]

    @functools.cached_property
    def views(self) -> tuple[View, View]:
        """With their outputs paired. It leaves both with the generic weights."""
        views = self.fed
        firsts = [view.batches[0] for view in views]
        inputs = [batch.inputs for batch in firsts]
        self.load((_scaled(self.generic[0]), _scaled(self.generic[1])))
        stretched = ask_both(self.learners, "outputs", inputs, (True, True))
        self.load(self.generic)
        for view, outputs in zip(views, ask_both(self.learners, "outputs", inputs, (True, True))):
            view.own_outputs = outputs
        losses = ask_both(self.learners, "loss", firsts, [view.own_outputs for view in views])
        _pair_outputs(views, losses)
        for view, far in zip(views, stretched):
            near, far = view.common(view.own_outputs), view.common(far)
            for key, output in view.outputs.items():
                view.outputs[key] = replace(output, activation=activation_of(near[key], far[key]))
        return views

    def pair_outputs(self) -> tuple[View, View]:
        """Return the views, and leave both sides with the generic weights."""
        views = self.views
        self.load(self.generic)
        return views

    def make_first_updates(self) -> FirstUpdates:
        return self.first_updates

    @functools.cached_property
    def first_updates(self) -> FirstUpdates:
        self.need_mapping()
        self.load(weights.for_both(self.a.setup.start, self.mapping))
        (a, gradients), (b, _) = ask_both(self.learners, "train", [view.batches[: self.steps] for view in self.fed])
        return FirstUpdates((a, b), gradients)

    @functools.cached_property
    def logits(self) -> Named:
        """Made-up ones, since those of an untrained model are too near zero to tell two losses apart."""
        stream = np.random.default_rng(2)
        return {key: 1.5 * stream.normal(size=output.common) for key, output in self.views[0].outputs.items()}

    def lifted(self, side: int, key: str, values: Array) -> Array:
        """An output, with the activation that the other side has in its model and this one in its loss."""
        own, other = (self.views[k].outputs[key].activation for k in (side, 1 - side))
        return other.of(own.logits(values)) if other.rank > own.rank else values

    def counted(self, batch: int) -> Named:
        """For each output, the places that both losses look at: padded steps may hold anything."""
        if batch not in self._counted:
            losses = [view.loss_at(self.logits, view.activations, view.batches[batch]) for view in self.views]
            self._counted[batch] = {key: _both_count(*(one.gradient[key] for one in losses)) for key in self.logits}
        return self._counted[batch]


def _both_count(a: Array, b: Array) -> Array:
    """Everything, unless each loss leaves out only whole steps, and both look at some."""
    looked_at: Array = (a != 0) & (b != 0)
    if a.ndim < 2 or not looked_at.any():
        return np.ones(a.shape, bool)
    for axis in reversed(range(1, a.ndim)):
        if looked_at.any(axis).all():
            continue
        return np.broadcast_to(looked_at.any(axis, keepdims=True), a.shape)
    return looked_at if a.ndim == 2 else np.ones(a.shape, bool)


def _scaled(values: Named) -> Named:
    return {name: _STRETCH * array for name, array in values.items()}


def _shapes(learner: Learner) -> str:
    inputs = learner.setup.batching.batches[0].inputs
    return f"{learner.label} gives its model {', '.join(f'{name} {list(one.shape)}' for name, one in inputs.items())}"


def _repeated(rows: Named, order: Array, size: int) -> Named:
    return {name: array[order.repeat(size // len(order))] for name, array in rows.items()}


def _pair_outputs(views: tuple[View, View], losses: list[Loss]) -> None:
    """Every output that a loss looks at needs a counterpart."""
    a, b = views
    used = [[name for name, gradient in loss.gradient.items() if gradient.any()] for loss in losses]
    left = sorted(b.own_outputs, key=lambda name: name not in used[1])
    for name in sorted(a.own_outputs, key=lambda name: name not in used[0]):
        wanted = left if name in used[0] else [other for other in left if other in used[1]]
        found = sorted(_counterparts(a, name, b, wanted), key=lambda one: not _is_alike(a.rows_of(name), b, one))
        if found:
            left.remove(found[0].name)
            b.outputs[name] = found[0]
            a.outputs[name] = Output(name, a.own_outputs[name].shape, a.placing_of(name), np.asarray, found[0].common)
    if not a.outputs or set(used[0]) - a.outputs.keys() or set(used[1]) & set(left):
        shapes = [
            ", ".join(str(list(view.own_outputs[name].shape)) for name in names) for view, names in zip(views, used)
        ]
        raise Failed(
            f"The outputs cannot be paired: the loss of {a.learner.label} takes {shapes[0] or 'none'}, "
            f"and that of {b.learner.label} {shapes[1] or 'none'}."
        )


def _counterparts(a: View, name: str, b: View, others: list[str]) -> Iterator[Output]:
    """One may have fewer steps, since torch leaves out those that are padding in every row."""
    target = a.rows_of(name).shape
    is_ragged = bool(a.examples.of_any_length or b.examples.of_any_length)
    for other in others:
        rows = b.rows_of(other)
        for convert in rearrangements(rows.shape[1:], target[1:], any_length=is_ragged or len(target) > 2):
            shape = convert(rows).shape
            if len(shape) == len(target) and (is_ragged or shape[2:] == target[2:]):
                common = tuple(map(min, shape, target))
                yield Output(other, b.own_outputs[other].shape, b.placing_of(other), convert, common)


def _is_alike(rows: Array, b: View, output: Output) -> bool:
    """Also if only one of them has been through an activation."""
    both = resized(rows, output.common), resized(output.convert(b.rows_of(output.name)), output.common)
    for one, other in (both, both[::-1]):
        activation = activation_of(one, one)
        forms = other, activation.of(other.astype(float))
        if any(np.median(np.abs(form - one)) <= _ALIKE * np.abs(one).mean() for form in forms):
            return True
    return False
