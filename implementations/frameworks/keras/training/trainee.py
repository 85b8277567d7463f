"""A Keras model with its loss and its optimizer."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ....programs.program import Program
from ....programs.trees import as_array
from ....training import nests, places
from ....training.listeners.keras_noise import is_of_keras, without_noise
from ....training.listeners.keras_optimizers import inner, unused_copy
from ....training.record import Batch, Batching, Loss, Mending, Named, Norm, Setup, Updating
from ....training.trainee import Step, Trainee
from ...gpus import device_of
from .. import live
from ..program import KerasProgram
from ..variables import named_variables
from ..weights import weighted_layers
from .backends import Tensors, arrays, backend_of
from .noise import is_noisy, noise_in, set_rates

Call = Callable[[Tensors, bool], Any]  # from the inputs and whether it is training to what the model returns
LossOf = Callable[[Tensors, Tensors, Any], Any]  # from the inputs, the labels, and what the model returned
MENDABLE = (
    *("start", "frozen", "trained", "norms", "dropout", "clipping", "updating"),
    *("batches_line", "batch_size", "shuffled"),
)


@contextlib.contextmanager
def left_as_it_is(model: Any) -> Iterator[None]:
    """Put back a model's running statistics, and the states of its stateful layers."""
    loops = [layer for layer in model._flatten_layers() if getattr(layer, "stateful", False)]
    states = nests.flat([list(getattr(loop, "states", None) or ()) for loop in loops], "")
    before = [(variable, as_array(variable.numpy())) for variable in (*model.non_trainable_weights, *states.values())]
    try:
        yield
    finally:
        for variable, values in before:
            variable.assign(values)


