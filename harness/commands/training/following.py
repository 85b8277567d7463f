"""Lets two scripts train side by side. B starts each update from A's weights, so that gaps do not pile up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ....cases import thresholds
from ....implementations.training.record import Named
from ....implementations.training.session import Answer
from ....implementations.training.trace import End, Evaluation, Met, Order, Origin, Pass, Update
from ....implementations.weights.mapping import WeightMapping
from ....implementations.weights.pairing import pair_layers
from ....implementations.weights.record import tensors_of
from ...examining.examination import Progress
from ...judging.training import Gaps
from . import weights
from .learners import Learner
from .measuring import Measured, Measurer
from .parts import Part, layers_of, layers_of_both, parts_of

UNPAIRED = "the layers cannot be paired"
OTHER_START = "the two did not start it from the same weights"
NOT_FINITE = "A's gradients are not finite"
SKIPPED = "a scaler of the loss skipped a step on one side only"
_GRADIENTS_KEPT, _VALUES_KEPT = 5, 200_000  # of A's, by which an epsilon is judged
_PHASES_KEPT = 64  # of validation


@dataclass(frozen=True)
class Attempt:
    """How the scripts are made to run."""

    steps: int | None = None  # the most updates; by default, that follows from the work
    is_plain: bool = False  # no example leaves its place, and no epoch is cut short
    mapping: WeightMapping | None = None  # in place of that by the order of use
    is_shaken: bool = False  # B is given shaken weights


@dataclass(frozen=True)
class Seen:
    """What is kept of one side's update."""

    passes: list[Pass]
    rate: float | None
    precision: str
    origin: Origin | None

    @property
    def loss(self) -> float:
        return sum(seen.loss for seen in self.passes)


@dataclass
class Trace:
    """What is kept of one side's training."""

    updates: list[Seen] = field(default_factory=list)
    evaluations: dict[int, list[Evaluation]] = field(default_factory=dict)  # by the number of updates before them
    met: Met | None = None
    end: End = field(init=False)
    largest_norm: float = 0.0  # of a gradient
    first_gradients: list[Named] = field(default_factory=list)
    change: Named = field(default_factory=dict)  # of each tensor, in the first update

    def note(self, update: Update) -> None:
        self.note_evaluations(update.evaluations)
        if not self.updates:
            self.change = {name: after - update.before[name] for name, after in update.after.items()}
        if len(self.first_gradients) < _GRADIENTS_KEPT:
            stride = 1 + sum(values.size for values in update.gradients.values()) // _VALUES_KEPT
            self.first_gradients.append({name: values.ravel()[::stride] for name, values in update.gradients.items()})
        norm = math.hypot(*(float(np.linalg.norm(values)) for values in update.gradients.values()))
        self.largest_norm = max(self.largest_norm, norm)
        self.updates.append(Seen(update.passes, update.rate, update.precision, update.origin))

    def note_evaluations(self, evaluations: list[Evaluation]) -> None:
        if evaluations and len(self.evaluations) < _PHASES_KEPT:
            self.evaluations[len(self.updates)] = evaluations


@dataclass
class Followed:
    attempt: Attempt
    traces: tuple[Trace, Trace]
    measured: list[Measured] = field(default_factory=list)  # for each update that both made
    mapping: WeightMapping | None = None
    parts: list[Part] = field(default_factory=list)
    epoch_limits: list[int] = field(default_factory=list)  # those that cut an epoch short


