"""One side of a training comparison, taken apart into functions. Each framework has a subclass."""

from __future__ import annotations

from typing import TYPE_CHECKING, Callable

import numpy as np

from .record import Batch, Course, Loss, Mending, Named, Setup

if TYPE_CHECKING:
    from ..programs.program import Program

Step = Callable[[Named, float], None]  # makes one update, from gradients and a learning rate
_GRADIENTS_KEPT = 5


class Trainee:
    """Dropout is off in all of its verbs, and only `load` and `mend` leave anything changed."""

    setup: Setup
    start: Named  # its weights before the first update

    def weights(self) -> Named:
        raise NotImplementedError

    def load(self, weights: Named) -> None:
        """Give some of its tensors other values."""
        raise NotImplementedError

    def outputs(self, inputs: Named, training: bool) -> Named:
        raise NotImplementedError

    def gradients(self, inputs: Named, cotangents: Named, training: bool) -> Named:
        """Of every tensor that can be trained, from those of the outputs."""
        raise NotImplementedError

    def loss(self, batch: Batch, outputs: Named) -> Loss:
        """As if the model had returned these outputs."""
        raise NotImplementedError

    def new_optimizer(self) -> Step:
        """Like its own, before the first update and without clipping."""
        raise NotImplementedError

    def mend(self, mending: Mending) -> None:
        """Follow what `mending` says of the model. To mend it twice with `swapped_axes` undoes that."""
        raise NotImplementedError

    def program(self) -> Program | None:
        """The model, for what only a program can tell: its recurrent layers and its inner tensors."""
        return None

    def follow(self, batch: Batch, gradients: list[Named], rate: float) -> Named:
        """The change of the weights under given gradients, to which its own penalty is added."""
        before, step = self.weights(), self.new_optimizer()
        outputs = self.outputs(batch.inputs, True)
        has_penalty = True
        try:
            for given in gradients:
                penalty = self.loss(batch, outputs).penalty if has_penalty else {}
                has_penalty = bool(penalty)
                step(_added(given, penalty), rate)
            return self._change_since(before)
        finally:
            self.load(before)

    def train(self, batches: list[Batch]) -> tuple[Course, list[Named]]:
        """One update for each batch, as its own loop would make them; and the gradients of each."""
        before, step, updating = self.weights(), self.new_optimizer(), self.setup.updating
        factor = self.setup.batching.passes
        losses, history = [], []
        left_over: Named = {}
        try:
            for update, batch in enumerate(batches):
                loss = self.loss(batch, self.outputs(batch.inputs, True))
                gradients = _added(self.gradients(batch.inputs, loss.gradient, True), loss.penalty)
                gradients = {name: factor * gradient for name, gradient in gradients.items()}
                losses.append(factor * loss.value)
                history.append(gradients)
                gradients = updating.clipping.applied(_added(gradients, left_over))
                step(gradients, updating.rate_at(update))
                if updating.accumulates:
                    left_over = gradients
            return Course(losses, self._change_since(before)), history[:_GRADIENTS_KEPT]
        finally:
            self.load(before)

    def _change_since(self, before: Named) -> Named:
        return {name: np.subtract(after, before[name], dtype=np.float64) for name, after in self.weights().items()}


def _added(gradients: Named, others: Named) -> Named:
    return {name: gradient + others.get(name, 0.0) for name, gradient in gradients.items()}
