"""Training through a side's own forward and backward pass."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .....cases.dtypes import Array
from .....reports.impact.cells import Checkpoint
from ..auc import DECIMALS, Ranking
from .classifier import Parameters
from .jobs import Job, Layer
from .plan import Plan

_RATE, _MOMENTUM, _MEMORY = 0.02, 0.9, 0.999
# Where the held-out AUC is taken, as shares of the updates: more often early, where the curve bends.
_CHECKPOINTS = (0, 1 / 24, 1 / 12, 1 / 6, 1 / 3, 2 / 3, 1)


@dataclass(frozen=True)
class Trained:
    parameters: Parameters
    logits: Array  # of the held-out sequences
    learning: list[Checkpoint]
    skipped: int = 0  # updates whose gradients were not finite


def usable(logits: Array) -> Array:
    """A prediction that is no number says nothing, so it counts as a probability of 0.5."""
    return np.where(np.isfinite(logits), logits, 0.0)


def serve(plan: Plan, layer: Layer, parameters: Parameters) -> Job[Trained]:
    return Trained(parameters, (yield from plan.classifier.logits(layer, parameters, plan.held_out)), [])


def train(plan: Plan, layer: Layer, after_update: Callable[[], None] = lambda: None) -> Job[Trained]:
    """Adam, with a rate that falls to zero so that the last batches do not decide the result."""
    updates, parameters = len(plan.batches), dict(plan.start)
    checkpoints = {round(share * updates) for share in _CHECKPOINTS}
    mean, square = ({name: np.zeros_like(value) for name, value in parameters.items()} for _ in range(2))
    learning, skipped = [], 0
    for update in range(updates + 1):
        if update in checkpoints:
            logits = yield from plan.classifier.logits(layer, parameters, plan.held_out)
            auc = Ranking(usable(logits), plan.held_out.labels).auc()
            learning.append(Checkpoint(update=update, auc=round(auc, DECIMALS)))
        if update == updates:
            break
        gradients = yield from plan.classifier.gradients(layer, parameters, plan.training[plan.batches[update]])
        after_update()
        if not all(np.isfinite(gradient**2).all() for gradient in gradients.values()):
            skipped += 1
            continue
        taken = update + 1 - skipped
        rate = _RATE * (1 - update / updates) * (1 - _MEMORY**taken) ** 0.5 / (1 - _MOMENTUM**taken)
        for name, gradient in gradients.items():
            mean[name] = _MOMENTUM * mean[name] + (1 - _MOMENTUM) * gradient
            square[name] = _MEMORY * square[name] + (1 - _MEMORY) * gradient**2
            parameters[name] = parameters[name] - rate * mean[name] / (np.sqrt(square[name]) + 1e-8)
    return Trained(parameters, logits, learning, skipped)
