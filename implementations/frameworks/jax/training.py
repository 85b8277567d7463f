"""A Flax model, of nnx or of linen, with its loss and its optax optimizer."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import metadata
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen, nnx

from ...programs.program import Program
from ...training import nests
from ...training.record import (
    DROPOUT,
    SHARED_DROPOUT,
    Batch,
    Batching,
    Loss,
    Mending,
    Named,
    Noise,
    Norm,
    Setup,
    Updating,
)
from ...training.trainee import Step, Trainee
from ...weights.record import Stored, WeightedLayer
from . import jaxprs
from .models import as_model
from .optax_steps import Chain
from .program import JaxProgram
from .tracing import Traced
from .weights import layers_among

# The parameters by which a model is told its mode, each with its value in training.
_MODES = {"train": True, "training": True, "is_training": True, "deterministic": False}
OnDropout = Callable[[Any, Any], Any]  # from a dropout layer that is on, and its input, to what it returns


def from_objects(model: Any, loss: Any, optimizer: Any, batching: Batching) -> "FlaxTrainee":
    """The loss is called as optax's are: with the outputs, and then the labels. Its mean is taken."""
    return FlaxTrainee(model, loss, Chain(getattr(optimizer, "tx", optimizer)), batching)


class FlaxTrainee(Trainee):
    """It works on copies of the weights, so the user's model never changes."""

    def __init__(self, given: Any, loss: Any, chain: Chain, batching: Batching) -> None:
        self._given, self._model, self._loss, self._chain = given, as_model(given, inference=False), loss, chain
        self.start = {name: np.asarray(array) for name, array in self._model.weights(self._model.tree).items()}
        self._weights = dict(self.start)
        self._trained = [name for name in self.start if name not in self._model.frozen]
        self._epsilons: dict[str, float] = {}
        self._norms: dict[str, Norm] = {}
        self._compile()
        inputs = batching.batches[0].inputs
        self._returned = jax.eval_shape(functools.partial(self._call, False), self._weights, _listed(inputs))
        layers, noise = self._survey(inputs)
        updating = Updating(
            dict.fromkeys(self._trained, chain.rule()), chain.rates(), chain.clipping(), schedule_is_known=True
        )
        about = {"device": jax.default_backend()} | {name: metadata.version(name) for name in ("flax", "optax", "jax")}
        self.setup = Setup("Flax", about, layers, self.start, batching, updating, noise, dict(self._norms))
        if chain.unknown:
            why = f"has {chain.unknown[0]} in its optimizer, whose settings cannot be read"
            self.setup = replace(self.setup, unseen={"update": why})

    def _compile(self) -> None:
        def outputs(training: bool, weights: Named, inputs: list[Any]) -> Named:
            return nests.flat(self._call(training, weights, inputs), "output")

        def total(training: bool, weights: Named, inputs: list[Any], cotangents: Named) -> Any:
            found = outputs(training, weights, inputs)
            return sum((found[name] * values).sum() for name, values in cotangents.items())

        def loss(outputs: Named, labels: list[Any]) -> Any:
            return jnp.mean(self._loss(nests.filled(self._returned, "output", outputs), *labels))

        self._outputs = jax.jit(outputs, static_argnums=0)
        self._gradients = jax.jit(jax.grad(total, 1), static_argnums=0)
        self._loss_and_gradient = jax.jit(jax.value_and_grad(loss))

    def _call(self, training: bool, weights: Named, inputs: list[Any], on_dropout: OnDropout = lambda _, x: x) -> Any:
        module = self._model.build(self._model.replaced(self._model.tree, weights))
        parameters = inspect.signature(module.__call__).parameters
        modes = {name: value == training for name, value in _MODES.items() if name in parameters}
        with _dropout_through(on_dropout):
            if isinstance(module, nnx.Module):
                module.train() if training else module.eval()
                for path, part in nnx.iter_graph(module):
                    if isinstance(part, nnx.Module) and hasattr(part, "epsilon"):
                        part.epsilon = self._epsilon_of(part, path)
                return module(*inputs, **modes)
            unbound, variables = module.unbind()
            with linen.intercept_methods(self._with_epsilon):
                return unbound.apply(variables, *inputs, **modes, mutable=["batch_stats"])[0]

    def _epsilon_of(self, norm: Any, path: tuple[Any, ...]) -> float:
        """Its own is noted, and a mended one returned."""
        prefix = ".".join(map(str, path))
        names = [name for name in self.start if name.removeprefix("batch_stats.").rpartition(".")[0] == prefix]
        momentum = round(1 - norm.momentum, 9) if hasattr(norm, "momentum") else None
        self._norms |= dict.fromkeys(names, Norm(norm.epsilon, momentum))
        return next((self._epsilons[name] for name in names if name in self._epsilons), float(norm.epsilon))

    def _with_epsilon(self, call: Any, arguments: Any, options: Any, context: Any) -> Any:
        if context.method_name == "__call__" and hasattr(context.module, "epsilon"):
            object.__setattr__(context.module, "epsilon", self._epsilon_of(context.module, context.module.path))
        return call(*arguments, **options)

    def _survey(self, inputs: Named) -> tuple[tuple[WeightedLayer, ...], tuple[Noise, ...]]:
        """Each dropout is made a product with a weight of its own, whose first use then shows its place."""
        dropouts: list[Any] = []
        names = list(self.start)

        def noting(layer: Any, x: Any) -> Any:
            dropouts.append(layer)
            return x

        def forward(values: list[Any]) -> Any:
            marks = iter(values[len(names) :])
            return self._call(True, dict(zip(names, values)), _listed(inputs), lambda _, x: x * next(marks))

        jax.eval_shape(lambda: self._call(True, self.start, _listed(inputs), noting))
        values = [*self.start.values(), *(np.ones((), np.float32) for _ in dropouts)]
        uses = jaxprs.first_uses(Traced(forward, values, wide=False).jaxpr)
        noise, last = [], frozenset[str]()
        for place in uses:
            if place < len(names):
                last = frozenset([names[place]])
            else:
                layer = dropouts[place - len(names)]
                noise.append(Noise(SHARED_DROPOUT if layer.broadcast_dims else DROPOUT, layer.rate, last))
        tensors = [Stored(name, array.shape, name in self._trained) for name, array in self.start.items()]
        in_order = {names[place]: sizes for place, sizes in uses.items() if place < len(names)}
        return layers_among(tensors, in_order, self._model.classes), tuple(dict.fromkeys(noise))

    def weights(self) -> Named:
        return {name: np.asarray(array) for name, array in self._weights.items()}

    def load(self, weights: Named) -> None:
        self._weights |= {name: array.astype(self.start[name].dtype) for name, array in weights.items()}

    def outputs(self, inputs: Named, training: bool) -> Named:
        return {name: np.asarray(one) for name, one in self._outputs(training, self._weights, _listed(inputs)).items()}

    def gradients(self, inputs: Named, cotangents: Named, training: bool) -> Named:
        found = self._gradients(training, self._weights, _listed(inputs), cotangents)
        return {name: np.asarray(found[name]) for name in self._trained}

    def loss(self, batch: Batch, outputs: Named) -> Loss:
        value, gradient = self._loss_and_gradient(outputs, _listed(batch.labels))
        return Loss(float(value), {name: np.asarray(one) for name, one in gradient.items()}, {})

    def new_optimizer(self) -> Step:
        links = [] if self._chain.unknown else self._chain.direction()
        states = [link.init({name: self._weights[name] for name in self._trained}) for link in links]

        def step(gradients: Named, rate: float) -> None:
            weights = {name: self._weights[name] for name in self._trained}
            direction = {name: np.asarray(gradients.get(name, 0 * one), one.dtype) for name, one in weights.items()}
            for k, link in enumerate(links):
                direction, states[k] = link.update(direction, states[k], weights)
            self.load({name: one - rate * np.asarray(direction[name]) for name, one in weights.items()})

        return step

    def mend(self, mending: Mending) -> None:
        self._epsilons |= {name: norm.epsilon for name, norm in mending.norms.items()}
        self._compile()

    def program(self) -> Program:
        return JaxProgram(self._given).with_weights(self.weights())


def _listed(arrays: Named) -> list[Any]:
    return [jnp.asarray(array) for array in arrays.values()]


@contextlib.contextmanager
def _dropout_through(on_dropout: OnDropout) -> Iterator[None]:
    def call(layer: Any, x: Any, deterministic: bool | None = None, **_: Any) -> Any:
        is_off = layer.deterministic if deterministic is None else deterministic
        return x if is_off or not layer.rate else on_dropout(layer, x)

    with mock.patch.object(nnx.Dropout, "__call__", call), mock.patch.object(linen.Dropout, "__call__", call):
        yield
