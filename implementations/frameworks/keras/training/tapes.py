"""Follows a loop that uses TensorFlow's `GradientTape`, for a `Watch`."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context, execute, record
from tensorflow.python.framework import op_callbacks

from ....programs.trees import as_array
from ....training import nests, places
from ....training.patching import wrap
from ....training.record import Batch, CannotWatch, Named, Updating
from ....training.tape import LAYER, OTHER, PICK, Operation, Step, Tape
from ....training.watch import Watch, of_each_example
from .backends import Tensors, backend_of
from .optimizers import clipping_of, inner, rate_of, rates_of, rules_of, schedule_of
from .trainee import KerasTrainee

_PICKS = ("GatherV2", "StridedSlice")


@dataclass(frozen=True)
class Called:
    model: Any
    arguments: tuple[Any, ...]
    options: dict[str, Any]

    @property
    def inputs(self) -> Tensors:
        return nests.flat((self.arguments, self.options), "x")

    @property
    def is_training(self) -> bool:
        return any(flag is True for flag in (self.options.get("training"), *self.arguments[1:]))

    def again(self, inputs: Tensors, training: bool) -> Any:
        arguments, options = nests.filled((self.arguments, self.options), "x", inputs)
        given = [argument for argument in arguments if not isinstance(argument, bool)]
        return self.model(*given, **options | {"training": training})


def is_recording() -> bool:
    return bool(record.could_possibly_record())


class TapeSpy:
    def __init__(self, keras: Any, watch: Watch) -> None:
        self._keras, self._watch = keras, watch
        self.is_on, self._inside = True, False
        self._tape: Tape | None = None
        self._first: Step | None = None
        self._trainee: KerasTrainee | None = None
        self._returned: dict[object, Any] = {}
        self._reached: set[int] = set()
        self._applied: set[str] = set()
        self._optimizer: Any = None
        self._restarts = False
        self._callback = self._note
        wrap(keras.layers.Layer, "__call__", self._call)
        wrap(keras.Model, "__call__", self._call)
        wrap(tf.GradientTape, "gradient", self._gradient)
        wrap(keras.optimizers.Optimizer, "apply_gradients", self._apply_gradients)
        if hasattr(keras.optimizers.Optimizer, "apply"):
            wrap(keras.optimizers.Optimizer, "apply", self._apply)
        tf.config.run_functions_eagerly(True)

    def _call(self, call: Callable[..., Any], layer: Any, /, *arguments: Any, **options: Any) -> Any:
        if self._inside or not self.is_on or not tf.executing_eagerly() or not (self._trainee or is_recording()):
            return call(layer, *arguments, **options)
        self._watch.before_forward()
        called = Called(layer, arguments, options)
        key = id(layer), *(tuple(tensor.shape) for tensor in called.inputs.values())
        self._inside = True
        try:
            returned = self._returned.get(key) if self._trainee else None
            if returned is None:
                returned = call(layer, *arguments, **options)
        finally:
            self._inside = False
        if not layer.weights:
            return returned
        is_masked = any(getattr(one, "_keras_mask", None) is not None for one in nests.flat(returned, "").values())
        if not is_masked:
            self._returned[key] = returned
        return self._recorded(called, returned) if is_recording() else returned

    def _recorded(self, called: Called, returned: Any) -> Any:
        """Outputs of their own, from which alone the loss can be computed."""
        backend, originals = backend_of(self._keras, called.model), nests.flat(returned, "output")
        self._inside = True
        outputs = {name: tf.identity(tensor) for name, tensor in originals.items()}
        activations = {name: backend.activation_of(tensor) for name, tensor in originals.items()}
        self._inside = False
        if self._tape is None:
            self._tape = Tape()
            op_callbacks.add_op_callback(self._callback)
        inputs = list(called.inputs.values())
        self._tape.operations.append(Operation(LAYER, list, inputs, list(outputs.values()), detail=called))
        for name, tensor in outputs.items():
            backend.standing_in(tensor, backend.mask_of(originals[name]), activations[name])
        return nests.filled(returned, "output", outputs)

    def _note(self, kind: str, inputs: Any, attributes: Any, outputs: Any, *_: Any, **__: Any) -> None:
        if self._tape is not None and not self._inside and outputs:
            run = functools.partial(_executed, kind, attributes, len(outputs))
            line = "" if self._first else places.here()
            self._tape.operations.append(Operation(PICK if kind in _PICKS else OTHER, run, [*inputs], [*outputs], line))

    def _stop_recording(self) -> Tape | None:
        tape, self._tape = self._tape, None
        if tape is not None:
            op_callbacks.remove_op_callback(self._callback)
        return tape

    def _gradient(self, gradient: Any, tape: Any, /, target: Any, sources: Any, *arguments: Any, **options: Any) -> Any:
        recorded = self._stop_recording()
        step = recorded.step_to(target) if recorded else None
        if step is None:
            return gradient(tape, target, sources, *arguments, **options)
        if not step.is_one_call:
            raise CannotWatch(f"calls several models for one loss ({places.here()}). Put them in one keras.Model.")
        called: Called = step.layers[0].detail
        batch = Batch(_arrays(called.inputs), _arrays(_labels_of(step)))
        self._watch.at_backward(batch, called.is_training)
        if self._first is None:
            self._first = step
            self._trainee = KerasTrainee(called.model, called.again, functools.partial(_replayed, step), None)
            found = gradient(tape, target, sources, *arguments, **options)
            self._reached = {
                id(one) for one, d in zip(tf.nest.flatten(sources), tf.nest.flatten(found)) if d is not None
            }
            return found
        return self._made_up(sources)

    def _made_up(self, sources: Any) -> Any:
        assert self._trainee
        reached = {name: one for name, one in self._trainee.variables.items() if id(one) in self._reached}
        probes = self._watch.probe({name: tuple(one.shape) for name, one in reached.items()}) or {}
        made = {}
        for name, variable in reached.items():
            values = probes.get(name)
            dtype = variable.dtype
            made[id(variable)] = tf.zeros(variable.shape, dtype) if values is None else tf.constant(values, dtype)
        return tf.nest.map_structure(lambda variable: made.get(id(variable)), sources)

    def _apply_gradients(self, apply: Any, optimizer: Any, /, grads_and_vars: Any, *others: Any, **options: Any) -> Any:
        if not self.is_on or self._trainee is None:
            return apply(optimizer, grads_and_vars, *others, **options)
        names = {id(variable): name for name, variable in self._trainee.variables.items()}
        given = {names[id(one)]: gradient for gradient, one in grads_and_vars if id(one) in names}
        # One that the loss does not reach is the gradients stage's to name.
        cut_off = {name for name in given if id(self._trainee.variables[name]) not in self._reached}
        given = {name: gradient for name, gradient in given.items() if gradient is not None}
        if self._optimizer not in (None, optimizer):
            if self._applied.isdisjoint(given):
                raise CannotWatch(f"has two optimizers ({places.here()}), and only one can be followed. Use one.")
            self._restarts = True
        self._optimizer = optimizer
        self._trainee.optimizer = self._trainee.optimizer or inner(optimizer)
        self._applied |= given.keys() | cut_off
        seen = _arrays(given) if self._watch.is_probing else {}
        self._watch.at_update(rate_of(inner(optimizer), self._watch.updates), seen)
        return getattr(optimizer, "_iterations", optimizer.iterations).assign_add(1)

    def _apply(self, apply: Any, optimizer: Any, /, grads: Any, trainable_variables: Any = None) -> None:
        if not self.is_on or self._trainee is None:
            return apply(optimizer, grads, trainable_variables)  # type: ignore[no-any-return]
        self._apply_gradients(None, optimizer, zip(grads, trainable_variables or optimizer._trainable_variables))

    def trainee(self) -> KerasTrainee | None:
        self._stop_recording()
        self.is_on = False
        tf.config.run_functions_eagerly(False)
        trainee, watch = self._trainee, self._watch
        if trainee is None or self._first is None or not watch.updates:
            return None
        watch.read_probe()
        trainee.load(trainee.start)
        inputs = [batch.inputs for batch in watch.batches]
        batching = watch.batching(list(inputs[0]), of_each_example([one.labels for one in watch.batches], inputs))
        setup = trainee.described(batching, self._updating(trainee, batching.updates))
        lines = {
            "loss": self._first.loss_line,
            "optimizer": places.made_at(trainee.optimizer),
            "backward": watch.backward_line,
            "clip": places.line_with("clip", watch.files),
        }
        unseen = watch.unseen()
        if trainee.adds_losses:
            unseen["loss"] = "has layers that add losses of their own, which cannot be followed through a GradientTape"
        setup = replace(setup, lines={**setup.lines, **lines}, unseen=unseen)
        trainee.setup = replace(setup, replayed=True, inference_from=watch.inference_from)
        return trainee

    def _updating(self, trainee: KerasTrainee, updates: int | None) -> Updating:
        watch, optimizer = self._watch, trainee.optimizer
        rules = rules_of(optimizer, {name: one for name, one in trainee.variables.items() if name in self._applied})
        rates = watch.rates_if_constant(r"\.(learning_rate|lr)\b(\s*[*/]?=[^=]|\.assign)")
        if schedule_of(optimizer):
            rates = rates_of(optimizer, updates)
        clipping = watch.clipping if watch.clipping.kind else clipping_of(optimizer)
        return Updating(rules, rates, clipping, watch.gain, restarts=self._restarts)


def _executed(kind: str | bytes, attributes: Any, count: int, inputs: list[Any]) -> list[Any]:
    outputs: list[Any] = execute.execute(kind, count, inputs, attributes, context.context())
    execute.record_gradient(kind, inputs, attributes, outputs)
    return outputs


def _labels_of(step: Step) -> Tensors:
    numbers = [one for one in step.loss.given if tf.is_tensor(one) and one.dtype not in (tf.resource, tf.string)]
    return {f"label.{k}" if k else "label": tensor for k, tensor in enumerate(numbers)}


def _arrays(tensors: Tensors) -> Named:
    return {name: as_array(tf.convert_to_tensor(tensor)) for name, tensor in tensors.items()}


def _replayed(step: Step, inputs: Tensors, labels: Tensors, returned: Any) -> Any:
    recorded = _labels_of(step)
    values = {id(recorded[name]): tf.cast(tensor, recorded[name].dtype) for name, tensor in labels.items()}
    values |= {id(old): new for old, new in zip(step.model.results, nests.flat(returned, "output").values())}
    return step.loss(values)[0]
