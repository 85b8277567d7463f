"""Listens to Keras's own loops: `fit` and `train_on_batch`, compiled as usual and with the script's own callbacks."""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
import sys
from dataclasses import replace
from typing import Any, Callable, Iterator

import numpy as np

from .. import nests, places
from ..habits import Epoch
from ..patching import in_newer_python, wrap
from ..record import Batch, CannotWatch, Named
from ..trace import Pass, sketch
from ..tracer import Tracer
from .keras_noise import is_of_keras
from .keras_optimizers import clipping_of, inner, rate_of, rates_of, rules_of, schedule_of
from .keras_taps import tap, wait_for_taps
from .keras_weights import KerasWeights, as_array
from .repeated_ids import added_up, gain_of, is_by_occurrence
from .tapes import listen_to_layers

_STOPPING = ("patience", "min_delta", "restore_best_weights")


def listen(keras: Any, tracer: Tracer) -> None:
    for kind in (keras.layers.Layer, keras.optimizers.Optimizer):
        places.remember_making(kind)
    if tracer.whole is None:
        FitListener(keras, tracer)
        if keras.backend.backend() == "tensorflow":
            listen_to_layers(keras, tracer)
        return
    whole_run = in_newer_python("frameworks.keras.training.whole:WholeRun")
    if whole_run is None:
        raise CannotWatch("uses Keras, which `impact` trains only in Python 3.10 with NumPy 1.26, or newer.")
    whole_run(keras, tracer)


