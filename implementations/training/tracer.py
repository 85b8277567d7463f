"""Turns what a listener hears into updates, and lets the harness choose the weights that each starts from.

An update is any change of the weights that follows a gradient, whoever made it. A change that follows none, such as
loading a checkpoint, only gives the weights another origin.
"""

from __future__ import annotations

import zlib
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Callable, TypeVar, cast

import numpy as np

from .chance import Chance
from .habits import Epoch, Habits
from .record import BY_HAND, Batch, CannotWatch, Named, Rule, Setup, Whole
from .trace import UNKNOWN_LENGTH, End, Evaluation, Met, Order, Origin, Pass, Update
from .trainee import Trainee

if TYPE_CHECKING:
    from ...cases.dtypes import Array
    from .wire import Wire

_MOST_PASSES = 256  # without an update
_MOST_CALLS = 20_000  # without a gradient, as when a trained model writes text
_EVALUATIONS_KEPT, _VALUES_KEPT = 8, 2_000_000  # between two updates

Shared = TypeVar("Shared")


class Stop(BaseException):
    """Ends the script. Its own `except Exception` does not catch it."""


class Listener:
    """The weights of a script, in one framework."""

    framework = ""
    borrows = False  # it cannot change the script's own weights, and only takes the gradients at those that it is given

    def read(self) -> Named:
        raise NotImplementedError

    def write(self, weights: Named) -> None:
        raise NotImplementedError

    def statistics(self) -> set[str]:
        """Return the names of the tensors that a forward pass may change."""
        return set()

    def about(self) -> dict[str, str]:
        raise NotImplementedError

    def finish(self) -> None:
        """Stop listening, and add to the habits what only the end shows."""

    def trainee(self, setup: Setup) -> Trainee | None:
        """Return the script's step as functions, where it can be replayed."""
        return None


@dataclass
class _Pending:
    """An update that has not yet been made."""

    passes: list[Pass] = field(default_factory=list)
    gradients: Named = field(default_factory=dict)
    applied: Named = field(default_factory=dict)
    rules: dict[str, Rule] = field(default_factory=dict)
    rate: float | None = None
    is_stepped: bool = False
    skipped: bool = False
    rows: int = 0
    epoch: Epoch | None = None
    evaluations: list[Evaluation] = field(default_factory=list)
    evaluated_rows: int = 0
    calls: int = 0  # that no gradient followed


