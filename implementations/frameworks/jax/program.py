"""Flax, Equinox and Haiku models, and functions of JAX's arrays, as programs."""

import contextlib
import copy
import inspect
import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import replace
from importlib import metadata
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ....cases.dtypes import Array
from ....cases.problem import Outputs
from ...programs.program import Description, NotDifferentiable, Program, Tap
from ...programs.python import PythonProgram, call, named_parameters, parameters
from ...programs.trees import Inputs, as_array, flattened, mapped, nodes
from ...weights.flattening import Sizes
from ...weights.record import EMBEDDING, Stored, WeightedLayer
from ..gpus import device_of
from ..recent import Recent
from . import jaxprs, recognition
from .models import as_model
from .tracing import Traced, is_array, signature
from .weights import layers_among

# What a model is given for a parameter that it needs, unless the data has a value for it.
_SUPPLIED: Mapping[str, Callable[[], object]] = {
    **dict.fromkeys(("train", "training", "is_training"), lambda: False),
    **dict.fromkeys(("deterministic", "inference"), lambda: True),
}

_NO_BACKWARD_PASS = re.compile("Reverse-mode differentiation does not work|do not support JVP|cannot be differentiated")
_OWN_BACKWARD_PASS = ("custom_vjp_call", "custom_vjp_call_jaxpr")


