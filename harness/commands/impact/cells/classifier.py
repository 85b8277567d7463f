"""The model: the RNN, then a linear head on each sequence's last real step."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from .....cases.case import GATES, Case
from .....cases.dtypes import Array, rounded
from .....cases.layouts import swap_major
from .....cases.problem import Problem, Weights, named, torch_key
from .data import Dataset
from .jobs import Job, Layer

# The RNN's weights by torch's names, `head` [H] and `offset` [].
Parameters: TypeAlias = dict[str, Array]


@dataclass(frozen=True)
class Classifier:
    shape: Case  # the cell, the dtype and the sizes of every call
    takes_lengths: bool  # without them a forward RNN runs on over the padding, which the head never reads

    def initial(self, stream: np.random.RandomState) -> Parameters:
        """Uniform in ±1/√H, as torch starts."""
        shape, rows = self.shape, len(GATES[self.shape.cell]) * self.shape.hidden

        def draw(*size: int) -> Array:
            return stream.uniform(-1, 1, size) / shape.hidden**0.5  # type: ignore[no-any-return]

        layers = [
            Weights(draw(rows, shape.input_of(n)), draw(rows, shape.hidden), *(draw(2, rows) if shape.bias else ()))
            for n in range(shape.layers)
        ]
        return named(layers, 1) | {"head": draw(shape.hidden), "offset": np.zeros(())}

    def logits(self, layer: Layer, parameters: Parameters, data: Dataset) -> Job[Array]:
        """[N]. The last batch is filled up from the first, because a new shape may cost a compilation."""
        size, parts = self.shape.batch, []
        for start in range(0, len(data), size):
            batch = data[np.arange(start, start + size) % len(data)]
            outputs = yield from layer(self._problem(parameters, batch))
            parts.append(_last(outputs["y"], batch) @ parameters["head"] + parameters["offset"])
        return np.concatenate(parts)[: len(data)]

    def gradients(self, layer: Layer, parameters: Parameters, batch: Dataset) -> Job[Parameters]:
        """Of the mean cross-entropy. The RNN's are the side's own."""
        problem = self._problem(parameters, batch)
        last = _last((yield from layer(problem))["y"], batch)
        logits = last @ parameters["head"] + parameters["offset"]
        errors = np.exp(-np.logaddexp(0, -logits)) - batch.labels
        cotangents = {name: np.zeros(shape) for name, shape in problem.output_shapes.items()}
        # Divided by the batch size only afterwards, so that float16 does not underflow.
        d_last = np.nan_to_num(np.outer(errors, parameters["head"]))
        cotangents["y"][batch.lengths - 1, np.arange(len(batch))] = rounded(d_last, problem.dtype)
        outputs = yield from layer(replace(problem, cotangents=cotangents))
        sums = {name: np.asarray(outputs[f"d_{name}"], np.float64) for name in named(problem.weights, 1)}
        sums |= {"head": errors @ last, "offset": errors.sum()}
        return {name: total / len(batch) for name, total in sums.items()}

    def _problem(self, parameters: Parameters, batch: Dataset) -> Problem:
        shape = self.shape
        names = ("w_ih", "w_hh", "b_ih", "b_hh")[: 4 if shape.bias else 2]
        weights = tuple(Weights(*(parameters[torch_key(name, n, 1)] for name in names)) for n in range(shape.layers))
        lengths = batch.lengths if self.takes_lengths else None
        problem = Problem(shape.cell, shape.dtype, swap_major(batch.x), weights, lengths=lengths)
        return problem.map(lambda array: rounded(array, shape.dtype))


def _last(y: Array, batch: Dataset) -> Array:
    """[B, H] from y [T, B, H]."""
    return np.asarray(y[batch.lengths - 1, np.arange(len(batch))], np.float64)
