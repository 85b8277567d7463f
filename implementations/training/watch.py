"""A script's own training loop, followed from outside.

No update is ever applied. After the first few the model is not run either: it returns what it returned before, so the
loop races through its epochs, and shows its batches, its modes and its schedule. Two made-up gradients, one tiny and
one huge, show what the loop does to gradients on their way to the optimizer.
"""

import ast
import sys
import time
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import numpy as np

from . import places
from .record import EACH_NORM, FOREVER, GLOBAL_NORM, VALUE, Batch, Batching, CannotWatch, Clipping, Named

PROBED = 4  # updates: a real one, the tiny gradient, the huge one, and one to see what is left of that
MOST_VALUES = 64_000_000  # of the batches that are kept
_TINY, _HUGE = 1e-7, 1e6
_MOST_PASSES = 256
_LEAST_SECONDS, _SHARE_OF_START = 1.5, 0.25


class Stop(BaseException):
    """Ends the script. Its own `except Exception` does not catch it."""


class Budget:
    """CPU time for looking further, in proportion to what the script took to get here."""

    def __init__(self) -> None:
        spent = time.process_time()
        self._end = spent + max(_LEAST_SECONDS, _SHARE_OF_START * spent)
        self._deadline = time.monotonic() + 20 * (self._end - spent)  # a loader may wait for other processes
        self._values = 0

    def count(self, batch: Batch) -> None:
        self._values += sum(array.size for array in (*batch.inputs.values(), *batch.labels.values()))

    @property
    def spent(self) -> bool:
        return time.process_time() > self._end or time.monotonic() > self._deadline or self._values > MOST_VALUES


