"""The first step under a `GradientTape`, kept so that its model and its loss can be called again."""

import contextlib
import functools
import importlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context, execute, record
from tensorflow.python.framework import op_callbacks

from ....programs.trees import as_array
from ....training import nests, places
from ....training.record import Batch, Named, Setup
from ....training.tape import LAYER, OTHER, PICK, Operation, Step, Tape
from .. import live
from .backends import Tensors, backend_of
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


class TapeReplay:
    def __init__(self) -> None:
        self._tape: Tape | None = None
        self._first: Step | None = None
        self._is_first, self._is_paused = True, False
        self._callback = self._note

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._is_paused = True
        try:
            yield
        finally:
            self._is_paused = False

    def recorded(self, model: Any, arguments: Any, options: Any, returned: Any) -> Any:
        """Note a call of a model. It gets outputs of its own, from which alone the loss can be computed."""
        backend = backend_of(importlib.import_module(live.package_of(model)), model)
        called, originals = Called(model, arguments, options), nests.flat(returned, "output")
        with self.paused():
            outputs = {name: tf.identity(tensor) for name, tensor in originals.items()}
        if self._tape is None:
            self._tape = Tape()
            op_callbacks.add_op_callback(self._callback)
        inputs = list(called.inputs.values())
        self._tape.operations.append(Operation(LAYER, list, inputs, list(outputs.values()), detail=called))
        for name, tensor in outputs.items():
            with self.paused():
                activation = backend.activation_of(originals[name])
            backend.standing_in(tensor, backend.mask_of(originals[name]), activation)
        return nests.filled(returned, "output", outputs)

    def batch_for(self, loss: Any) -> Batch | None:
        """Return the inputs and the labels that a loss came from, if it came straight from one model."""
        tape = self.stop()
        step = tape.step_to(loss) if tape else None
        if step is not None and not step.is_one_call:
            step = None
        if self._is_first:
            self._first, self._is_first = step, False
        if step is None:
            return None
        return Batch(_arrays(step.layers[0].detail.inputs), _arrays(_labels_of(step)))

    def stop(self) -> Tape | None:
        tape, self._tape = self._tape, None
        if tape is not None:
            op_callbacks.remove_op_callback(self._callback)
        return tape

    def trainee(self, setup: Setup, optimizer: Any) -> KerasTrainee | None:
        step = self._first
        if step is None or not setup.batching.batches:
            return None
        called: Called = step.layers[0].detail
        trainee = KerasTrainee(called.model, called.again, functools.partial(_replayed, step), optimizer)
        trainee.start |= setup.start
        trainee.load(trainee.start)
        described = trainee.described(setup.batching, setup.updating)
        unseen = dict(setup.unseen)
        if trainee.adds_losses:
            unseen["loss"] = "has layers that add losses of their own, which cannot be called again"
        setup = setup.with_model_of(described, replayed=True, unseen=unseen)
        trainee.setup = replace(setup, lines={**setup.lines, "loss": step.loss_line})
        return trainee

    def _note(self, kind: str, inputs: Any, attributes: Any, outputs: Any, *_: Any, **__: Any) -> None:
        if self._tape is not None and not self._is_paused and outputs:
            run = functools.partial(_executed, kind, attributes, len(outputs))
            line = places.here() if self._is_first else ""
            self._tape.operations.append(Operation(PICK if kind in _PICKS else OTHER, run, [*inputs], [*outputs], line))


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
