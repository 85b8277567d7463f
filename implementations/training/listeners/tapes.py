"""Listens to a loop under TensorFlow's `GradientTape`. Its functions run eagerly."""

from __future__ import annotations

import contextlib
import functools
import math
import sys
from dataclasses import replace
from typing import Any, Callable

import numpy as np

from .. import nests, places
from ..habits import Epoch
from ..patching import in_newer_python, wrap
from ..record import EACH_NORM, GLOBAL_NORM, VALUE, Batch, Clipping, Named
from ..trace import Pass, sketch
from ..tracer import Tracer
from .keras_optimizers import clipping_of, inner, rate_of, rates_of, rules_of, schedule_of
from .keras_weights import KerasWeights, as_array
from .repeated_ids import added_up, gain_of, is_by_occurrence

# By TensorFlow's function: the kind of clipping, and the name and place of its limit among the arguments.
_CLIPS = {
    "clip_by_global_norm": (GLOBAL_NORM, "clip_norm", 1),
    "clip_by_norm": (EACH_NORM, "clip_norm", 1),
    "clip_by_value": (VALUE, "clip_value_max", 2),
}


def listen_to_layers(keras: Any, tracer: Tracer) -> None:
    listener = tracer.shared(TapeListener)
    wrap(keras.layers.Layer, "__call__", listener.call)
    wrap(keras.optimizers.Optimizer, "apply_gradients", listener.apply_gradients)
    if hasattr(keras.optimizers.Optimizer, "apply"):
        wrap(keras.optimizers.Optimizer, "apply", listener.apply)


