"""Lets a Keras script run to its end, with another seed and with some of its faults undone from outside."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ....training import places
from ....training.patching import wrap
from ....training.script import Whole
from ....training.watch import Watch
from .fitting import as_example, compiled_trainee, first_example, fit_arguments, updating_of
from .optimizers import clipping_of, made_from
from .trainee import KerasTrainee


class WholeRun:
    def __init__(self, keras: Any, watch: Watch, whole: Whole) -> None:
        self._keras, self._watch, self._whole = keras, watch, whole
        self._trainee: KerasTrainee | None = None
        self._called: Any = None  # the first call of a model under a GradientTape
        self._is_seeded = self._inside = False
        wrap(keras.layers.Layer, "__init__", self._seeding)
        places.remember_making(keras.layers.Layer)
        wrap(keras.Model, "fit", self._fit)
        wrap(keras.Model, "train_on_batch", self._train_on_batch)
        if keras.backend.backend() == "tensorflow":
            wrap(keras.Model, "__call__", self._call)

    def trainee(self) -> KerasTrainee | None:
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
        return call(model, *arguments, **options)

    def _train_on_batch(self, train: Any, model: Any, /, x: Any, y: Any = None, *others: Any, **options: Any) -> Any:
        self._trainee = self._trainee or compiled_trainee(self._keras, model, as_example(x, y))
        self._count()
        return train(model, x, y, *others, **options)

    def _fit(self, fit: Callable[..., Any], model: Any, /, *arguments: Any, **options: Any) -> Any:
        given, mending = fit_arguments(self._keras, model, arguments, options), self._whole.mending
        callbacks = list(given["callbacks"] or ())
        if self._trainee is None:
            self._keras.utils.set_random_seed(self._whole.seed)
            self._trainee = compiled_trainee(self._keras, model, first_example(given))
            self._trainee.mend(mending)
            if mending.updating or mending.clipping:
                updating = mending.updating or updating_of(self._trainee, None)
                model.optimizer = made_from(self._keras, updating, mending.clipping or clipping_of(model.optimizer))
                schedulers = self._keras.callbacks.LearningRateScheduler, self._keras.callbacks.ReduceLROnPlateau
                callbacks = [one for one in callbacks if not (mending.updating and isinstance(one, schedulers))]
                if len(set(updating.rates.values())) > 1:
                    callbacks.append(self._before_each(lambda: self._set_rate(model, updating)))
        given["callbacks"] = [*callbacks, self._before_each(self._count)]
        given["batch_size"] = mending.batch_size or given["batch_size"]
        if mending.shuffled is not None:
            given["shuffle"] = mending.shuffled
        history = fit(model, **given)
        self._watch.left_loop = True
        return history

    def _before_each(self, action: Callable[[], None]) -> Any:
        callback = self._keras.callbacks.LambdaCallback()
        callback.on_train_batch_begin = lambda *_, **__: action()
        return callback

    def _set_rate(self, model: Any, updating: Any) -> None:
        """JAX keeps the variables to itself while it trains, so they are first taken back."""
        getattr(model, "jax_state_sync", lambda: None)()
        model.optimizer.learning_rate = updating.rate_at(self._watch.updates)

    def _count(self) -> None:
        self._watch.updates += 1
        self._whole.report(self._watch.updates)
