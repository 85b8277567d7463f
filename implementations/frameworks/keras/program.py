"""A whole Keras 2 or Keras 3 model, on any backend."""

import contextlib
import copy
import functools
import importlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ....cases.dtypes import Array
from ....cases.problem import Outputs
from ...layers.tensors import Found, first_sentence
from ...programs.program import Description, NotWhole, Program, Shake, Tap, TensorSpec, narrowest
from ...programs.python import as_array, as_outputs, flattened, parameters
from . import live
from .calls import directions_of
from .file import read_config
from .runtime import Keras
from .writer import named_for_keras


def _spec(tensor: Any, name: str, vocabulary: int = 0) -> TensorSpec:
    shape = tuple("" if size is None else int(size) for size in tensor.shape)
    return TensorSpec(name, str(getattr(tensor.dtype, "name", tensor.dtype)), shape, vocabulary=vocabulary)


class KerasProgram(Program):
    def __init__(self, model: Any) -> None:
        self._model, self._keras = model, importlib.import_module(live.package_of(model))
        self._layers = list(live.parts(model))
        self._backend = self._keras.backend.backend()
        self._shaken: list[tuple[Any, Array]] = []
        self._stateful = [
            one for layer in self._layers if live.is_loop(layer) for one in directions_of(layer) if one.stateful
        ]
        self._inputs = self._signature()
        self._traced = self._call
        if self._backend == "tensorflow" and all(spec.shape is not None for spec in self._inputs):
            import tensorflow as tf

            # As `predict` does. Eagerly, each step of a loop takes milliseconds.
            specs = {
                s.name: tf.TensorSpec([None if n == "" else n for n in s.shape or ()], s.dtype) for s in self._inputs
            }
            self._traced = tf.function(self._call, input_signature=[specs])

    def _signature(self) -> tuple[TensorSpec, ...]:
        if not (tensors := getattr(self._model, "inputs", None)):
            return tuple(spec for spec in parameters(self._model.call) if spec.name != "mask")
        # An input of token ids is often left as float32, so the layer that reads it has to tell.
        tables = {id(getattr(one, "input", None)): one.input_dim for one in self._layers if hasattr(one, "embeddings")}
        if hasattr(first := self._model.layers[0], "embeddings"):
            tables[id(tensors[0])] = first.input_dim
        return tuple(_spec(tensor, tensor.name.partition(":")[0], tables.get(id(tensor), 0)) for tensor in tensors)

    def _call(self, tensors: dict[str, Any]) -> Any:
        if self._inputs[0].shape is None:
            first, *others = (name for name in tensors if "." not in name)
            parts = [tensor for name, tensor in tensors.items() if "." in name]
            if parts:
                return self._model(tensors[first], parts, training=False)
            return self._model(tensors[first], **{name: tensors[name] for name in others}, training=False)
        flat = [tensors[spec.name] for spec in self._inputs]
        structure = self._model.input if flat[1:] or hasattr(self._model, "_inputs_struct") else None
        if isinstance(structure, dict):
            return self._model({key: tensors[t.name.partition(":")[0]] for key, t in structure.items()}, training=False)
        return self._model(flat if flat[1:] else flat[0], training=False)

    def _named(self, returned: object) -> dict[str, Any]:
        """Under the names of the layers that made them, where those tell them apart."""
        outputs, names = dict(flattened(returned)), list(getattr(self._model, "output_names", None) or ())
        told_apart = len(set(names)) == len(outputs) and not isinstance(returned, dict)
        return dict(zip(names, outputs.values())) if told_apart else outputs

    def _tensors(self, inputs: Outputs) -> dict[str, Any]:
        if self._backend == "tensorflow":
            import tensorflow as tf

            return {name: tf.constant(array) for name, array in inputs.items()}
        return {name: self._keras.ops.convert_to_tensor(array) for name, array in inputs.items()}

    def describe(self) -> Description:
        layers, weights = self._layers, self._model.weights
        computed = {str(layer.compute_dtype) for layer in layers} & {"float16", "bfloat16"}
        quantised = any("int8" in str(weight.dtype) for weight in weights)
        recurrent = [layer for layer in layers if live.is_loop(layer)]
        others = [one for one in layers if one is not self._model and type(one).__name__ != "InputLayer"]
        # `convert` starts its layers from zeros, which nobody could train.
        starts = {type(vars(directions_of(one)[0].cell).get("kernel_initializer")).__name__ for one in recurrent}
        converted = starts == {"Zeros"} and len(others) == len(recurrent)
        symbols = getattr(self._model, "outputs", None) or []
        outputs = self._named(symbols[0] if len(symbols) == 1 else symbols) if symbols else {}
        half = min(computed, default="") or narrowest([as_array(weight.numpy()) for weight in weights])
        return Description(
            self._inputs,
            tuple(_spec(tensor, name) for name, tensor in outputs.items()),
            framework="Keras",
            holds_state=bool(self._stateful),
            precision="int8" if quantised else half,
            vocabulary=min((layer.input_dim for layer in layers if hasattr(layer, "embeddings")), default=0),
            bidirectional=any(one.go_backwards for layer in recurrent for one in directions_of(layer)),
            masks_zeros=any(getattr(one, "mask_zero", False) or getattr(one, "mask_value", 1) == 0 for one in layers),
            weight_bytes=sum(4 * int(np.prod(weight.shape)) for weight in weights),
            has_gradients=not quantised and not self._stateful,
            only_layers=converted,
            converted=converted,
        )

    def run(self, inputs: Outputs) -> Outputs:
        return as_outputs(self._named(self._traced(self._tensors(inputs))))

    @contextlib.contextmanager
    def fresh(self) -> Iterator[None]:
        """A Keras model cannot always be copied, so a twin lends its weights to the model itself for the while."""
        states = [state for layer in self._stateful for _, state in flattened(list(layer.states))]
        wanted = [*self._shaken, *((state, np.zeros_like(state.numpy())) for state in states)]
        before = [(variable, variable.numpy().copy()) for variable, _ in wanted]
        try:
            for variable, values in wanted:
                variable.assign(values)
            yield
        finally:
            for variable, values in before:
                variable.assign(values)

    def twin(self, shake: Shake, stream: np.random.Generator) -> Program:
        twin = copy.copy(self)
        states = {id(state) for layer in self._stateful for _, state in flattened(list(layer.states))}
        twin._shaken = [(w, shake(np.array(w.numpy()), stream)) for w in self._model.weights if id(w) not in states]
        return twin

    def tap(self, inputs: Outputs) -> tuple[Outputs, list[Tap]]:
        taps: list[Tap] = []

        def noting(layer: Any, call: Any, *arguments: Any, **options: Any) -> Any:
            result = call(*arguments, **options)
            with contextlib.suppress(NotImplementedError, TypeError):  # inside a traced loop, tensors have no values
                results = [as_array(tensor) for _, tensor in flattened(result)]
                if live.is_loop(layer):
                    taps.append(Tap(layer.name, as_array(next(flattened(arguments))[1]), "recurrent-input"))
                    taps.extend(Tap(layer.name, array, "recurrent-output") for array in results)
                else:
                    drops = "Dropout" in type(layer).__name__ and options.get("training")
                    taps.extend(Tap(layer.name, array, "training" if drops else "plain") for array in results[:1])
            return result

        with contextlib.ExitStack() as undo:
            for layer in self._layers:
                if len(list(live.parts(layer))) == 1 and "call" not in vars(layer):
                    vars(layer)["call"] = functools.partial(noting, layer, layer.call)
                    undo.callback(vars(layer).pop, "call")
            return as_outputs(self._named(self._call(self._tensors(inputs)))), taps

    def gradients(self, inputs: Outputs, wanted: list[str], cotangents: Outputs) -> Outputs:
        tensors = self._tensors(inputs)

        def function(given: Any, _: object = None) -> dict[str, Any]:
            outputs = self._named(self._traced(tensors | dict(given)))
            return {name: outputs[name] for name in cotangents}

        leaves = {name: tensors[name] for name in wanted}
        if self._backend == "tensorflow":
            from ..tensorflow.tensors import differentiate

            found = differentiate(function, leaves, cotangents)
        elif self._backend == "jax":
            from ..jax import arrays

            typed = {name: d.astype(inputs[wanted[0]].dtype) for name, d in cotangents.items()}
            found = arrays.differentiate(function, {name: inputs[name] for name in wanted}, None, typed, None)
        else:
            from ..torch.tensors import with_gradients

            leaves = {name: tensor.requires_grad_() for name, tensor in leaves.items()}
            found = with_gradients(function(leaves), leaves, cotangents)
        return {name: as_array(found[f"d_{name}"]) for name in wanted}

    def find_layers(self) -> Found:
        found = live.find_layers(self._model)
        return replace(found, layers=[replace(layer, live=None) for layer in found.layers])

    def about(self) -> dict[str, str]:
        modules = self._keras, importlib.import_module(self._backend)
        return {"device": "cpu"} | {module.__name__.replace("_", "-"): str(module.__version__) for module in modules}


def open_file(path: Path, part: str) -> Program:
    version, _ = read_config(path)
    old = not version.startswith("3") and importlib.util.find_spec("tf_keras") is not None
    keras = Keras("tf_keras" if old else "keras").keras
    try:
        with contextlib.nullcontext(path) if path.is_dir() else named_for_keras(path) as alias:
            # A file that holds code gets this far only with --trust.
            return KerasProgram(keras.models.load_model(str(alias), compile=False, safe_mode=False))
    except (ValueError, TypeError) as error:
        raise NotWhole(
            f"Keras cannot load {path} on its own ({first_sentence(error)}). Load it in a function, and name that as "
            "model.py:function."
        ) from None


def from_object(model: object, inference: bool) -> Program:
    return KerasProgram(model)
