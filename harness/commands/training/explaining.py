"""A gap in the outputs is handed to `compare`. Both models are then programs of the same inputs and outputs."""

import copy

import numpy as np

from ....cases.errors import UsageError
from ....cases.problem import Outputs
from ....implementations.layers.tensors import Found
from ....implementations.programs.driver import Driver
from ....implementations.programs.program import Description, Program, TensorSpec
from ....implementations.programs.trees import Inputs
from ....implementations.training.record import Named
from ....reports.result import Cause, Comparison
from ....reports.words import place
from ...opening.side import Side
from ...opening.workers.runner import InProcess
from ...settings import Settings
from .conversions import Conversion, derivations
from .findings import Finding, Outcome
from .learners import Failed
from .pair import Pair

_CASES = 12
# The first two come from how the models are called here, and the last is the gradients stage's.
_NOT_OF_THE_FORWARD_STAGE = ("fixed-size", "different-weights", "backward-only")


def findings_of_compare(pair: Pair, outcome: Outcome) -> list[Finding]:
    """Where it names no cause, it may still say where the two part."""
    from ..compare.run import run_comparison  # only now, since most runs do without it

    sides = [_side(pair, k) for k in (0, 1)]
    try:
        result = run_comparison(sides[0], sides[1], _settings(pair))
    except UsageError:
        return []
    finally:
        pair.load(pair.generic)
    if result.location:
        outcome.notes.append(place(result.location))
    return _findings(pair, result)


def findings_of_check(pair: Pair) -> list[Finding]:
    """For models that cannot be given the same weights: what `check` finds in B, and not in A."""
    from ..check.run import run_check

    found = []
    for k in (0, 1):
        try:
            found.append(_findings(pair, run_check(_side(pair, k), _settings(pair))))
        except UsageError:
            return []
    return [finding for finding in found[1] if finding.cause not in [other.cause for other in found[0]]]


def _settings(pair: Pair) -> Settings:
    return Settings(cases=_CASES, layout="batch-major", data=_Model(pair, 0).example)


def _side(pair: Pair, side: int) -> Side:
    label = pair.learners[side].label
    return Side(label, InProcess(Driver(_Model(pair, side))), {}, label, user_code=True, own_weights=True)


def _findings(pair: Pair, result: Comparison) -> list[Finding]:
    return [_as_of_b(pair, cause) for cause in result.causes if cause.id not in _NOT_OF_THE_FORWARD_STAGE]


def _as_of_b(pair: Pair, cause: Cause) -> Finding:
    if cause.side.startswith(pair.a.label) and not cause.side.startswith(pair.b.label):
        return Finding(cause.id, f"differs from {pair.a.label}, which {cause.summary}", cause.fix, cause.value)
    return Finding(cause.id, cause.summary, cause.fix, cause.value)


class _Model(Program):
    """It takes batches of the one shape that both sides are known to accept. Lengths and masks follow from those."""

    def __init__(self, pair: Pair, side: int) -> None:
        self._pair, self._side = pair, side
        self._learner, self._view = pair.learners[side], pair.views[side]
        self._weights = pair.generic[side]
        self._loaded: list[Named] = []  # shared with its twins
        giver = pair.feeding.giver
        self._rows = {name: rows[: self._view.size // self._view.copies] for name, rows in giver.first.items()}
        self._derived: dict[str, Conversion] = {}
        for name in giver.inputs:
            for derive in derivations(giver.first[giver.main], giver.first[name]) if name != giver.main else ():
                self._derived[name] = derive
        self.example = {name: self._rows[name] for name in giver.inputs if name not in self._derived}

    def describe(self) -> Description:
        own: Description = self._learner.ask("ask_program", "describe") or Description(())
        specs = tuple(TensorSpec(name, array.dtype.name, array.shape) for name, array in self.example.items())
        return Description(
            specs,
            framework=own.framework,
            precision=own.precision,
            tables=own.tables,
            bidirectional=own.bidirectional,
            padding_value=own.padding_value,
            weight_bytes=own.weight_bytes,
        )

    def run(self, inputs: Inputs) -> Outputs:
        pair, view = self._pair, self._view
        if any(inputs[name].shape != array.shape for name, array in self.example.items()):
            raise Failed("It takes only batches of the shape that it trains on.")
        rows: Named = self._rows | inputs
        rows |= {name: derive(rows[pair.feeding.giver.main]) for name, derive in self._derived.items()}
        order = pair.feeding.order(rows)
        rows = {name: array[order.repeat(view.copies)] for name, array in rows.items()}
        batch = view.examples.as_batch(rows if self._side == pair.giver else pair.feeding.converted(rows))
        self._load()
        outputs = view.common(self._learner.ask("outputs", batch.inputs, False))
        lifted = {key: pair.lifted(self._side, key, values) for key, values in outputs.items()}
        return {key: values[np.argsort(order)].astype(np.float32) for key, values in lifted.items()}

    def about(self) -> dict[str, str]:
        return dict(self._learner.setup.about)

    def weights(self) -> Outputs:
        return {name: values.astype(np.float32) for name, values in self._weights.items()}

    def with_weights(self, weights: Outputs) -> Program:
        changed = copy.copy(self)
        changed._weights = self._weights | weights
        return changed

    def find_layers(self) -> Found | None:
        self._load()
        found: Found | None = self._learner.ask("ask_program", "find_layers")
        return found

    def _load(self) -> None:
        if not self._loaded or self._loaded[0] is not self._weights:
            self._learner.ask("load", self._weights)
            self._loaded[:] = [self._weights]
