"""What an output is: logits, or what a softmax or a sigmoid makes of them. A loss may apply the rest."""

from dataclasses import dataclass

import numpy as np

from ....cases.dtypes import Array

_RANKS = {"": 0, "log-softmax": 1, "softmax": 2, "sigmoid": 2}
_SMALLEST = 1e-30


@dataclass(frozen=True)
class Activation:
    kind: str = ""  # none
    axis: int = -1

    @property
    def rank(self) -> int:
        """How far it has come from the logits."""
        return _RANKS[self.kind]

    @property
    def result(self) -> str:
        return ("logits", "log-probabilities", "probabilities")[self.rank]

    def of(self, logits: Array) -> Array:
        if self.kind == "sigmoid":
            return np.asarray(np.exp(-np.logaddexp(0, -logits)))
        if not self.kind:
            return logits
        shifted = logits - logits.max(self.axis, keepdims=True)
        logarithm: Array = shifted - np.log(np.exp(shifted).sum(self.axis, keepdims=True))
        return np.exp(logarithm) if self.kind == "softmax" else logarithm

    def logits(self, output: Array) -> Array:
        if self.rank < 2:
            return output
        logarithm: Array = np.log(output.clip(_SMALLEST))
        return logarithm - np.log((1 - output).clip(_SMALLEST)) if self.kind == "sigmoid" else logarithm

    def pulled_back(self, gradient: Array, output: Array) -> Array:
        """From the gradient at the output to that at the logits."""
        if self.kind == "sigmoid":
            return np.asarray(gradient * output * (1 - output))
        if self.kind == "softmax":
            return np.asarray(output * (gradient - (gradient * output).sum(self.axis, keepdims=True)))
        if self.kind == "log-softmax":
            return np.asarray(gradient - np.exp(output) * gradient.sum(self.axis, keepdims=True))
        return gradient

    def pushed(self, gradient: Array, output: Array) -> Array:
        """A gradient at the output that is this one at the logits. Under a softmax, it has to sum to zero."""
        if self.rank < 2:
            return gradient
        slope = output * (1 - output) if self.kind == "sigmoid" else output
        return np.asarray(gradient / slope.clip(_SMALLEST))


def activation_of(output: Array, stretched: Array) -> Activation:
    """`stretched` is the same output with far larger weights, which only a sigmoid keeps between 0 and 1."""
    axes = [axis for axis in reversed(range(output.ndim)) if output.shape[axis] > 1]
    for axis in axes:
        if output.min() >= 0 and np.allclose(output.sum(axis), 1, atol=1e-4):
            return Activation("softmax", axis)
        if output.max() <= 0 and np.allclose(np.exp(output).sum(axis), 1, atol=1e-4):
            return Activation("log-softmax", axis)
    if 0 < output.min() <= output.max() <= 1 and 0 <= np.nanmin(stretched) <= np.nanmax(stretched) <= 1:
        return Activation("sigmoid")
    return Activation()
