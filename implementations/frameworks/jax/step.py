"""The function that a JAX script differentiates, traced and cut in two: its model, and its loss."""

import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from ...training.record import Batch, Loss, Mending, Named, Setup
from ...training.tape import LAYER, OTHER, Operation, Recording, Step, Tape
from ...training.trainee import Trainee
from ...weights.record import Stored, WeightedLayer
from . import jaxprs
from .models import as_model
from .weights import layers_among


def as_numbers(value: Any) -> Any:
    """A key cannot leave a compiled function as it is."""
    return jax.random.key_data(value) if _is_key(value) else value


def _is_key(value: Any) -> bool:
    return bool(jnp.issubdtype(value.dtype, jax.dtypes.prng_key))


@dataclass(frozen=True)
class JaxStep:
    jaxpr: Any
    closed_over: list[Any]  # the data, as the script's own step has it
    returned: Any  # the structure of what the function returns
    names: list[str]  # of the weights
    classes: dict[str, str]
    halves: Step | None

    @classmethod
    def of(cls, function: Callable[..., Any], leaves: list[Any], names: list[str], model: Any) -> "JaxStep | None":
        """Return None if the function looks at the values of its arrays, and so cannot be traced."""
        try:
            closed, shapes = jax.make_jaxpr(function, return_shape=True)(leaves)
        except TypeError:  # JAX's errors about tracers are of this kind
            return None
        is_equinox = isinstance(model, getattr(sys.modules.get("equinox"), "Module", ()))
        classes = dict(as_model(model, inference=False).classes) if is_equinox else {}
        return cls(closed.jaxpr, list(closed.consts), jax.tree.structure(shapes), names, classes, _halves(closed.jaxpr))

    def function(self, leaves: list[Any]) -> Any:
        return self.returned.unflatten(jax.core.eval_jaxpr(self.jaxpr, self.closed_over, *leaves))

    def layers(self) -> tuple[WeightedLayer, ...]:
        tensors = [Stored(name, variable.aval.shape) for name, variable in zip(self.names, self.jaxpr.invars)]
        uses = {self.names[place]: sizes for place, sizes in jaxprs.first_uses(self.jaxpr).items()}
        return layers_among(tensors, uses, self.classes)

    @property
    def outputs(self) -> dict[str, Any]:
        results = self.halves.model.results if self.halves else []
        floats = [variable for variable in results if jnp.issubdtype(variable.aval.dtype, jnp.floating)]
        return {f"output.{k}" if k else "output": variable for k, variable in enumerate(floats)}

    @functools.cached_property
    def data(self) -> dict[str, int]:
        """The places of the inputs and the labels among the values that it closed over."""
        of_model = self.halves.model.given if self.halves else self.jaxpr.constvars
        places = {}
        for place, variable in enumerate(self.jaxpr.constvars):
            if variable.aval.shape and not _is_key(variable.aval):
                places[f"{'input' if variable in of_model else 'label'}.{place}"] = place
        return places

    @staticmethod
    def batch_of(step: "JaxStep | None", values: list[Any]) -> Batch:
        arrays = {name: values[place] for name, place in step.data.items()} if step else {}
        inputs = {name: array for name, array in arrays.items() if name.startswith("input")}
        return Batch(inputs, {name: array for name, array in arrays.items() if name not in inputs})


def _halves(jaxpr: Any) -> Step | None:
    """An equation is a layer if data meets a weight in it."""
    of_data, of_weights, tape = set(jaxpr.constvars), set(jaxpr.invars), Tape()
    for equation in jaxpr.eqns:
        inputs = [variable for variable in equation.invars if not isinstance(variable, core.Literal)]
        has_data, has_weights = not of_data.isdisjoint(inputs), not of_weights.isdisjoint(inputs)
        if has_data:
            of_data.update(equation.outvars)
        elif has_weights:
            of_weights.update(equation.outvars)
        is_layer = has_data and has_weights and any(variable.aval.shape for variable in equation.outvars)
        run = functools.partial(_evaluated, equation)
        tape.operations.append(Operation(LAYER if is_layer else OTHER, run, inputs, list(equation.outvars)))
    return tape.step_to(jaxpr.outvars[0], whole_model=True)


def _evaluated(equation: Any, values: list[Any]) -> list[Any]:
    inputs = [variable for variable in equation.invars if not isinstance(variable, core.Literal)]
    alone = core.Jaxpr([], inputs, equation.outvars, [equation], equation.effects)
    return list(jax.core.eval_jaxpr(alone, [], *values))


class StepTrainee(Trainee):
    """It takes only batches of the shape that it was traced with."""

    def __init__(self, step: JaxStep, closed_over: list[Any], weights: Named, setup: Setup) -> None:
        assert step.halves is not None
        self._step, self._closed_over, self._weights = step, closed_over, dict(weights)
        self._model, self._loss = step.halves.model, step.halves.loss
        self.start, self.setup = setup.start, setup
        self._outputs = jax.jit(self._forward)
        self._gradients = jax.jit(self._backward)
        self._loss_and_gradients = jax.jit(jax.value_and_grad(self._total, (0, 1)))

    def weights(self) -> Named:
        return dict(self._weights)

    def load(self, weights: Named) -> None:
        self._weights |= {name: array.astype(self._weights[name].dtype) for name, array in weights.items()}

    def mend(self, mending: Mending) -> None:
        raise NotImplementedError

    def outputs(self, inputs: Named, training: bool) -> Named:
        return _arrays(self._outputs(self._weights, inputs))

    def gradients(self, inputs: Named, cotangents: Named, training: bool) -> Named:
        return _arrays(self._gradients(self._weights, inputs, cotangents))

    def loss(self, batch: Batch, outputs: Named) -> Loss:
        value, (gradient, penalty) = self._loss_and_gradients(outputs, self._weights, batch.inputs | batch.labels)
        return Loss(
            float(value), _arrays(gradient), {name: array for name, array in _arrays(penalty).items() if array.any()}
        )

    def _values(self, weights: Named, data: Named) -> dict[int, Any]:
        step, values = self._step, {}
        for variable, value in zip(step.jaxpr.constvars, self._closed_over):
            values[id(variable)] = jax.random.wrap_key_data(value) if _is_key(variable.aval) else value
        for name, array in data.items():
            variable = step.jaxpr.constvars[step.data[name]]
            values[id(variable)] = jnp.asarray(array, variable.aval.dtype)
        return values | {id(variable): weights[name] for name, variable in zip(step.names, step.jaxpr.invars)}

    def _forward(self, weights: Named, inputs: Named) -> Named:
        results = _by_variable(self._model, self._values(weights, inputs))
        return {name: results[id(variable)] for name, variable in self._step.outputs.items()}

    def _backward(self, weights: Named, inputs: Named, cotangents: Named) -> Any:
        _, pull_back = jax.vjp(functools.partial(self._forward, inputs=inputs), weights)
        return pull_back(cotangents)[0]

    def _total(self, outputs: Named, weights: Named, data: Named) -> Any:
        values = self._values(weights, data)
        values |= jax.lax.stop_gradient(_by_variable(self._model, values))
        values |= {id(variable): outputs[name] for name, variable in self._step.outputs.items()}
        return self._loss(values)[0]


def _by_variable(recording: Recording, values: dict[int, Any]) -> dict[int, Any]:
    return dict(zip(map(id, recording.results), recording(values)))


def _arrays(tensors: dict[str, Any]) -> Named:
    return {name: np.asarray(tensor) for name, tensor in tensors.items()}
