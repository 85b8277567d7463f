"""A whole Keras 2 or Keras 3 model, on any backend."""

import contextlib
import copy
import functools
import importlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ....cases.problem import Outputs
from ...layers.tensors import Found, first_sentence
from ...programs.forcing import replaced
from ...programs.precision import FOUR_BITS
from ...programs.program import Description, Origin, Program, Tap, TapKind, TensorSpec, Unloadable
from ...programs.python import call, parameters
from ...programs.stand_in import StandIn
from ...programs.trees import Inputs, as_array, as_outputs, dotted, flattened, mapped, nodes
from ...weights.record import WeightedLayer
from ..gpus import device_of
from . import live
from .calls import directions_of
from .loader import load_model
from .stand_in import Replacement
from .variables import named_variables
from .weights import weighted_layers


def _spec(tensor: Any, name: str, vocabulary: int = 0) -> TensorSpec:
    shape = tuple("" if size is None else int(size) for size in tensor.shape)
    return TensorSpec(name, str(getattr(tensor.dtype, "name", tensor.dtype)), shape, vocabulary=vocabulary)


class KerasProgram(Program):
    def __init__(self, model: Any) -> None:
        self._model, self._keras = model, importlib.import_module(live.package_of(model))
        self._layers = list(live.parts(model))
        self._backend = self._keras.backend.backend()
        self._lent: Outputs = {}
        loops = [one for layer in self._layers if live.is_loop(layer) for one in directions_of(layer)]
        self._stateful = [one for one in loops if one.stateful]
        self._structure = self._input_structure()
        self._inputs = self._signature()
        self._traced = self._call
        if self._backend == "tensorflow" and self._structure is not None:
            import tensorflow as tf

            # As `predict` does. Eagerly, each step of a loop takes milliseconds.
            shapes = {spec.name: [size or None for size in spec.shape or ()] for spec in self._inputs}
            specs = {spec.name: tf.TensorSpec(shapes[spec.name], spec.dtype) for spec in self._inputs}
            self._traced = tf.function(self._call, input_signature=[specs])

    def _input_structure(self) -> Any:
        """The tree of its symbolic inputs; nothing for a subclassed model."""
        if not (tensors := getattr(self._model, "inputs", None)):
            return None
        own = getattr(self._model, "_functional", None) or self._model
        return getattr(own, "_inputs_struct", getattr(own, "_nested_inputs", tensors if tensors[1:] else tensors[0]))

    def _symbols(self) -> dict[str, Any]:
        """In a dict, an input goes by its keys."""
        found = {}
        for path, tensor, is_leaf in nodes(self._structure):
            if is_leaf:
                has_key = any(isinstance(key, str) for key in path)
                found[dotted(path) if has_key else tensor.name.partition(":")[0]] = tensor
        return found

    def _signature(self) -> tuple[TensorSpec, ...]:
        if self._structure is None:
            return tuple(spec for spec in parameters(self._model.call) if spec.name not in ("mask", "training"))
        symbols = self._symbols()
        # An input of token ids is often left as float32, so the layer that reads it has to tell.
        tables = {id(getattr(one, "input", None)): one.input_dim for one in self._layers if hasattr(one, "embeddings")}
        if hasattr(first := self._model.layers[0], "embeddings"):
            tables[id(next(iter(symbols.values())))] = first.input_dim
        return tuple(_spec(tensor, name, tables.get(id(tensor), 0)) for name, tensor in symbols.items())

    def _call(self, tensors: Inputs) -> dict[str, Any]:
        if self._structure is None:
            return self._named(call(functools.partial(self._model, training=False), self._inputs, tensors))
        given = {id(symbol): tensors[name] for name, symbol in self._symbols().items()}
        return self._named(self._model(_filled(self._structure, given), training=False))

    def _named(self, returned: object) -> dict[str, Any]:
        """Under the names of the layers that made them, where those tell them apart."""
        outputs, names = dict(flattened(returned)), list(getattr(self._model, "output_names", None) or ())
        told_apart = len(set(names)) == len(outputs) and not isinstance(returned, dict)
        return dict(zip(names, outputs.values())) if told_apart else outputs

    def _tensor(self, name: str, array: Any) -> Any:
        if self._backend == "tensorflow":
            return importlib.import_module("tensorflow").constant(array)
        return self._keras.ops.convert_to_tensor(array)

    def describe(self) -> Description:
        layers, weights = self._layers, self._model.weights
        halves = {str(layer.compute_dtype) for layer in layers} & {"float16", "bfloat16"}
        quantised = any("int8" in str(weight.dtype) for weight in weights)
        has_four_bits = any(getattr(layer, "quantization_mode", None) == "int4" for layer in layers)
        recurrent = [layer for layer in layers if live.is_loop(layer)]
        others = [one for one in layers if one is not self._model and type(one).__name__ != "InputLayer"]
        # `convert` starts its layers from zeros, which nobody could train.
        starts = {type(vars(directions_of(one)[0].cell).get("kernel_initializer")).__name__ for one in recurrent}
        symbols = getattr(self._model, "outputs", None) or []
        outputs = self._named(symbols[0] if len(symbols) == 1 else symbols) if symbols else {}
        padding = [float(one.mask_value) for one in layers if hasattr(one, "mask_value")]
        padding += [0.0 for one in layers if getattr(one, "mask_zero", False)]
        return Description(
            self._inputs,
            tuple(_spec(tensor, name) for name, tensor in outputs.items()),
            framework="Keras",
            holds_state=bool(self._stateful),
            precision="int8" if quantised else min(halves, default="tf32" * device_of(self._backend).tf32),
            compiles=self._backend == "jax",
            tables=tuple(layer.input_dim for layer in layers if hasattr(layer, "embeddings")),
            widths=tuple(dict.fromkeys(int(weight.shape[-2]) for weight in weights if len(weight.shape) > 1)),
            bidirectional=any(one.go_backwards for layer in recurrent for one in directions_of(layer)),
            padding_value=next(iter(padding), None),
            weight_bytes=sum(4 * int(np.prod(weight.shape)) for weight in weights),
            has_gradients=not quantised and not self._stateful,
            notes=(FOUR_BITS,) if has_four_bits else (),
            converted=starts == {"Zeros"} and len(others) == len(recurrent),
        )

    def run(self, inputs: Inputs) -> Outputs:
        return as_outputs(self._traced(mapped(self._tensor, inputs)))

    def _states(self) -> list[Any]:
        return [state for layer in self._stateful for _, state in flattened(list(layer.states))]

    def weights(self) -> Outputs:
        states = {id(state) for state in self._states()}
        own = {name: one for name, one in named_variables(self._model).items() if id(one) not in states}
        arrays = {name: as_array(variable.numpy()) for name, variable in own.items()}
        return {name: array for name, array in arrays.items() if array.dtype.kind == "f"} | self._lent

    def with_weights(self, weights: Outputs) -> Program:
        """A Keras model cannot always be copied, so they are lent to the model itself while it is called."""
        changed = copy.copy(self)
        changed._lent = self._lent | weights
        return changed

    def with_stand_in(self, stand_in: StandIn) -> Program | None:
        replacement = Replacement(self._model, stand_in, self._tensor)

        def eagerly(tensors: Inputs) -> dict[str, Any]:
            with replacement.in_place():
                return self._call(tensors)

        changed = copy.copy(self)
        changed._traced = eagerly
        return changed

    def weighted_layers(self, inputs: Inputs) -> tuple[WeightedLayer, ...]:
        return weighted_layers(self._model, lambda: self._call(mapped(self._tensor, inputs)))

    @contextlib.contextmanager
    def fresh(self) -> Iterator[None]:
        variables = named_variables(self._model) if self._lent else {}
        wanted = [(variables[name], values) for name, values in self._lent.items()]
        wanted += [(state, np.zeros_like(state.numpy())) for state in self._states()]
        before = [(variable, np.array(variable.numpy())) for variable, _ in wanted]
        try:
            for variable, values in wanted:
                variable.assign(values)
            yield
        finally:
            for variable, values in before:
                variable.assign(values)

    def tap(self, inputs: Inputs) -> tuple[Outputs, list[Tap]]:
        taps: list[Tap] = []

        def noting(layer: Any, call: Any, *arguments: Any, **options: Any) -> Any:
            result = call(*arguments, **options)
            with contextlib.suppress(NotImplementedError, TypeError):  # inside a traced loop, tensors have no values
                results = [as_array(tensor) for _, tensor in flattened(result)]
                origins = [Origin(f"{id(layer)}:{place}", layer.name) for place in range(len(results))]
                if live.is_loop(layer):
                    taps.append(Tap(layer.name, as_array(next(flattened(arguments))[1]), "recurrent-input"))
                    taps.extend(Tap(layer.name, array, "recurrent-output", one) for array, one in zip(results, origins))
                else:
                    drops = "Dropout" in type(layer).__name__ and options.get("training")
                    kind: TapKind = "training" if drops else "plain"
                    taps.extend(Tap(layer.name, array, kind, origins[0]) for array in results[:1])
                return replaced(result, origins, functools.partial(self._tensor, ""))
            return result

        with contextlib.ExitStack() as undo:
            for layer in self._layers:
                if len(list(live.parts(layer))) == 1 and "call" not in vars(layer):
                    vars(layer)["call"] = functools.partial(noting, layer, layer.call)
                    undo.callback(vars(layer).pop, "call")
            return as_outputs(self._call(mapped(self._tensor, inputs))), taps

    def gradients(self, inputs: Inputs, wanted: list[str], weights: list[str], cotangents: Outputs) -> Outputs:
        arrays = {name: array for name, array in flattened(inputs) if name in wanted}
        variables = {
            name: one for name, one in named_variables(self._model).items() if name in weights and one.trainable
        }

        def function(leaves: Mapping[str, Any], _: object = None) -> dict[str, Any]:
            tensors = mapped(lambda name, array: leaves[name] if name in arrays else self._tensor(name, array), inputs)
            with contextlib.ExitStack() as scope:
                if self._backend == "jax":
                    scope.enter_context(self._keras.StatelessScope([(v, leaves[n]) for n, v in variables.items()]))
                outputs = self._traced(tensors)
            return {name: outputs[name] for name in cotangents}

        if self._backend == "jax":
            from ..jax.arrays import differentiate as in_jax

            arrays |= {name: np.asarray(variable.numpy()) for name, variable in variables.items()}
            found = in_jax(function, arrays, None, cotangents, None)
            return {name: as_array(found[f"d_{name}"]) for name in arrays}
        leaves = {name: self._tensor(name, array) for name, array in arrays.items()}
        # In Keras 2, a variable is the backend's own.
        leaves |= {name: one if callable(one.value) else one.value for name, one in variables.items()}
        if self._backend == "tensorflow":
            from ..tensorflow.tensors import differentiate

            found = differentiate(function, leaves, cotangents)
        else:
            from ..torch.tensors import with_gradients

            leaves = {name: tensor.requires_grad_() for name, tensor in leaves.items()}
            found = with_gradients(function(leaves), leaves, cotangents)
        return {name: as_array(found[f"d_{name}"]) for name in leaves}

    def find_layers(self) -> Found:
        return live.find_layers(self._model).detached()

    def about(self) -> dict[str, str]:
        modules = self._keras, importlib.import_module(self._backend)
        versions = {module.__name__.replace("_", "-"): str(module.__version__) for module in modules}
        return {"device": device_of(self._backend).name} | versions


def _filled(structure: Any, tensors: Mapping[int, Any]) -> Any:
    if isinstance(structure, Mapping):
        return {key: _filled(inner, tensors) for key, inner in structure.items()}
    if isinstance(structure, list | tuple):
        filled = [_filled(inner, tensors) for inner in structure]
        return tuple(filled) if isinstance(structure, tuple) else filled
    return tensors[id(structure)]


def open_file(path: Path, part: str, trust: bool = False) -> Program:
    try:
        return KerasProgram(load_model(path, trust))
    except Unloadable:
        raise
    except (ValueError, TypeError) as error:
        if not trust and re.search("safe_mode|unsafe", str(error)):
            raise Unloadable(
                f"Keras's safe mode refuses {path}. Where you trust it, compare it with --trust."
            ) from None
        raise Unloadable(
            f"Keras cannot load {path} on its own ({first_sentence(error)}). Load it in a function, and name that as "
            "model.py:function."
        ) from None


def open_trusted(path: Path, part: str) -> Program:
    return open_file(path, part, trust=True)


def from_object(model: object, inference: bool) -> Program:
    return KerasProgram(model)