class TapeListener:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer, self._habits, self._weights = tracer, tracer.habits, tracer.shared(KerasWeights)
        self._tf: Any = None
        self._replay: Any = None
        self._is_inside = self._has_fresh_gradients = self._carried = False
        self._open_tapes = 0
        self._calls: list[tuple[Named, Any, bool]] = []  # under a tape: the inputs, the first output, and the mode
        self._optimizers: dict[str, Any] = {}  # by tensor
        self._gains: dict[str, float] = {}  # of repeated ids in the latest gradients, by tensor

    def listen(self, tf: Any) -> None:
        from tensorflow.python.data.ops import dataset_ops, iterator_ops

        self._tf = tf
        wrap(tf.GradientTape, "__enter__", self._enter)
        wrap(tf.GradientTape, "__exit__", self._exit)
        wrap(tf.GradientTape, "gradient", self._gradient)
        for name in _CLIPS:
            wrap(tf, name, functools.partial(self._clip, name))
        if hasattr(iterator_ops, "OwnedIterator"):
            wrap(dataset_ops.DatasetV2, "__iter__", self._begin_epoch)
            wrap(iterator_ops.OwnedIterator, "__next__", self._next_batch)
        if hasattr(tf.config, "run_functions_eagerly"):
            tf.config.run_functions_eagerly(True)
            tf.config.experimental.enable_tensor_float_32_execution(False)
            self._weights.at_the_end.append(self._finish)

    @property
    def _hears(self) -> bool:
        is_busy = self._is_inside or self._weights.is_in_keras
        return not is_busy and self._tracer.hears(self._weights) and bool(self._tf and self._tf.executing_eagerly())

    def shuffle(self, shuffle: Any, dataset: Any, *arguments: Any, **options: Any) -> Any:
        """Leave the data set in order, and remember that it would have another in each epoch."""
        is_anew = options.get("reshuffle_each_iteration", next(iter(arguments[2:]), True))
        in_order = dataset.skip(0)
        in_order.would_reshuffle = is_anew is not False
        return in_order

    def _begin_epoch(self, iterate: Callable[..., Any], dataset: Any) -> Any:
        iterator = iterate(dataset)
        if self._hears:
            self._poll()
            epoch = Epoch(self._tracer.updates, shuffled=self._weights.reshuffles(dataset) or None)
            with contextlib.suppress(TypeError):
                epoch.length = len(dataset)
            iterator.epoch = epoch
        return iterator

    def _next_batch(self, next_batch: Callable[..., Any], iterator: Any) -> Any:
        if self._hears and hasattr(iterator, "epoch"):
            self._poll()
            if self._tracer.is_epoch_over(iterator.epoch):
                raise StopIteration
        return next_batch(iterator)

    def _poll(self) -> None:
        self._is_inside = True
        try:
            self._tracer.poll()
        finally:
            self._is_inside = False

    def _enter(self, enter: Callable[..., Any], tape: Any) -> Any:
        if self._hears and not self._open_tapes:
            self._poll()
            self._calls, self._has_fresh_gradients = [], False
            self._carried = self._weights.is_carrying()
            if self._replay is None and self._tracer.listener is None:
                replay = in_newer_python("frameworks.keras.training.tapes:TapeReplay")
                self._replay = replay and replay()
        self._open_tapes += 1
        return enter(tape)

    def _exit(self, leave: Callable[..., Any], tape: Any, *arguments: Any) -> Any:
        self._open_tapes -= 1
        return leave(tape, *arguments)

    def call(self, call: Callable[..., Any], layer: Any, *arguments: Any, **options: Any) -> Any:
        given = nests.flat((arguments, options), "x")
        has_values = bool(given) and all(
            hasattr(tensor, "numpy") or hasattr(tensor, "flat") for tensor in given.values()
        )
        if not self._hears or not has_values or not (self._open_tapes or self._tracer.listener):
            return call(layer, *arguments, **options)
        if not self._open_tapes:
            self._poll()
        self._is_inside = True
        try:
            again = functools.partial(call, layer, *arguments, **options)
            if self._open_tapes:
                return self._under_tape(layer, again, arguments, options)
            if layer.weights:
                self._tracer.evaluated(as_array(next(iter(given.values()))), _is_training(arguments, options))
            return again()
        finally:
            self._is_inside = False

    def _under_tape(self, layer: Any, call: Callable[[], Any], arguments: Any, options: Any) -> Any:
        with self._replay.paused() if self._replay else contextlib.nullcontext():
            if not layer.built or not layer.weights or not self._weights.holds(layer):
                self._meet(layer, call)
            returned = call()
        if not layer.weights:
            return returned
        inputs = {name: as_array(tensor) for name, tensor in nests.flat((arguments, options), "x").items()}
        first = next(iter(nests.flat(returned, "").values()))
        self._calls.append((inputs, first, _is_training(arguments, options)))
        return self._replay.recorded(layer, arguments, options, returned) if self._replay else returned

    def _meet(self, layer: Any, call: Callable[[], Any]) -> None:
        if not layer.built:
            call()  # which makes its weights
        if not any(layer is known for known in self._weights.models):
            self._weights.meet(layer, call)

    def _gradient(self, gradient: Any, tape: Any, target: Any, sources: Any, *arguments: Any, **options: Any) -> Any:
        if not self._hears:
            return gradient(tape, target, sources, *arguments, **options)
        variables = [source for source in self._tf.nest.flatten(sources) if hasattr(source, "assign")]
        if not variables:
            return gradient(tape, target, sources, *arguments, **options)
        self._is_inside = True
        try:
            batch = self._replay.batch_for(target) if self._replay else None
            if not all(map(self._weights.name_of, variables)):
                self._weights.meet_loose(variables)
            found = gradient(tape, target, sources, *arguments, **options)
            self._note_pass(target, batch)
            for source, values in zip(self._tf.nest.flatten(sources), self._tf.nest.flatten(found)):
                name = self._weights.name_of(source)
                if name and values is not None:
                    self._tracer.add_gradient(name, as_array(values))
                if name and is_by_occurrence(values):
                    self._gains[name] = float(gain_of(values))
            return self._tf.nest.map_structure(added_up, found)
        finally:
            self._is_inside = False

    def _note_pass(self, target: Any, batch: Batch | None) -> None:
        if self._has_fresh_gradients:  # a second gradient of the same forward pass
            return
        self._has_fresh_gradients = True
        calls = self._calls
        seen = Pass(
            float(np.sum(as_array(target))) if hasattr(target, "numpy") else math.nan,
            sketch(as_array(calls[-1][1]) if calls else np.zeros(0)),
            training=not calls or any(is_training for _, _, is_training in calls),
            carried=self._carried or None,
            line=places.here(),
        )
        if self._replay and not self._tracer.updates:
            self._weights.make_trainee = self._trainee
        self._tracer.passed(seen, batch or Batch(calls[0][0] if calls else {}, {}))

    def _trainee(self, setup: Any) -> Any:
        optimizers = list({id(optimizer): optimizer for optimizer in self._optimizers.values()}.values())
        return self._replay.trainee(setup, optimizers[0]) if len(optimizers) == 1 else None

    def _clip(self, name: str, clip: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        kind, keyword, place = _CLIPS[name]
        if self._hears and self._has_fresh_gradients and not self._open_tapes:
            limit = options[keyword] if keyword in options else arguments[place]
            self._habits.updating = replace(self._habits.updating, clipping=Clipping(kind, float(limit)))
            self._habits.lines.setdefault("clip", places.here())
        return clip(*arguments, **options)

    def apply_gradients(self, apply: Any, optimizer: Any, grads_and_vars: Any, *others: Any, **options: Any) -> Any:
        pairs = list(grads_and_vars)
        with self._stepping(optimizer, pairs):
            return apply(optimizer, pairs, *others, **options)

    def apply(self, apply: Any, optimizer: Any, grads: Any, trainable_variables: Any = None) -> Any:
        with self._stepping(optimizer, list(zip(grads, trainable_variables or optimizer._trainable_variables))):
            return apply(optimizer, grads, trainable_variables)

    @contextlib.contextmanager
    def _stepping(self, optimizer: Any, pairs: list[tuple[Any, Any]]) -> Any:
        if not self._hears or not self._tracer.passes:
            yield
            return
        optimizer, self._has_fresh_gradients = inner(optimizer), False
        named = {self._weights.name_of(variable) or "": (gradient, variable) for gradient, variable in pairs}
        named.pop("", None)
        self._note_optimizer(optimizer, list(named))
        is_keras_3 = hasattr(optimizer, "apply")
        for name in self._gains.keys() & named.keys():
            if is_keras_3 and is_by_occurrence(named[name][0]):
                self._habits.note_repeats(self._gains[name])
        applied = {name: as_array(gradient) for name, (gradient, _) in named.items() if gradient is not None}
        rules = rules_of(optimizer, {name: variable for name, (_, variable) in named.items()})
        self._tracer.stepped(rules, rate_of(optimizer, int(as_array(optimizer.iterations))), applied)
        self._is_inside = True
        try:
            yield
        finally:
            self._is_inside = False

    def _note_optimizer(self, optimizer: Any, names: list[str]) -> None:
        habits = self._habits
        if any(self._optimizers.get(name, optimizer) is not optimizer for name in names):
            habits.updating = replace(habits.updating, restarts=True)
        if clipping_of(optimizer).kind:
            habits.updating = replace(habits.updating, clipping=clipping_of(optimizer))
        habits.lines.setdefault("optimizer", places.made_at(optimizer))
        self._optimizers.update(dict.fromkeys(names, optimizer))

    def _finish(self) -> None:
        sys.modules["tensorflow"].config.run_functions_eagerly(False)
        if self._replay:
            self._replay.stop()
        optimizer = next(iter(self._optimizers.values()), None)
        if optimizer and schedule_of(optimizer):
            self._habits.updating = replace(self._habits.updating, schedule_is_by_update=True, schedule_is_known=True)
            if self._tracer.is_stopped:
                self._habits.rates = {**rates_of(optimizer, None), **self._habits.rates}


def _is_training(arguments: Any, options: Any) -> bool:
    return any(flag is True for flag in (options.get("training"), *arguments[1:]))