class KerasTrainee(Trainee):
    def __init__(self, model: Any, call: Call, loss: LossOf, optimizer: Any) -> None:
        self.model, self.call, self._loss, self.optimizer = model, call, loss, inner(optimizer)
        self.keras = importlib.import_module(live.package_of(model))
        self.backend = backend_of(self.keras, model)
        self.variables = named_variables(model)
        self._compiled: dict[object, Any] = {}
        self._returned: Any = None  # one result of the model, for its structure
        self._activations: dict[str, str] = {}
        self._is_masked = self.adds_losses = False
        self.start = self.weights()

    @property
    def trained(self) -> Tensors:
        trainable = {id(variable) for variable in self.model.trainable_weights}
        return {name: variable for name, variable in self.variables.items() if id(variable) in trainable}

    @functools.cached_property
    def _has_modes(self) -> bool:
        """Beyond its dropout. If not, one compilation serves for both."""
        layers = list(self.model._flatten_layers())
        is_written = any(not is_of_keras(type(layer)) or hasattr(layer, "function") for layer in layers)
        return is_written or any(hasattr(layer, "momentum") for layer in layers)

    def described(self, batching: Batching, updating: Updating) -> Setup:
        inputs = batching.batches[0].inputs
        layers = weighted_layers(self.model, functools.partial(self.eagerly, inputs, False))
        noise = []
        if is_noisy(self.model):
            in_inference = noise_in(self.model, functools.partial(self.eagerly, inputs, False))
            noise = noise_in(self.model, functools.partial(self.eagerly, inputs, True))
            noise = [replace(one, always=one in in_inference) for one in noise]
        names = {id(variable): name for name, variable in self.variables.items()}
        norms: dict[str, Norm] = {}
        lines: dict[str, str] = {}
        for layer in self.model._flatten_layers():
            own = [names[id(variable)] for variable in layer.weights if id(variable) in names]
            if places.made_at(layer) and not isinstance(layer, self.keras.Model):
                lines = dict.fromkeys(own, places.made_at(layer)) | lines
            if hasattr(layer, "epsilon"):
                momentum = round(1 - layer.momentum, 9) if hasattr(layer, "momentum") else None
                norms |= dict.fromkeys(own, Norm(layer.epsilon, momentum))
        constrained = any(getattr(variable, "constraint", None) for variable in self.trained.values())
        updating = replace(updating, alters_weights=constrained)
        backend = importlib.import_module(self.keras.backend.backend())
        about = {module.__name__.replace("_", "-"): str(module.__version__) for module in (self.keras, backend)}
        about["device"] = device_of(self.keras.backend.backend()).name
        return Setup("Keras", about, layers, self.start, batching, updating, tuple(noise), norms, lines=lines)

    def weights(self) -> Named:
        return {name: as_array(variable.numpy()) for name, variable in self.variables.items()}

    def load(self, weights: Named) -> None:
        for name, values in weights.items():
            variable = self.variables[name]
            variable.assign(values.astype(self.start[name].dtype))

    def outputs(self, inputs: Named, training: bool) -> Named:
        outputs, _ = self._run(self._forward, training, self._tensors(inputs))
        return {name: array for name, array in arrays(outputs).items() if array.dtype.kind == "f"}

    def gradients(self, inputs: Named, cotangents: Named, training: bool) -> Named:
        found = arrays(self._run(self._backward, training, self._tensors(inputs), self._tensors(cotangents)))
        return {name: found.get(name, np.zeros_like(self.start[name])) for name in self.trained}

    def loss(self, batch: Batch, outputs: Named) -> Loss:
        inputs, labels = self._tensors(batch.inputs), self._tensors(batch.labels)
        masks = self._run(self._forward, True, inputs)[1] if self._is_masked else {}

        def total(leaves: Tensors) -> Any:
            if self.adds_losses:
                self.call(inputs, True)
            stand_ins = {}
            for name, leaf in leaves.items():
                stand_ins[name] = self.backend.standing_in(leaf * 1, masks.get(name), self._activations.get(name, ""))
            return self._loss(inputs, labels, nests.filled(self._returned, "output", stand_ins))

        with left_as_it_is(self.model), without_noise(self.model):
            value, gradient, penalty = self.backend.differentiate(total, self._tensors(outputs), self.trained)
        zeros = {name: np.zeros_like(values) for name, values in outputs.items()}
        penalty = {name: array for name, array in arrays(penalty).items() if array.any()}
        return Loss(float(as_array(value).sum()), zeros | arrays(gradient), penalty)

    def new_optimizer(self) -> Step:
        optimizer = unused_copy(self.optimizer)
        moved = {name: self.variables[name] for name in self.setup.updating.rules}

        def step(gradients: Named, rate: float) -> None:
            optimizer.learning_rate = rate
            given = self._tensors({name: gradients.get(name, 0 * self.start[name]) for name in moved})
            optimizer.apply_gradients(zip(given.values(), moved.values()))

        return step

    def mend(self, mending: Mending) -> None:
        self.load(mending.start)
        set_rates(self.model, dict(mending.dropout))
        for layer in self.model._flatten_layers():
            own = {id(variable) for variable in layer.weights}
            names = [name for name, variable in self.variables.items() if id(variable) in own]
            if names and set(names) <= {*mending.trained}:
                layer.trainable = True
            if names and set(names) <= {*mending.frozen}:
                layer.trainable = False
            for name in names:
                if name in mending.norms and hasattr(layer, "epsilon"):
                    layer.epsilon = mending.norms[name].epsilon
                    if (momentum := mending.norms[name].momentum) is not None:
                        layer.momentum = 1 - momentum
        self._compiled.clear()

    def program(self) -> Program:
        return KerasProgram(self.model)

    def _tensors(self, named: Named) -> Tensors:
        return {name: self.backend.tensor(array) for name, array in named.items()}

    def _forward(self, training: bool, inputs: Tensors) -> tuple[Tensors, Tensors]:
        """The outputs, and the masks of those that have one."""
        self._returned = self.call(inputs, training)
        outputs = nests.flat(self._returned, "output")
        masks = {name: self.backend.mask_of(tensor) for name, tensor in outputs.items()}
        masks = {name: mask for name, mask in masks.items() if mask is not None}
        self._activations = {name: self.backend.activation_of(tensor) for name, tensor in outputs.items()}
        self._is_masked = bool(masks)
        weights = sum(1 for one in self.model.trainable_weights if getattr(one, "regularizer", None))
        self.adds_losses |= len(self.model.losses) > weights
        return outputs, masks

    def _backward(self, training: bool, inputs: Tensors, cotangents: Tensors) -> Tensors:
        def total(_: Tensors) -> Any:
            outputs, ops = nests.flat(self.call(inputs, training), "output"), self.backend.ops
            return sum(ops.sum(outputs[name] * values) for name, values in cotangents.items())

        found = self.backend.differentiate(total, {}, self.trained)[2]
        return {name: gradient for name, gradient in found.items() if gradient is not None}

    def _run(self, method: Callable[..., Any], training: bool, *tensors: Tensors) -> Any:
        training = training or not self._has_modes
        key = method.__name__, training
        with left_as_it_is(self.model), without_noise(self.model):
            if key in self._compiled:
                return self._compiled[key](*tensors)
            self._compiled[key] = self.backend.compiled(lambda *given: method(training, *given))
            try:
                return self._compiled[key](*tensors)
            except Exception:  # it may branch on the values of tensors; any other error comes again
                self._compiled[key] = functools.partial(method, training)
                return method(training, *tensors)

    def eagerly(self, inputs: Named, training: bool) -> Any:
        with left_as_it_is(self.model):
            return self.call(self._tensors(inputs), training)