class Tracer:
    def __init__(self, wire: Wire, chance: Chance, whole: Whole | None = None) -> None:
        self.chance, self.habits = chance, Habits()
        self.whole = whole  # a training to its end, of which nothing is sent
        self.listener: Listener | None = None
        self.is_on = True
        self.is_stopped = self.was_cut = False
        self.updates = 0
        self.epoch_limit: int | None = None
        self.precision = "float32"
        self.start: Named = {}  # the script's own initial values
        self._wire, self._pending = wire, _Pending()
        self._met: Met | None = None
        self._known: Named = {}  # the weights when they were last looked at
        self._latest: Named = {}  # those that the latest update left
        self._origin: Origin | None = None
        self._updates_by_checksum: dict[int, int] = {}
        self._open_epoch: Epoch | None = None
        self._saved_at: int | None = None
        self._shuffles_at_first = 0
        self._shared: dict[object, object] = {}

    def hears(self, listener: Listener) -> bool:
        """The first listener that meets weights follows the script. Keras, for one, also works through its backend."""
        return self.is_on and self.listener in (None, listener)

    def shared(self, kind: Callable[[Tracer], Shared]) -> Shared:
        """Return the one object of a kind that several listeners work with."""
        if kind not in self._shared:
            self._shared[kind] = kind(self)
        return cast(Shared, self._shared[kind])

    @property
    def passes(self) -> int:
        """The number of passes since the last update."""
        return len(self._pending.passes)

    def meet(self, listener: Listener, met: Met, is_too_late: bool = False) -> None:
        """Take on the weights that the harness orders, unless they have been used and wait for their backward pass."""
        self.listener, self._met = listener, met
        self.chance.before_training()
        self.start = {**met.weights, **self.start}
        order = self._ask(met)
        if not is_too_late:
            listener.write(order.weights)
        self._known = self._latest = listener.read()

    def passed(self, seen: Pass, batch: Batch) -> None:
        pending = self._pending
        if len(pending.passes) >= _MOST_PASSES:
            raise CannotWatch(self.never_updates())
        if not seen.training and self.habits.inference_from is None:
            self.habits.inference_from = self.updates
        self.habits.lines.setdefault("backward", seen.line)
        self.habits.keep(batch, self.updates)
        pending.passes.append(seen)
        pending.rows += max((_rows_of(array) for array in batch.inputs.values()), default=1)
        pending.epoch = self._open_epoch or pending.epoch
        self._open_epoch = None

    def add_gradient(self, name: str, gradient: Array) -> None:
        gradients = self._pending.gradients
        gradients[name] = gradients[name] + gradient if name in gradients else gradient

    def stepped(self, rules: dict[str, Rule], rate: float | None, applied: Named | None = None) -> None:
        """Note an optimizer's step, which is an update even if it changes nothing."""
        pending = self._pending
        pending.is_stepped = bool(pending.passes)
        pending.rules.update(rules)
        pending.applied.update(applied or {})
        if pending.rate is None:
            pending.rate = rate

    def scaled_step_ended(self) -> None:
        if self._pending.passes and not self._pending.is_stepped:
            self._pending.is_stepped = self._pending.skipped = True

    def evaluated(self, inputs: Array | None, training: bool, other_weights: Named | None = None) -> None:
        pending = self._pending
        pending.calls += 1
        if pending.calls > _MOST_CALLS and self.updates:
            self._stop()
        if inputs is None or inputs.dtype.kind not in "biuf" or not inputs.size or not self.updates:
            return
        pending.evaluated_rows += _rows_of(inputs)
        if len(pending.evaluations) < _EVALUATIONS_KEPT and inputs.size <= _VALUES_KEPT:
            origin = self._origin if other_weights is None else self._origin_of(other_weights)
            pending.evaluations.append(Evaluation(inputs, training, origin))

    def saved(self) -> None:
        self.poll()
        origin = self._origin
        self._saved_at = self.updates if origin is None else origin.update

    def is_epoch_over(self, epoch: Epoch) -> bool:
        """Call this before a loader gives a batch. It says whether the epoch is to be cut short there."""
        if self._pending.passes:
            self.poll()
        self._open_epoch = epoch
        is_over = self.epoch_limit is not None and self.updates - epoch.began >= self.epoch_limit
        if is_over and self.epoch_limit is not None and self.epoch_limit * self.habits.passes != epoch.length:
            self.was_cut = True
        return is_over

    def poll(self) -> None:
        """Look whether the weights have changed."""
        if self.listener is None or self._met is None or not self.is_on:
            return
        now, statistics = self.listener.read(), self.listener.statistics()
        changed = [name for name in now if name not in statistics and not _is_same(now[name], self._known.get(name))]
        if self._pending.passes and (changed or self._pending.is_stepped):
            self._report(now, changed)
        elif changed and not self.updates:
            self.start.update({name: now[name] for name in changed})
            self.meet(self.listener, replace(self._met, weights=now))
        elif changed:
            self._known, self._origin = now, self._origin_of(now)

    def end(self, finished: bool) -> End:
        """Report what is still pending. This may raise `Stop`."""
        if finished and self.listener is not None and self.listener.borrows and self._pending.passes:
            self._report({}, [])
        elif finished:
            self.poll()
        return End(finished, self._pending.evaluations, self._origin, self._saved_at)

    def setup(self, finished: bool) -> Setup:
        assert self.listener is not None
        habits = self.habits
        is_whole = finished and not self.was_cut
        updates = self.updates if is_whole else habits.planned_updates
        return Setup(
            self.listener.framework,
            self.listener.about(),
            layers=(),
            start=self.start,
            batching=replace(habits.batching(updates, is_whole, self.chance.shuffles > 0), was_cut=self.was_cut),
            updating=replace(habits.updating, rules=habits.rules, rates=habits.rates),
            noise=tuple(habits.noise),
            inference_from=habits.inference_from,
            lines=habits.lines,
            unseen=habits.unseen,
            stopping=habits.stopping,
        )

    def never_updates(self) -> str:
        return (
            f"computes {self.passes} gradients ({self.habits.lines.get('backward')}) and never changes a weight. "
            "Call its optimizer's step after the backward pass."
        )

    def _report(self, now: Named, changed: list[str]) -> None:
        assert self.listener is not None
        pending, self._pending = self._pending, _Pending()
        self._note_habits(pending, changed)
        self.updates += 1
        update = Update(
            pending.passes,
            pending.gradients,
            self._known,
            now,
            applied=pending.applied,
            rules=pending.rules,
            rate=pending.rate,
            precision=self.precision,
            skipped=pending.skipped,
            borrowed=self.listener.borrows,
            origin=self._origin,
            rows=pending.rows,
            evaluations=pending.evaluations,
            evaluated_rows=pending.evaluated_rows,
            evaluated_calls=pending.calls,
            **self._place_in(pending.epoch),
        )
        order = self._ask(update)
        self.epoch_limit = order.epoch_limit
        self.listener.write(order.weights)
        self._known = self._latest = self.listener.read() if order.weights else now
        self._origin = None
        for weights in (now, self._known):
            self._updates_by_checksum[_checksum(weights)] = self.updates
        self.chance.before_update(self.updates)
        if order.stop:
            self._stop()

    def _note_habits(self, pending: _Pending, changed: list[str]) -> None:
        habits = self.habits
        if not self.updates:
            habits.passes, habits.first_epoch = len(pending.passes), pending.epoch
            self._shuffles_at_first = self.chance.shuffles
        if pending.epoch and pending.epoch.line:
            habits.lines.setdefault("batches", pending.epoch.line)
        habits.shuffles_later = self.chance.shuffles > self._shuffles_at_first
        if pending.rate is not None:
            habits.rates[self.updates] = pending.rate
        rules = pending.rules
        if not pending.is_stepped or not rules:
            rules = dict.fromkeys(changed, Rule(BY_HAND, {}))
        habits.rules = {**rules, **habits.rules}

    def _place_in(self, epoch: Epoch | None) -> dict[str, Any]:
        if epoch is None:
            return {}
        length = UNKNOWN_LENGTH if epoch.length is None else epoch.length // self.habits.passes
        return {"epoch_length": length, "epoch_position": self.updates - epoch.began}

    def _ask(self, event: Met | Update) -> Order:
        self._wire.send(event)
        order: Order = self._wire.receive()
        return order

    def _stop(self) -> None:
        self.is_stopped, self.is_on = True, False
        raise Stop

    def _origin_of(self, weights: Named) -> Origin | None:
        """Two biases may be split otherwise on the other side, so only matrices count."""
        used, latest = ([array for array in named.values() if array.ndim > 1] for named in (weights, self._latest))
        if [array.shape for array in used] != [array.shape for array in latest]:
            return None
        distance = float(np.sqrt(sum(np.square(old - new, dtype=float).sum() for old, new in zip(used, latest))))
        return Origin(self._updates_by_checksum.get(_checksum(weights)), distance) if distance else None


def _rows_of(array: Array) -> int:
    return int(np.prod(array.shape[:2]))


def _is_same(now: Array, known: Array | None) -> bool:
    return known is None or now.tobytes() == known.tobytes()


def _checksum(weights: Named) -> int:
    checksum = 0
    for array in weights.values():
        if array.ndim > 1:
            checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return checksum