def fit_arguments(fit: Any, model: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> dict[str, Any]:
    bound = inspect.signature(fit).bind(model, *arguments, **options)
    bound.apply_defaults()
    given = dict(list(bound.arguments.items())[1:])
    given.update(given.pop("kwargs", {}))
    return given


def is_arrays(x: Any) -> bool:
    return hasattr(x, "shape") or isinstance(x, (dict, list, tuple))


class FitListener:
    def __init__(self, keras: Any, tracer: Tracer) -> None:
        self._keras, self._tracer, self._habits = keras, tracer, tracer.habits
        self._backend = keras.backend.backend()
        self._weights = tracer.shared(KerasWeights)
        self._heard: dict[str, Named] = {}  # in the step that is running
        self._tapped: list[Any] = []
        self._optimizers: list[Any] = []
        self._is_in_step = False
        self._carried, self._rate = False, 0.0
        wrap(keras.Model, "compile", self._compile)
        wrap(keras.Model, "fit", self._fit)
        wrap(keras.Model, "train_on_batch", self._train_on_batch)
        for name in ("evaluate", "predict", "test_on_batch", "predict_on_batch"):
            wrap(keras.Model, name, self._evaluate)
        for name in ("save", "save_weights"):
            wrap(keras.Model, name, self._save)

    def _compile(self, compile: Callable[..., None], model: Any, *arguments: Any, **options: Any) -> None:
        compile(model, *arguments, **options)
        self._tracer.chance.before_training()
        if not self._tracer.updates:
            optimizer = places.made_at(model.optimizer) or places.here()
            self._habits.lines.update(loss=places.here(), optimizer=optimizer, clip=optimizer)

    @contextlib.contextmanager
    def _in_keras(self) -> Iterator[None]:
        """A loop under a tape runs eagerly, and Keras's own does not have to."""
        was_in_keras, self._weights.is_in_keras = self._weights.is_in_keras, True
        config = sys.modules["tensorflow"].config if self._backend == "tensorflow" else None
        run_eagerly = getattr(config, "run_functions_eagerly", lambda _: None)
        run_eagerly(False)
        try:
            yield
        finally:
            self._weights.is_in_keras = was_in_keras
            run_eagerly(not was_in_keras and self._tracer.is_on)

    def _fit(self, fit: Callable[..., Any], model: Any, *arguments: Any, **options: Any) -> Any:
        if not self._tracer.hears(self._weights) or getattr(model, "optimizer", None) is None:
            return fit(model, *arguments, **options)
        given = fit_arguments(fit, model, arguments, options)
        epoch = self._epoch_of(given)
        callbacks = list(given["callbacks"] or ())
        self._note_plan(given, epoch, callbacks)
        with self._in_keras():
            replay = in_newer_python("frameworks.keras.training.replay:first_example")
            self._prepare(model, replay and replay(given), given["class_weight"])
            given.update(shuffle=False, callbacks=[self._callback(model, epoch), *callbacks])
            history = fit(model, **given)
        self._tracer.poll()
        return history

    def _train_on_batch(self, train: Any, model: Any, x: Any, y: Any = None, *others: Any, **options: Any) -> Any:
        if not self._tracer.hears(self._weights) or self._weights.is_in_keras:
            return train(model, x, y, *others, **options)
        with self._in_keras():
            example = x, y, options.get("sample_weight", next(iter(others), None))
            self._prepare(model, example, options.get("class_weight"))
            self._before_step(model)
            result = train(model, x, y, *others, **options)
            self._after_step(model, result if np.ndim(result) == 0 and not isinstance(result, dict) else math.nan)
        return result

    def _evaluate(self, evaluate: Callable[..., Any], model: Any, *arguments: Any, **options: Any) -> Any:
        if self._tracer.listener is not self._weights or not self._tracer.is_on:
            with self._in_keras():
                return evaluate(model, *arguments, **options)
        self._tracer.poll()
        with self._in_keras():
            result = evaluate(model, *arguments, **options)
        wait_for_taps(self._backend)
        return result

    def _save(self, save: Callable[..., Any], model: Any, *arguments: Any, **options: Any) -> Any:
        if self._tracer.listener is self._weights and self._tracer.is_on:
            self._tracer.saved()
        return save(model, *arguments, **options)

    def _epoch_of(self, given: dict[str, Any]) -> Epoch:
        x, epoch = given["x"], Epoch(0, line=places.here())
        if is_arrays(x):
            arrays = list(nests.flat(x, "").values()) or [x]
            epoch.examples = math.floor(len(arrays[0]) * (1 - (given["validation_split"] or 0)))
            steps = given["steps_per_epoch"]
            size = given["batch_size"] or (-(-epoch.examples // steps) if steps else 32)
            epoch.length, epoch.shuffled = -(-epoch.examples // size), bool(given["shuffle"])
        else:
            with contextlib.suppress(TypeError, NotImplementedError, AttributeError):
                epoch.length = len(x)
            if (hasattr(x, "on_epoch_end") and given["shuffle"]) or self._weights.reshuffles(x):
                epoch.shuffled = True
        epoch.length = given["steps_per_epoch"] or epoch.length
        return epoch

    def _note_plan(self, given: dict[str, Any], epoch: Epoch, callbacks: list[Any]) -> None:
        habits, kinds = self._habits, self._keras.callbacks
        is_first = not self._tracer.updates
        habits.planned_updates = None
        if is_first and epoch.length and not any(isinstance(callback, kinds.EarlyStopping) for callback in callbacks):
            habits.planned_updates = (given["epochs"] - given["initial_epoch"]) * epoch.length
        for callback in callbacks:
            if isinstance(callback, kinds.ReduceLROnPlateau):
                habits.updating = replace(habits.updating, plateau=callback.factor)
            elif isinstance(callback, kinds.EarlyStopping):
                habits.stopping = {name: getattr(callback, name) for name in ("monitor", *_STOPPING)}
        is_plain = all(is_of_keras(type(callback)) and not hasattr(callback, "schedule") for callback in callbacks)
        habits.updating = replace(habits.updating, schedule_is_known=is_first and is_plain)

    def _prepare(self, model: Any, example: Any, class_weight: Any) -> None:
        """Meet the model, and tap its step and its optimizer."""
        self._tracer.poll()
        self._habits.may_be_time_major = False
        if not any(model is known for known in self._tapped):
            self._tapped.append(model)
            replay = in_newer_python("frameworks.keras.training.replay:FitReplay")
            replay = replay and replay(self._keras, model, example, class_weight)
            if not any(model is known for known in self._weights.models):
                self._weights.meet(model, replay and replay.call)
            if replay and not self._tracer.updates:
                self._weights.make_trainee = replay.trainee
            self._tap_model(model)
        optimizer = inner(model.optimizer)
        if not any(optimizer is known for known in self._optimizers):
            self._tap_optimizer(optimizer)
        if getattr(model, "jit_compile", False) and self._backend != "jax":
            model.jit_compile = False  # XLA would not run the taps
        if (getattr(model, "steps_per_execution", None) or 1) > 1:
            model.steps_per_execution = 1

    def _tap_model(self, model: Any) -> None:
        if not hasattr(model, "train_step"):  # before TensorFlow 2.2, only the weights can be seen
            return
        taps: dict[str, Callable[..., Any]] = {"train_step": self._train_step}
        taps["test_step"] = taps["predict_step"] = self._test_step
        taps["_compute_loss" if hasattr(model, "_compute_loss") else "compute_loss"] = self._compute_loss
        for name in taps.keys() & set(dir(model)):
            original = getattr(model, name)
            vars(model)[name] = functools.update_wrapper(functools.partial(taps[name], original), original)
        model.train_function = model.test_function = model.predict_function = None

    def _tap_optimizer(self, optimizer: Any) -> None:
        updating = replace(self._habits.updating, restarts=bool(self._optimizers), clipping=clipping_of(optimizer))
        self._habits.updating = updating
        self._optimizers.append(optimizer)
        name = "apply" if hasattr(optimizer, "apply") else "apply_gradients"
        if hasattr(optimizer, name) and hasattr(self._keras.Model, "train_step"):
            vars(optimizer)[name] = functools.partial(getattr(self, f"_{name}"), optimizer, getattr(optimizer, name))
        if schedule_of(optimizer):
            self._weights.at_the_end.append(functools.partial(self._read_schedule, optimizer))

    def _read_schedule(self, optimizer: Any) -> None:
        self._habits.updating = replace(self._habits.updating, schedule_is_by_update=True)
        if self._tracer.is_stopped and len(self._optimizers) == 1:
            self._habits.rates = {**rates_of(optimizer, self._habits.planned_updates), **self._habits.rates}

    def _listen_to(self, topic: str, tensors: dict[str, Any]) -> None:
        if self._tracer.is_on:
            tap(self._backend, tensors, functools.partial(self._heard.__setitem__, topic))

    def _train_step(self, step: Callable[..., Any], *arguments: Any) -> Any:
        data = arguments[-1]
        x, y, weights = (*data, None, None)[:3] if isinstance(data, (tuple, list)) else (data, None, None)
        self._listen_to("inputs", nests.flat(x, "x"))
        self._listen_to("labels", {**nests.flat(y, "y"), **nests.flat(weights, "sample_weight")})
        self._is_in_step = True
        try:
            return step(*arguments)
        finally:
            self._is_in_step = False

    def _test_step(self, step: Callable[..., Any], *arguments: Any) -> Any:
        first = dict(list(nests.flat(arguments[-1], "").items())[:1])
        if self._tracer.is_on and first:
            tap(self._backend, first, lambda heard: self._tracer.evaluated(next(iter(heard.values())), False))
        return step(*arguments)

    def _compute_loss(self, compute: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        loss = compute(*arguments, **options)
        if self._is_in_step:
            outputs = list(nests.flat(options.get("y_pred", arguments[2:3]), "").values())
            self._listen_to("results", dict(zip(("loss", "outputs"), (loss, *outputs))))
        return loss

    def _apply(self, optimizer: Any, apply: Any, grads: Any, trainable_variables: Any = None) -> Any:
        self._listen_to_gradients(optimizer, grads, trainable_variables or optimizer._trainable_variables)
        by_occurrence = list(filter(is_by_occurrence, grads))
        if by_occurrence and self._is_in_step:
            self._listen_to("gains", nests.flat([gain_of(gradient) for gradient in by_occurrence], ""))
        return apply([added_up(gradient) for gradient in grads], trainable_variables)

    def _apply_gradients(self, optimizer: Any, apply: Any, grads_and_vars: Any, *others: Any, **options: Any) -> Any:
        pairs = [(added_up(gradient), variable) for gradient, variable in grads_and_vars]
        self._listen_to_gradients(optimizer, *zip(*pairs))
        return apply(pairs, *others, **options)

    def _listen_to_gradients(self, optimizer: Any, gradients: Any, variables: Any) -> None:
        named = {self._weights.name_of(variable): gradient for gradient, variable in zip(gradients, variables)}
        given = {name: gradient for name, gradient in named.items() if name and gradient is not None}
        if self._is_in_step:
            self._listen_to(f"gradients {min(given, default='')}", given)

    def _before_step(self, model: Any) -> None:
        self._tracer.poll()
        self._heard.clear()
        self._carried = self._weights.is_carrying()
        optimizer = inner(model.optimizer)
        self._rate = rate_of(optimizer, int(as_array(optimizer.iterations)))

    def _after_step(self, model: Any, reported_loss: float) -> None:
        wait_for_taps(self._backend)
        self._weights.take_state_back()
        tracer, heard, optimizer = self._tracer, self._heard, inner(model.optimizer)
        results = heard.get("results", {})
        passes = getattr(optimizer, "gradient_accumulation_steps", None) or 1
        loss = float(np.sum(results.get("loss", reported_loss))) / passes
        seen = Pass(loss, sketch(results.get("outputs", np.zeros(0))), carried=self._carried, line=places.here())
        tracer.passed(seen, Batch(heard.get("inputs", {}), heard.get("labels", {})))
        for gain in heard.get("gains", {}).values():
            self._habits.note_repeats(float(gain))
        for topic in heard:
            for name, gradient in heard[topic].items() if topic.startswith("gradients") else ():
                tracer.add_gradient(name, gradient / passes)
        if tracer.passes == passes:
            trained = {self._weights.name_of(variable) or "": variable for variable in model.trainable_weights}
            if any(getattr(variable, "constraint", None) for variable in trained.values()):
                self._habits.updating = replace(self._habits.updating, alters_weights=True)
            tracer.stepped(rules_of(optimizer, trained), self._rate)
            tracer.poll()

    def _callback(self, model: Any, planned: Epoch) -> Any:
        """Return a callback that comes before the script's own, which then see the weights that were ordered."""
        listener, tracer = self, self._tracer

        class Listening(self._keras.callbacks.Callback):  # type: ignore[name-defined, misc]
            def on_epoch_begin(self, *_: Any, **__: Any) -> None:
                self.epoch, self.is_cut = replace(planned, began=tracer.updates), False

            def on_train_batch_begin(self, *_: Any, **__: Any) -> None:
                listener._before_step(model)
                tracer.is_epoch_over(self.epoch)

            def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
                listener._after_step(model, float((logs or {}).get("loss", math.nan)))
                if tracer.is_epoch_over(self.epoch):
                    self.is_cut = model.stop_training = True

            def on_epoch_end(self, *_: Any, **__: Any) -> None:
                if self.is_cut:
                    model.stop_training = False

        return Listening()