class JaxProgram(PythonProgram):
    """It is traced once for each set of shapes, with its weights as arguments. Code that cannot be runs as it is."""

    def __init__(self, value: Any, inference: bool = True) -> None:
        self._model = as_model(value, inference)
        super().__init__(self._model.build(self._model.tree))
        supplied = self._supplied(self.function)
        self.inputs = tuple(replace(spec, optional=True) if spec.name in supplied else spec for spec in self.inputs)
        self._start = self._tree = self._model.tree
        self._traces: Recent[Hashable, Traced | None] = Recent()
        self._is_pure = True
        self._one_example = False  # it is written for one, and runs under `vmap`
        self._first_trace: Traced | None = None

    def _supplied(self, function: Any) -> dict[str, object]:
        needed = [one.name for one in named_parameters(function) if one.default is one.empty]
        supplied = {name: _SUPPLIED[name]() for name in needed if name in _SUPPLIED}
        if "key" in needed and self._model.package == "equinox":
            supplied["key"] = jax.random.key(0)
        return supplied

    def settled(self, inputs: Inputs) -> Program:
        self._one_example = self._model.package == "equinox" and self._is_for_one_example(inputs)
        if not recognition.is_module(self.function):
            self._is_pure = self._repeats_itself(inputs)
        with self.fresh():
            self.run(inputs)
            self._first_trace = self._traced(*self._forward(inputs, "", {}))
        return self

    def _is_for_one_example(self, inputs: Inputs) -> bool:
        """Equinox leaves the batch to its caller. Sizes that happen to be equal may let such a module run on one."""

        def accepts(one_example: bool, given: Inputs) -> bool:
            trial = copy.copy(self)
            trial._one_example = one_example
            return trial._traced(*trial._forward(given, "", {})) is not None

        longer = mapped(lambda _, array: np.concatenate([array, array], 1) if array.ndim > 2 else array, inputs)
        return any(accepts(True, given) and not accepts(False, given) for given in (inputs, longer))

    def _repeats_itself(self, inputs: Inputs) -> bool:
        """A function may keep a state of its own in Python, which a trace would freeze."""
        self._is_pure = False
        with self.fresh():
            first, second = self.run(inputs), self.run(inputs)
        return all(np.array_equal(array, second.get(name, ()), equal_nan=True) for name, array in first.items())

    def describe(self) -> Description:
        weights = self._model.weights(self._start)
        layers = self._layers(dict.fromkeys(weights, ()))
        widths = [layer.sizes[0] for layer in layers if len(layer.sizes) > 1]
        widths += [size for weight in weights.values() if weight.ndim > 1 for size in weight.shape]
        half = jaxprs.half_type(self._first_trace.jaxpr) if self._first_trace else ""
        return Description(
            self.inputs,
            framework="JAX",
            precision=half or "tf32" * device_of("jax").tf32,
            compiles=True,
            tables=tuple(layer.sizes[0] for layer in layers if layer.kind == EMBEDDING),
            widths=tuple(dict.fromkeys(widths)),
            weight_bytes=sum(weight.nbytes for weight in weights.values()),
            has_gradients=self._first_trace is not None,
            notes=("is written for one example, and was run under jax.vmap",) * self._one_example,
        )

    def _layers(self, first_uses: Mapping[str, Sizes]) -> tuple[WeightedLayer, ...]:
        weights = self._model.weights(self._start)
        tensors = [Stored(name, array.shape, name not in self._model.frozen) for name, array in weights.items()]
        return layers_among(tensors, first_uses, self._model.classes)

    def weighted_layers(self, inputs: Inputs) -> tuple[WeightedLayer, ...]:
        weights = self._model.weights(self._tree)
        _, forward, (tree, arrays, others) = self._forward(inputs, "", {})

        def of_weights(given: list[Any]) -> Any:
            return forward((self._model.replaced(tree, dict(zip(weights, given))), arrays, others))[0]

        order = jaxprs.first_uses(Traced(of_weights, list(weights.values()), wide=False).jaxpr)
        return self._layers({list(weights)[place]: merged for place, merged in order.items()})

    def weights(self) -> Outputs:
        return {name: as_array(weight) for name, weight in self._model.weights(self._start).items()}

    def with_weights(self, weights: Outputs) -> Program:
        own, changed = self._model.weights(self._start), copy.copy(self)
        typed = {name: jnp.asarray(array.astype(own[name].dtype)) for name, array in weights.items()}
        changed._start = changed._tree = self._model.replaced(self._start, typed)
        return changed

    def widened(self) -> Program | None:
        if self._first_trace is None or not jaxprs.can_be_widened(self._first_trace.jaxpr):
            return None
        return super().widened()

    @contextlib.contextmanager
    def fresh(self) -> Iterator[None]:
        self._tree = self._start
        with self._restoring():
            yield

    @contextlib.contextmanager
    def _restoring(self) -> Iterator[None]:
        """An object that is no module may keep arrays in its attributes."""
        owner = getattr(self.function, "__self__", self.function)
        is_plain = not (self._model.names or inspect.ismodule(owner) or inspect.isclass(owner))
        attributes = getattr(owner, "__dict__", {}) if is_plain else {}
        before = dict(attributes)
        try:
            yield
        finally:
            for name in attributes.keys() - before.keys():
                del attributes[name]
            attributes.update(before)

    def _forward(self, inputs: Inputs, method: str, others: Inputs) -> tuple[Hashable, Callable[[Any], Any], Any]:
        """A key, a function of one tree, and that tree. The function returns the result and the model's next tree."""
        numbers = {spec.name for spec in self.inputs if spec.shape == ()}
        inputs = {name: _as_number(value) if name in numbers else value for name, value in inputs.items()}
        arrays: Outputs = {}
        mapped(arrays.setdefault, inputs)

        def function(given: Any) -> Any:
            model = self._model.build(given[0])
            target = getattr(model, method) if method else model
            specs = parameters(target) if method else self.inputs

            def on_one(arrays: Outputs, others: Inputs) -> object:
                arguments = mapped(lambda name, _: jnp.asarray(arrays[name]), inputs)
                return call(target, specs, self._supplied(target) | arguments | others)

            result = (jax.vmap(on_one) if self._one_example else on_one)(*given[1:])
            return result, self._model.after(model) if self._model.after else None

        # Of a container only the type counts, and the arrays are in the tree.
        layout = [
            (path, node if is_leaf and not is_array(node) else type(node)) for path, node, is_leaf in nodes(inputs)
        ]
        return (method, self._one_example, repr(layout)), function, (self._tree, arrays, others)

    def _traced(self, key: Hashable, function: Callable[[Any], Any], tree: Any) -> Traced | None:
        def trace() -> Traced | None:
            try:
                with self._restoring():
                    return Traced(function, tree, self.wide)
            except Exception:  # it reads its inputs' values, or rejects them: running it as it is shows which
                if self.wide:
                    raise
                return None

        holds_objects = not all(is_array(leaf) or np.isscalar(leaf) for leaf in jax.tree.leaves(tree[2]))
        if holds_objects or not self._is_pure:
            return None
        try:
            whole_key = key, self.wide, signature(tree)
            hash(whole_key)
        except TypeError:
            return trace()
        return self._traces.get(whole_key, trace)

    def returned(self, inputs: Inputs, method: str = "", taps: list[Tap] | None = None, **as_they_are: Any) -> Any:
        key, function, tree = self._forward(inputs, method, as_they_are)
        traced = self._traced(key, function, tree)
        if traced and taps is not None:
            taps += traced.taps(tree)
        result, next_tree = (traced or function)(tree)
        if next_tree is not None:
            self._tree = next_tree
        return result

    def gradients(self, inputs: Inputs, wanted: list[str], weights: list[str], cotangents: Outputs) -> Outputs:
        key, forward, tree = self._forward(inputs, "", {})
        trained = [name for name in weights if name not in self._model.frozen]

        def backward(given: Any) -> Any:
            model_tree, arrays, factors = given

            def total(of_inputs: Outputs, of_weights: Outputs) -> Any:
                result, _ = forward((self._model.replaced(model_tree, of_weights), arrays | of_inputs, {}))
                outputs = dict(flattened(result))
                return sum((_weighted(outputs[name], d) for name, d in factors.items() if name in outputs), 0.0)

            own = self._model.weights(model_tree)
            return jax.grad(total, (0, 1))({n: jnp.asarray(arrays[n]) for n in wanted}, {n: own[n] for n in trained})

        tree = tree[0], tree[1], cotangents
        traced = self._traced((key, tuple(wanted), tuple(trained)), backward, tree)
        try:
            with self._restoring():
                of_inputs, of_weights = (traced or backward)(tree)
        except Exception as error:
            # JAX itself has no backward pass through a `while_loop`, a callback or a value that Python has read.
            has_none = isinstance(error, jax.errors.JAXTypeError) or _NO_BACKWARD_PASS.search(str(error))
            if has_none or self._is_a_forward_kernel():
                raise NotDifferentiable(str(error)) from None
            raise
        # For a complex input, JAX has the conjugate of what torch calls the gradient.
        return {name: as_array(gradient).conj() for name, gradient in (of_inputs | of_weights).items()}

    def _is_a_forward_kernel(self) -> bool:
        """Whether it calls a Pallas kernel, for which its author has written no backward pass."""
        if self._first_trace is None:
            return False
        jaxpr = self._first_trace.jaxpr
        return jaxprs.uses(jaxpr, ["pallas_call"]) and not jaxprs.uses(jaxpr, _OWN_BACKWARD_PASS)

    def about(self) -> dict[str, str]:
        versions = {name: metadata.version(name) for name in (self._model.package, "jax")}
        return {"device": device_of("jax").name} | versions


def _as_number(value: Any) -> Any:
    return value.item() if isinstance(value, np.ndarray) else value


def _weighted(output: Any, cotangent: Array) -> Any:
    real = jnp.stack([output.real, output.imag], axis=-1) if jnp.iscomplexobj(output) else output
    return (real * cotangent).sum()
