"""One side, called on the common batches, and with its outputs under A's names and in A's layout."""

from dataclasses import dataclass, field

import numpy as np

from ....cases.dtypes import Array
from ....implementations.training.record import Batch, Loss, Named
from .activations import Activation
from .conversions import Conversion
from .learners import Learner
from .rows import Examples, Placing, resized


@dataclass(frozen=True)
class Output:
    name: str  # the side's own
    shape: tuple[int, ...]  # as the side returns it
    placing: Placing
    convert: Conversion  # of its rows, to the common layout
    common: tuple[int, ...]  # the shape there
    activation: Activation = field(default_factory=Activation)


@dataclass
class View:
    learner: Learner
    examples: Examples
    batches: list[Batch]
    copies: int  # of each common example in its batches, which keep the size that its recorded loss needs
    own_outputs: Named = field(default_factory=dict)  # on the first batch
    outputs: dict[str, Output] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return int(self.batches[0].inputs[self.examples.main].shape[self.examples.axis])

    def rows_of(self, name: str) -> Array:
        """Of one of its own outputs."""
        array = self.own_outputs[name]
        return self.placing_of(name).rows(array, self.size)[:: self.copies]

    def placing_of(self, name: str) -> Placing:
        return Placing.of(self.own_outputs[name].shape, self.size, self.examples.axis)

    def common(self, own: Named) -> Named:
        return {key: self._common(output, own[output.name]) for key, output in self.outputs.items()}

    def own(self, common: Named, rest: Named) -> Named:
        """The inverse of `common`. What that leaves out is taken from `rest`."""
        own = {name: array.astype(np.float32) for name, array in rest.items()}
        for key, output in self.outputs.items():
            count = int(np.prod(output.shape))
            rows = output.placing.rows(np.arange(1, count + 1).reshape(output.shape), self.size)
            places = resized(output.convert(rows), (self.size, *output.common[1:]))
            flat = np.concatenate([[0], own[output.name].ravel()])
            flat[places] = common[key].repeat(self.copies, axis=0)
            own[output.name] = flat[1:].reshape(output.shape).astype(np.float32)
        return own

    def loss_at(self, logits: Named, activations: dict[str, Activation], batch: Batch) -> Loss:
        """As the optimizer gets it, and with its gradient at the logits."""
        outputs = {key: activations[key].of(values) for key, values in logits.items()}
        loss: Loss = self.learner.ask("loss", batch, self.own(outputs, self.own_outputs))
        setup = self.learner.setup
        factor = setup.batching.passes
        gradient = {}
        for key, values in self.common(loss.gradient).items():
            gradient[key] = factor * self.copies * activations[key].pulled_back(values, outputs[key])
        return Loss(factor * loss.value, gradient, {name: factor * one for name, one in loss.penalty.items()})

    @property
    def activations(self) -> dict[str, Activation]:
        return {key: output.activation for key, output in self.outputs.items()}

    def _common(self, output: Output, array: Array) -> Array:
        rows = output.placing.rows(array, self.size)[:: self.copies]
        return resized(output.convert(rows), output.common).astype(float)
