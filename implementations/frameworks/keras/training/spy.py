"""Stops a script at its `fit`. Loops of `train_on_batch`, and of a `GradientTape`, are followed for a `Watch`."""

import ast
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ....training import places
from ....training.patching import wrap
from ....training.record import CannotWatch
from ....training.watch import Stop, Watch
from .fitting import as_batch, as_example, compiled_trainee, fit_arguments, from_fit, has_several_fits, updating_of
from .noise import is_of_keras
from .optimizers import rate_of, schedule_of
from .trainee import KerasTrainee


def has_own_step(model: Any) -> bool:
    return not is_of_keras(type(model).train_step)


class Spy:
    def __init__(self, keras: Any, watch: Watch) -> None:
        self._keras, self._watch = keras, watch
        self._trainee: KerasTrainee | None = None
        self._lines: dict[str, str] = {}
        self._scores: Any = None  # what train_on_batch returned
        self._tapes = None
        if keras.backend.backend() == "tensorflow":
            from .tapes import TapeSpy

            self._tapes = TapeSpy(keras, watch)
        places.remember_making(keras.layers.Layer)
        places.remember_making(keras.optimizers.Optimizer)
        wrap(keras.Model, "compile", self._compile)
        wrap(keras.Model, "fit", self._fit)
        wrap(keras.Model, "train_on_batch", self._train_on_batch)

    def _compile(self, compile: Callable[..., None], model: Any, /, *arguments: Any, **options: Any) -> None:
        compile(model, *arguments, **options)
        optimizer = places.made_at(model.optimizer) or places.here()
        self._lines |= {"loss": places.here(), "optimizer": optimizer, "clip": optimizer}

    def _fit(self, fit: Callable[..., Any], model: Any, /, *arguments: Any, **options: Any) -> Any:
        if getattr(model, "optimizer", None) is None:
            return fit(model, *arguments, **options)  # which says what is missing
        given = fit_arguments(self._keras, model, arguments, options)
        if has_own_step(model):
            if self._tapes is None:
                raise CannotWatch(
                    "has a train_step of its own, which can be followed only on the TensorFlow backend. "
                    "Use that, or move what the step adds into compute_loss."
                )
            model.run_eagerly = True
            return fit(model, **given)
        self._stop_tapes()
        self._trainee = from_fit(self._keras, model, given)
        setup, found = self._trainee.setup, places.training_statement()
        if has_several_fits(places.user_files()) or (found and isinstance(found[1], ast.For | ast.While)):
            setup = replace(setup, notes=("may call fit more than once, and only the first call was compared",))
        self._trainee.setup = replace(setup, lines={**setup.lines, **self._lines, "batches": places.here()})
        raise Stop

    def _train_on_batch(self, train: Any, model: Any, /, x: Any, y: Any = None, *others: Any, **options: Any) -> Any:
        self._stop_tapes()
        self._watch.before_forward()
        example = as_example(x, y, options.get("sample_weight", next(iter(others), None)))
        self._watch.at_backward(as_batch(example), training=True)
        if self._trainee is None:
            self._trainee = compiled_trainee(self._keras, model, example, options.get("class_weight"))
            self._scores = train(model, x, y, *others, **options)
        self._watch.at_update(rate_of(self._trainee.optimizer, self._watch.updates), {})
        return self._scores

    def _stop_tapes(self) -> None:
        if self._tapes:
            self._tapes.trainee()

    def trainee(self) -> KerasTrainee | None:
        trainee, watch = self._trainee, self._watch
        if trainee is None:
            return self._tapes.trainee() if self._tapes else None
        if watch.updates:
            trainee.load(trainee.start)
            batching = watch.batching(list(watch.batches[0].inputs), list(watch.batches[0].labels))
            updating = updating_of(trainee, batching.updates)
            if not schedule_of(trainee.optimizer):
                updating = replace(updating, rates=watch.rates_if_constant(r"optimizer\.(learning_rate|lr)\b"))
            setup = trainee.described(batching, updating)
            trainee.setup = replace(setup, lines={**setup.lines, **self._lines})
        return trainee
