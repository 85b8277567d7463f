"""A model under `fit` or `train_on_batch`, kept so that it and its loss can be called again to explain a difference."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from ....training import nests
from ....training.listeners.keras_fit import is_arrays
from ....training.listeners.keras_noise import is_of_keras
from ....training.record import Setup
from ....weights.record import WeightedLayer, tensors_of
from ..weights import weighted_layers
from .compiled import Example, as_example, compiled_trainee
from .trainee import MENDABLE, KerasTrainee, left_as_it_is


def has_own_step(model: Any) -> bool:
    return not is_of_keras(type(model).train_step)


def further_layers(
    model: Any, call: Callable[[], object], known: tuple[WeightedLayer, ...], names: Mapping[int, str]
) -> tuple[WeightedLayer, ...]:
    """Return the layers that are not yet known. `names` has those of the variables, by their ids."""
    with left_as_it_is(model):
        layers = weighted_layers(model, call, names)
    return tuple(layer for layer in layers if layer.tensors.keys().isdisjoint(tensors_of(known)))


def first_example(given: dict[str, Any]) -> Example:
    """Return the first batch that `fit` is given. A generator is replaced by one that still gives that batch."""
    x = given["x"]
    if is_arrays(x):
        whole = as_example(x, given["y"], given["sample_weight"])
        example: Example = nests.mapped(lambda _, array: array[: given["batch_size"] or 32], whole, "")
        return example
    first = x[0] if hasattr(x, "on_epoch_end") else next(iter(x))
    if isinstance(x, Iterator):
        given["x"] = (item for item in itertools.chain([first], x))
    return as_example(*first) if isinstance(first, tuple | list) else as_example(first)


class FitReplay:
    """Making it builds the model."""

    def __init__(self, keras: Any, model: Any, example: Example, class_weight: Any) -> None:
        self._example = as_example(*example)
        self._is_callable = not has_own_step(model) or type(model).call is not keras.Model.call
        self._trainee = compiled_trainee(keras, model, self._example, class_weight) if self._is_callable else None

    def call(self) -> None:
        if self._trainee:
            self._trainee.eagerly(nests.flat(self._example[0], "x"), False)

    def trainee(self, setup: Setup) -> KerasTrainee | None:
        trainee = self._trainee
        if trainee is None or not setup.batching.batches:
            return None
        trainee.start |= setup.start
        trainee.load(trainee.start)
        unseen = dict(setup.unseen)
        if has_own_step(trainee.model):
            unseen["loss"] = "has a train_step of its own, whose loss cannot be called again"
        described = trainee.described(setup.batching, setup.updating)
        trainee.setup = replace(setup.with_model_of(described, unseen=unseen), mendable=MENDABLE)
        return trainee
