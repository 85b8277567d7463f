"""A Keras model that is given compiled, or with its loss and its optimizer, and no `fit`."""

import importlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from .....cases.errors import UsageError
from ....layers.tensors import first_sentence
from ....training import nests
from ....training.record import Batching
from .. import live
from ..file import read_config
from ..runtime import Keras
from .backends import Tensors
from .compiled import compiled_trainee, updating_of
from .replay import has_own_step
from .trainee import KerasTrainee


def from_objects(model: Any, loss: Any, optimizer: Any, batching: Batching) -> KerasTrainee:
    """Without a loss, it is the compiled one. A loss is called as Keras's are: the labels first, then the outputs."""
    keras, first = importlib.import_module(live.package_of(model)), batching.batches[0]
    if loss is None and getattr(model, "optimizer", None) is None:
        raise UsageError(f"{model.name} is not compiled. Call its compile, or give (model, loss, optimizer).")
    inputs, labels = list(first.inputs.values()), list(first.labels.values())
    x: Any = inputs if inputs[1:] else inputs[0]
    y = labels if labels[1:] else labels[0]
    if isinstance(keys := getattr(model, "_inputs_struct", None), dict):
        x = first.inputs if keys.keys() == first.inputs.keys() else dict(zip(keys, inputs))
    names = dict(zip(first.inputs, nests.flat(x, "x"))) | dict(zip(first.labels, nests.flat(y, "y")))
    batching = replace(batching, batches=[batch.renamed(names) for batch in batching.batches])
    trainee = compiled_trainee(keras, model, (x, y, None))
    if loss is not None:
        function = keras.losses.get(loss)

        def total(inputs: Tensors, given: Tensors, returned: Any) -> Any:
            value = trainee.backend.ops.mean(function(nests.filled(y, "y", given), returned))
            return sum(model.losses, value)

        trainee = KerasTrainee(model, trainee.call, total, keras.optimizers.get(optimizer))
    trainee.setup = trainee.described(batching, updating_of(trainee))
    if loss is None and has_own_step(model):
        why = "has a train_step of its own, which can be followed only in a script"
        trainee.setup = replace(trainee.setup, unseen=dict.fromkeys(("loss", "gradients", "update"), why))
    return trainee


def load_compiled(path: str, trust: bool) -> Any:
    version, _ = read_config(Path(path))
    is_old = not version.startswith("3") and importlib.util.find_spec("tf_keras") is not None
    try:
        return Keras("tf_keras" if is_old else "keras").keras.models.load_model(str(path), safe_mode=not trust)
    except (ValueError, TypeError) as error:
        raise UsageError(
            f"Keras cannot load {path} on its own ({first_sentence(error)}). Load it in a function, and name that as "
            "model.py:function."
        ) from None
