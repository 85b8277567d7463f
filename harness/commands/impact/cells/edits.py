"""Edits around a side that reproduce a convention, or undo it. Gradients pass back through each."""

from dataclasses import replace

import numpy as np

from .....cases.dtypes import Array, rounded
from .....cases.problem import Outputs, Problem, Weights, named, torch_key
from .....implementations.conventions.catalogue import given_gradients, in_use, undone, undone_gradients
from .....implementations.conventions.layout import MixUp
from .....implementations.conventions.switches import Conventions
from .....implementations.reference.misreadings import misplaced_rows
from .jobs import Job, Layer


def with_weights_edited(layer: Layer, of_a: Conventions, of_b: Conventions, cell: str) -> Layer:
    """B with the weights that undo its own conventions and reproduce those of A."""

    def there(weights: Weights) -> Weights:
        return undone(in_use(weights, cell, of_a), cell, of_b).like(weights)

    def back(gradients: Weights) -> Weights:
        return given_gradients(undone_gradients(gradients, cell, of_b), cell, of_a)

    def edited(problem: Problem) -> Job[Outputs]:
        weights = tuple(there(one).map(lambda array: rounded(array, problem.dtype)) for one in problem.weights)
        outputs = yield from layer(replace(problem, weights=weights))
        if problem.cotangents is None:
            return outputs
        gradients = [
            Weights(**{name: outputs[f"d_{torch_key(name, index, 1)}"] for name in one.arrays()})
            for index, one in enumerate(weights)
        ]
        return outputs | named([back(one) for one in gradients], 1, "d_")

    return edited


def with_axes_restored(layer: Layer, mix_up: MixUp) -> Layer:
    """Move the rows of x so that the side's own mistake moves them back.

    No lengths go along: the side would apply them to the wrong axis, and a forward RNN's real steps need none.
    """

    def restored(problem: Problem) -> Job[Outputs]:
        shape = (problem.batch, problem.steps) if mix_up.swaps else (problem.steps, problem.batch)
        rows = misplaced_rows(*shape, mix_up)

        def there(data: Array) -> Array:
            return data.reshape(rows.size, -1)[np.argsort(rows, axis=None)].reshape(*shape, -1)

        moved = replace(problem, x=there(problem.x), lengths=None)
        if problem.cotangents:
            zeros = {name: np.zeros(size) for name, size in moved.output_shapes.items()}
            moved = replace(moved, cotangents=zeros | {"y": there(problem.cotangents["y"])})
        outputs = yield from layer(moved)
        return outputs | {"y": outputs["y"].reshape(rows.size, -1)[rows]}

    return restored
