"""A compiled Keras model as a trainee."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ....programs.trees import as_array
from ....training import nests
from ....training.listeners.keras_optimizers import clipping_of, rates_of, rules_of
from ....training.record import Updating
from .backends import Tensors, backend_of
from .trainee import KerasTrainee

Example = tuple[Any, Any, Any]  # one batch: x, y and sample_weight, each a nest of arrays or None


def as_example(*parts: Any) -> Example:
    x, y, weights = (_numpy(part) for part in (*parts, None, None)[:3])
    return x, y, weights


def _numpy(nest: Any) -> Any:
    is_numbers = isinstance(nest, list) and nest and not hasattr(nest[0], "shape")
    if is_numbers:
        return np.asarray(nest)
    return nests.mapped(lambda _, array: array if isinstance(array, np.ndarray) else as_array(array), nest, "")


def compiled_trainee(keras: Any, model: Any, example: Example, class_weight: Any = None) -> KerasTrainee:
    """It is built, if it was not."""
    x, y, weights = example

    def call(inputs: Tensors, training: bool) -> Any:
        options = {"training": training} if getattr(model, "_call_has_training_arg", True) else {}
        return model(nests.filled(x, "x", inputs), **options)

    def loss(inputs: Tensors, labels: Tensors, returned: Any) -> Any:
        sample_weight = nests.filled(weights, "sample_weight", labels)
        if class_weight:
            sample_weight = backend.tensor(_by_class(as_array(labels["y"]), class_weight))
        return model.compute_loss(nests.filled(x, "x", inputs), nests.filled(y, "y", labels), returned, sample_weight)

    backend = backend_of(keras, model)
    if not model.built or not all(layer.built for layer in model.layers):
        call({name: backend.tensor(array) for name, array in nests.flat(x, "x").items()}, False)
    return KerasTrainee(model, call, loss, getattr(model, "optimizer", None))


def _by_class(y: Any, class_weight: Mapping[int, float]) -> Any:
    if y.ndim > 1:
        y = y.argmax(-1) if y.shape[-1] > 1 else y[..., 0]
    return np.vectorize(lambda label: float(class_weight.get(round(label), 1.0)))(y)


def updating_of(trainee: KerasTrainee) -> Updating:
    optimizer = trainee.optimizer
    rules, rates = rules_of(optimizer, trainee.trained), rates_of(optimizer, None)
    return Updating(rules, rates, clipping_of(optimizer), schedule_is_known=True)
