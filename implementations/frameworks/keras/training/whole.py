"""Lets a Keras script run to its end, with another seed and with some of its faults undone from outside."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ....training.listeners.keras_fit import fit_arguments
from ....training.listeners.keras_optimizers import clipping_of, made_from
from ....training.patching import wrap
from ....training.record import Setup
from ....training.tracer import Listener, Tracer
from .compiled import as_example, compiled_trainee, updating_of
from .replay import first_example
from .trainee import KerasTrainee


class WholeRun(Listener):
    def __init__(self, keras: Any, tracer: Tracer) -> None:
        assert tracer.whole is not None
        self._keras, self._tracer, self._whole = keras, tracer, tracer.whole
        self._trainee: KerasTrainee | None = None
        self._called: Any = None  # the first call of a model under a GradientTape
        self._is_seeded = self._inside = False
        wrap(keras.layers.Layer, "__init__", self._seeding)
        wrap(keras.Model, "fit", self._fit)
        wrap(keras.Model, "train_on_batch", self._train_on_batch)
        if keras.backend.backend() == "tensorflow":
            wrap(keras.Model, "__call__", self._call)

    def about(self) -> dict[str, str]:
        return {}

    def trainee(self, setup: Setup) -> KerasTrainee | None:
        if self._trainee is None and self._called is not None:
            self._trainee = KerasTrainee(self._called.model, self._called.again, lambda *_: None, None)
            self._trainee.start = {}  # its weights could not be read inside the script's graph
        return self._trainee

    def _seeding(self, initialise: Callable[..., None], /, *arguments: Any, **options: Any) -> None:
        """Only when the first layer is made, and not NumPy's, since the script's own seed may also make its data."""
        if not self._is_seeded:
            self._is_seeded, state = True, np.random.get_state()
            self._keras.utils.set_random_seed(self._whole.seed)
            np.random.set_state(state)
        initialise(*arguments, **options)

    def _call(self, call: Callable[..., Any], model: Any, /, *arguments: Any, **options: Any) -> Any:
        from .tapes import Called, is_recording

        if self._called is None and is_recording():
            self._called = Called(model, arguments, options)
            self._count()
        return call(model, *arguments, **options)

    def _train_on_batch(self, train: Any, model: Any, /, x: Any, y: Any = None, *others: Any, **options: Any) -> Any:
        self._trainee = self._trainee or compiled_trainee(self._keras, model, as_example(x, y))
        self._count()
        return train(model, x, y, *others, **options)

    def _fit(self, fit: Callable[..., Any], model: Any, /, *arguments: Any, **options: Any) -> Any:
        given, mending = fit_arguments(fit, model, arguments, options), self._whole.mending
        callbacks = list(given["callbacks"] or ())
        if self._trainee is None:
            self._tracer.listener = self
            self._keras.utils.set_random_seed(self._whole.seed)
            self._trainee = compiled_trainee(self._keras, model, first_example(given))
            self._trainee.mend(mending)
            if mending.updating or mending.clipping:
                updating = mending.updating or updating_of(self._trainee)
                model.optimizer = made_from(self._keras, updating, mending.clipping or clipping_of(model.optimizer))
                schedulers = self._keras.callbacks.LearningRateScheduler, self._keras.callbacks.ReduceLROnPlateau
                callbacks = [one for one in callbacks if not (mending.updating and isinstance(one, schedulers))]
                if len(set(updating.rates.values())) > 1:
                    callbacks.append(self._before_each(lambda: self._set_rate(model, updating)))
        given["callbacks"] = [*callbacks, self._before_each(self._count)]
        given["batch_size"] = mending.batch_size or given["batch_size"]
        if mending.shuffled is not None:
            given["shuffle"] = mending.shuffled
        return fit(model, **given)

    def _before_each(self, action: Callable[[], None]) -> Any:
        callback = self._keras.callbacks.LambdaCallback()
        callback.on_train_batch_begin = lambda *_, **__: action()
        return callback

    def _set_rate(self, model: Any, updating: Any) -> None:
        """JAX keeps the variables to itself while it trains, so they are first taken back."""
        getattr(model, "jax_state_sync", lambda: None)()
        model.optimizer.learning_rate = updating.rate_at(self._tracer.updates)

    def _count(self) -> None:
        self._tracer.listener = self
        self._tracer.updates += 1
        self._whole.report(self._tracer.updates)