@dataclass
class Watch:
    steps: int  # the fewest updates to follow
    updates: int = 0
    batches: list[Batch] = field(default_factory=list)
    rates: dict[int, float] = field(default_factory=dict)
    passes: int = 0
    inference_from: int | None = None
    gain: float = 1.0
    clipping: Clipping = field(default_factory=Clipping)
    lost: set[str] = field(default_factory=set)  # tensors whose gradients do not reach the optimizer
    accumulates: bool = False
    left_loop: bool = False
    may_end_early: bool = False
    files: list[str] = field(default_factory=list)  # of the user's code that trains
    backward_line: str = ""
    _pending: int = 0  # backward passes since the last update
    _sent: Named = field(default_factory=dict)
    _seen: Named = field(default_factory=dict)
    _budget: Budget | None = None

    @property
    def is_racing(self) -> bool:
        return self.updates >= PROBED

    @property
    def is_between_updates(self) -> bool:
        return self.updates > 0 and self._pending == 0

    def before_forward(self) -> None:
        if self.updates >= max(self.steps, PROBED):
            self._budget = self._budget or Budget()
            if self._budget.spent:
                raise Stop

    def at_backward(self, batch: Batch, training: bool) -> None:
        if not self.batches:
            self.find_loop()
        if self._pending == 0:
            self.read_probe()
        if self._pending >= _MOST_PASSES:
            raise CannotWatch(
                f"computes {_MOST_PASSES} gradients ({self.backward_line}) and never calls an optimizer's step. Call "
                "it; and if the script updates the weights by hand, use the framework's SGD for that."
            )
        if not training and self.inference_from is None:
            self.inference_from = self.updates
        if self._budget:
            self._budget.count(batch)
        self._pending += 1
        self.batches.append(batch)

    def probe(self, shapes: dict[str, tuple[int, ...]]) -> Named | None:
        """The gradients to give the loop in this pass, if it is one that probes."""
        size = {1: _TINY, 2: _HUGE}.get(self.updates)
        if size is None:
            return None
        stream = np.random.default_rng(0)
        probes = {name: size * stream.uniform(1, 2 + k, shape) for k, (name, shape) in enumerate(shapes.items())}
        self._sent = {name: probe * self._pending for name, probe in probes.items()}
        return probes

    @property
    def is_probing(self) -> bool:
        return bool(self._sent)

    def at_update(self, rate: float, gradients: Named) -> None:
        """Called for each optimizer. The gradients are needed only while it `is_probing`."""
        self._seen |= gradients
        if self._pending:
            self.rates[self.updates] = rate
            self.passes = self.passes or self._pending
            self.updates += 1
            self._pending = 0

    def read_probe(self) -> None:
        sent, seen = self._sent, self._seen
        self._sent, self._seen = {}, {}
        arrived = [name for name in sent if name in seen and seen[name].any()]
        if self.updates == 2:
            self.lost = {name for name in sent if name in seen and name not in arrived}
        if not arrived:
            return
        ratios = [float(np.linalg.norm(seen[name]) / np.linalg.norm(sent[name])) for name in arrived]
        if self.updates == 2:
            self.gain = float(f"{np.median(ratios):.4g}")
        elif min(ratios) < 0.5 * self.gain:
            clipped = [name for name, ratio in zip(arrived, ratios) if ratio < 0.5 * self.gain]
            self.clipping = _clipping_shown_by([seen[name] for name in clipped])

    def find_loop(self, stops: bool = True) -> None:
        """It `stops` the script when that leaves its loop: what follows is meant for a model that has been trained."""
        self.files = places.user_files()
        self.backward_line = places.here()
        found = places.training_statement()
        if found is None:
            return
        frame, statement = found
        leaves = any(isinstance(node, ast.Break | ast.Return | ast.While) for node in ast.walk(statement))
        self.may_end_early = leaves or bool(places.line_with(r"EarlyStop|max_time", self.files))
        inside = places.lines_of(statement)
        is_raising = False

        def follow(frame: FrameType, event: str, detail: Any) -> Any:
            nonlocal is_raising
            if event == "exception":
                is_raising = not issubclass(detail[0], StopIteration)
            elif event == "line" and frame.f_lineno in inside:
                is_raising = False
            elif self.updates and not is_raising:
                self.left_loop = True
                sys.settrace(None)
                if stops:
                    raise Stop
            return follow

        sys.settrace(lambda *_: None)
        frame.f_trace = follow

    def batching(self, inputs: list[str], labels: list[str], **known: Any) -> Batching:
        """With only the named arrays."""
        batches = [Batch(_only(one.inputs, inputs), _only(one.labels, labels)) for one in self.batches]
        batches = [one for one in batches if len(one.inputs) + len(one.labels) == len(inputs) + len(labels)]
        is_whole = self.left_loop and not self.may_end_early
        updates = self.updates if is_whole else None
        return Batching(batches, is_whole, passes=self.passes, updates=updates, may_be_time_major=True, **known)

    def rates_if_constant(self, changers: str) -> dict[int, float]:
        """With the rest of the training, if nothing in the script could change the rate later."""
        if self.left_loop or len(set(self.rates.values())) > 1 or places.line_with(changers, self.files):
            return self.rates
        return self.rates | {FOREVER: self.rates[0]}

    def unseen(self) -> dict[str, str]:
        if self.updates >= PROBED - 1:
            return {}
        return {"gradients": f"makes only {self.updates} of the {PROBED - 1} updates that show what its loop does"}


def _only(arrays: Named, names: list[str]) -> Named:
    return {name: arrays[name] for name in names if name in arrays}


def _clipping_shown_by(gradients: list[Any]) -> Clipping:
    largest = max(float(gradient.max()) for gradient in gradients)
    norms = [float(np.linalg.norm(gradient)) for gradient in gradients]
    if all(np.allclose(gradient, largest, rtol=1e-4, atol=0) for gradient in gradients):
        kind, limit = VALUE, largest
    elif len(norms) > 1 and np.allclose(norms, norms[0], rtol=1e-4, atol=0):
        kind, limit = EACH_NORM, norms[0]
    else:
        kind, limit = GLOBAL_NORM, float(np.linalg.norm(norms))
    return Clipping(kind, float(f"{limit:.4g}"))


def of_each_example(arrays: list[Named], inputs: list[Named]) -> list[str]:
    """The names of those that come with the examples, and are no constants such as the weights of classes."""
    first = arrays[0]
    shapes = [[array.shape for array in one.values()] for one in inputs]
    alike = [one for one, shape in zip(arrays, shapes) if shape == shapes[0]]
    sizes = {size for shape in shapes[0] for size in shape[:2]}
    large = [name for name, array in first.items() if array.ndim and any(array.size % n == 0 for n in sizes if n)]
    varying = [name for name in large if any(not np.array_equal(one.get(name, 0), first[name]) for one in alike)]
    return varying or [name for name in large if first[name].shape[0] in sizes]