class _Budget:
    """How many updates are compared, and how many of each epoch. Both are counts, and the same on any machine."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._updates = self._epochs = self._evaluations = 0
        self._work = 0.0
        self._most = attempt.steps or thresholds.MOST_UPDATES

    def spend(self, update: Update) -> None:
        count = sum(values.size for values in update.before.values())
        work = count * (update.rows + update.evaluated_rows / 3 + thresholds.WORK_OF_AN_UPDATE)
        if not self._updates and self._attempt.steps is None:
            affordable = int(thresholds.MOST_TRAINING_WORK / work)
            self._most = max(thresholds.FEWEST_UPDATES, min(affordable, thresholds.MOST_UPDATES))
        self._updates += 1
        self._epochs += update.epoch_position == 1
        self._work += work
        self._evaluations += update.evaluated_calls

    @property
    def is_spent(self) -> bool:
        if self._attempt.steps or self._updates < thresholds.FEWEST_UPDATES:
            return self._updates >= self._most
        is_much = self._work > thresholds.MOST_TRAINING_WORK or self._evaluations > thresholds.MOST_EVALUATIONS
        return is_much or self._updates >= self._most

    def epoch_limit(self, updates: Sequence[Update]) -> int | None:
        """Epochs are cut only where both sides have epochs of one length."""
        lengths = {update.epoch_length for update in updates}
        if self._attempt.is_plain or self._attempt.steps or len(lengths) > 1 or None in lengths:
            return None
        if 0 < (lengths.pop() or 0) <= min(thresholds.SHORT_EPOCH, self._most // 3) and self._updates < self._most // 3:
            return None
        if self._epochs == 1:
            return max(thresholds.LATER_EPOCHS, min(thresholds.FIRST_EPOCH, self._most // 3))
        return max(thresholds.LATER_EPOCHS, updates[0].epoch_position)


class Following:
    def __init__(self, learners: Sequence[Learner], attempt: Attempt, progress: Progress) -> None:
        self._learners, self._attempt, self._progress = learners, attempt, progress
        self._result = Followed(attempt, (Trace(), Trace()))
        self._running = [True for _ in learners]
        self._measurer: Measurer | None = None
        self._has_met = self._has_skipped = False

    def run(self) -> Followed:
        """Return once both scripts have ended. With one learner, that one trains alone."""
        budget, limit = _Budget(self._attempt), None
        while True:
            a = self._next_update(0, None)
            b = self._next_update(1, a) if len(self._learners) > 1 else None
            leading = a or b
            if leading is None:
                return self._result
            budget.spend(leading)
            if a and b:
                limit = budget.epoch_limit([a, b])
                if limit and limit == a.epoch_position != a.epoch_length:
                    self._result.epoch_limits.append(limit)
            order = Order(epoch_limit=limit, stop=budget.is_spent)
            if a:
                self._learners[0].channel.send(order)
            if b:
                self._learners[1].channel.send(replace(order, weights=self._for_b(a.after) if a else {}))
            self._note(a, b)

    def _next_update(self, side: int, of_a: Update | None) -> Update | None:
        learner, trace = self._learners[side], self._result.traces[side]
        while self._running[side]:
            event = learner.channel.receive()
            if isinstance(event, Update):
                return event
            if isinstance(event, Answer):
                trace.end, self._running[side] = learner.value_of(event), False
                trace.note_evaluations(trace.end.evaluations)
            else:
                trace.met, self._has_met = event, True
                self._pair()
                learner.channel.send(Order(self._for_b(of_a.before) if of_a else {}))
        return None

    def _pair(self) -> None:
        result = self._result
        met_a, met_b = (trace.met for trace in result.traces)
        if met_a is None or met_b is None:
            return
        result.mapping = pair_layers(*layers_of_both([met_a, met_b]))
        chosen = self._attempt.mapping
        if chosen and tensors_of(result.mapping.b).keys() <= tensors_of(chosen.b).keys():
            result.mapping = chosen
        result.parts = parts_of(result.mapping)
        self._measurer = self._measurer or Measurer(met_a.framework == met_b.framework)

    def _for_b(self, of_a: Named) -> Named:
        mapping, met = self._result.mapping, self._result.traces[1].met
        if mapping is None or met is None:
            return {}
        given = mapping.weights(weights.shaken(of_a) if self._attempt.is_shaken else of_a)
        return {name: values.astype(met.weights[name].dtype) for name, values in given.items() if name in met.weights}

    def _note(self, a: Update | None, b: Update | None) -> None:
        for trace, update in zip(self._result.traces, (a, b)):
            if update:
                trace.note(update)
        count = max(len(trace.updates) for trace in self._result.traces)
        self._progress(f"update {count:,}", 0, 0)
        if a is None or b is None or self._measurer is None:
            return
        with np.errstate(all="ignore"):
            reason = self._why_unjudged(a, b)
            if reason or a.skipped:  # a step that both skip leaves nothing to measure
                self._result.measured.append(Measured(Gaps(unjudged=reason)))
            else:
                self._result.measured.append(self._measurer.measure(self._result.parts, a, b))
        self._has_met = False

    def _why_unjudged(self, a: Update, b: Update) -> str:
        mapping = self._result.mapping
        assert mapping is not None
        for layers, update in ((mapping.unpaired_a, a), (mapping.unpaired_b, b)):
            if any(update.gradients[name].any() for name in tensors_of(layers).keys() & update.gradients.keys()):
                return UNPAIRED
        self._has_skipped |= a.skipped != b.skipped
        if self._has_skipped:
            return SKIPPED
        if not a.skipped and not all(np.isfinite(values).all() for values in a.gradients.values()):
            return NOT_FINITE
        if (self._has_met or a.origin or b.origin) and not b.borrowed:
            for name, wanted in self._for_b(a.before).items():
                is_trained = name in b.gradients and not self._attempt.is_shaken
                if is_trained and not np.allclose(b.before[name], wanted, rtol=1e-5, atol=1e-7):
                    return OTHER_START
        return ""


def with_layers(learner: Learner, trace: Trace) -> None:
    """Give a side that cannot survey its own model the layers that its tensors show."""
    if not learner.setup.layers and trace.met:
        layers = tuple(replace(layer, used=True) for layer in layers_of(trace.met, trace.met.layers))
        learner.setup = replace(learner.setup, layers=layers)
