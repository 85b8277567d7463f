"""Listens to a JAX script at `grad` and `value_and_grad`, also under `jit`.

The weights are the argument that is differentiated. JAX's arrays cannot be changed from outside, so the script keeps
its own, and only its gradients are taken at the weights that the harness orders.
"""

import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from importlib import metadata
from typing import Any

import jax
import numpy as np
from jax.experimental import io_callback

from ...training import places
from ...training.patching import on_import, wrap
from ...training.record import DROPOUT, SHARED_DROPOUT, Named, Noise, Rule, Setup
from ...training.trace import Met, Pass, sketch
from ...training.tracer import Listener, Tracer
from ...training.trainee import Trainee
from .holder import is_parameter, leaf_name
from .optax_steps import Chain
from .step import JaxStep, StepTrainee, as_numbers

# By package: the class whose call drops values, and the attribute that holds its rate.
_DROPOUTS = {"flax.linen": ("Dropout", "rate"), "flax.nnx": ("Dropout", "rate"), "equinox.nn": ("Dropout", "p")}
_OFF = ("deterministic", "inference")


class JaxListener(Listener):
    framework = "Flax"
    borrows = True

    def __init__(self, tracer: Tracer) -> None:
        self._tracer, self._habits = tracer, tracer.habits
        self._own: Named = {}
        self._ordered: Named = {}
        self._names: list[str] = []
        self._first: tuple[JaxStep, list[Any]] | None = None  # with the values that it closed over
        self._chain: Chain | None = None
        self._rule: Rule | None = None
        self._is_inside, self._drops = False, tracer.whole is not None
        jax.config.update("jax_cpu_enable_async_dispatch", False)  # so that the script stops where it is told to
        wrap(jax, "value_and_grad", self._value_and_grad)
        wrap(jax, "grad", self._grad)
        if tracer.whole:
            for name in ("key", "PRNGKey"):
                wrap(jax.random, name, self._key)
        else:
            wrap(jax.random, "permutation", self._permutation)
        for package, (name, rate) in _DROPOUTS.items():
            on_import(package, functools.partial(self._listen_to_dropout, name, rate))

    def read(self) -> Named:
        return self._own

    def write(self, weights: Named) -> None:
        self._ordered = weights

    def about(self) -> dict[str, str]:
        return {"device": jax.default_backend(), "jax": metadata.version("jax")}

    def finish(self) -> None:
        if self._chain and not self._chain.unknown:
            self._habits.rates = self._chain.rates()
            self._habits.updating = replace(self._habits.updating, schedule_is_known=True)
        if self._chain:
            self._habits.updating = replace(self._habits.updating, clipping=self._chain.clipping())

    def trainee(self, setup: Setup) -> Trainee | None:
        if self._first is None or not self._first[0].outputs:
            return None
        weights = self._own if self._tracer.whole else setup.start
        return StepTrainee(*self._first, weights, replace(setup, layers=self._first[0].layers(), replayed=True))

    def _key(self, make: Callable[..., Any], seed: Any, *arguments: Any, **options: Any) -> Any:
        assert self._tracer.whole
        return make(seed + self._tracer.whole.seed, *arguments, **options)

    def _permutation(self, permutation: Any, key: Any, x: Any, axis: int = 0, **options: Any) -> Any:
        count = x if np.ndim(x) == 0 else np.shape(x)[axis]
        drawn = permutation(key, count)
        if isinstance(drawn, jax.core.Tracer) or options:
            return permutation(key, x, axis, **options)
        order = jax.numpy.asarray(self._tracer.chance.order_for(drawn))
        return order if np.ndim(x) == 0 else jax.numpy.take(x, order, axis)

    def _listen_to_dropout(self, name: str, rate: str, package: Any) -> None:
        wrap(getattr(package, name), "__call__", functools.partial(self._dropout, rate))

    def _dropout(self, rate: str, call: Callable[..., Any], layer: Any, x: Any, *others: Any, **options: Any) -> Any:
        if self._drops or not self._tracer.hears(self):
            return call(layer, x, *others, **options)
        flags = [*others[:1], *map(options.get, _OFF), *(getattr(layer, flag, None) for flag in _OFF)]
        is_off = next((flag for flag in flags if flag is not None), False)
        if self._is_inside and getattr(layer, rate) and is_off is not True:
            kind = SHARED_DROPOUT if getattr(layer, "broadcast_dims", ()) else DROPOUT
            self._habits.noise[Noise(kind, float(getattr(layer, rate)), None, places.here())] = None
        return x

    def _grad(self, _: Any, fun: Any, argnums: Any = 0, has_aux: bool = False, **options: Any) -> Any:
        both = jax.value_and_grad(fun, argnums, has_aux, **options)

        @functools.wraps(fun)
        def gradient(*arguments: Any, **keywords: Any) -> Any:
            value, gradients = both(*arguments, **keywords)
            return (gradients, value[1]) if has_aux else gradients

        return gradient

    def _value_and_grad(
        self, make: Any, fun: Any, argnums: Any = 0, has_aux: bool = False, *others: Any, **options: Any
    ) -> Any:
        plain = make(fun, argnums, has_aux, *others, **options)
        place = argnums if isinstance(argnums, int) else argnums[0]

        @functools.wraps(fun)
        def both(*arguments: Any, **keywords: Any) -> Any:
            is_single = isinstance(argnums, int) or len(argnums) == 1
            if self._is_inside or not is_single or not self._tracer.hears(self) or not self._is_model(arguments[place]):
                return plain(*arguments, **keywords)
            leaves, tree = jax.tree.flatten(arguments[place])

            def of_leaves(leaves: list[Any]) -> Any:
                return fun(*arguments[:place], tree.unflatten(leaves), *arguments[place + 1 :], **keywords)

            self._is_inside = True
            try:
                value, gradients = self._differentiated(make, of_leaves, leaves, has_aux, arguments[place])
            finally:
                self._is_inside = False
            return value, tree.unflatten(gradients) if isinstance(argnums, int) else (tree.unflatten(gradients),)

        return both

    def _is_model(self, tree: Any) -> bool:
        """A single array is taken for an input, as in a saliency map."""
        leaves = jax.tree_util.tree_leaves_with_path(tree)
        names = [leaf_name(path) for path, _ in leaves]
        if len(leaves) < 2 or not all(is_parameter(leaf) for _, leaf in leaves):
            return False
        self._names = self._names or names
        if names != self._names:
            self._habits.unseen["gradients"] = f"also differentiates other weights ({places.here()}). Train one tree"
        return names == self._names

    def _differentiated(self, make: Any, function: Any, leaves: list[Any], has_aux: bool, model: Any) -> Any:
        self._tracer.chance.before_training()
        self._habits.lines.setdefault("loss", places.here())
        if self._tracer.listener is None:
            self._chain = _only_optimizer()
            self._rule = self._chain.rule() if self._chain and not self._chain.unknown else None
        drops, self._drops = self._drops, False
        step = JaxStep.of(function, leaves, self._names, model)
        self._drops = drops
        if step and not drops:
            function = step.function
        shapes = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves]
        leaves = io_callback(functools.partial(self._before_pass, step), shapes, leaves, ordered=True)
        value, gradients = make(function, has_aux=has_aux)(leaves)
        closed_over = list(map(as_numbers, step.closed_over)) if step else []
        after = functools.partial(self._after_pass, step, places.here())
        io_callback(after, None, value[0] if has_aux else value, gradients, closed_over, ordered=True)
        return value, gradients

    def _before_pass(self, step: JaxStep | None, leaves: list[Any]) -> list[Any]:
        tracer = self._tracer
        self._own = {name: np.array(leaf) for name, leaf in zip(self._names, leaves)}
        if tracer.whole:
            tracer.listener, tracer.start = self, tracer.start or self._own
        elif tracer.listener is None:
            tracer.meet(self, Met(self.framework, self._own, layers=step.layers() if step else ()))
        else:
            tracer.poll()
        return [self._ordered.get(name, own).astype(own.dtype) for name, own in self._own.items()]

    def _after_pass(self, step: JaxStep | None, line: str, loss: Any, gradients: Any, closed_over: Any) -> None:
        tracer, values = self._tracer, list(map(np.array, closed_over))
        if step and self._first is None:
            self._first = step, values
        if tracer.whole:
            tracer.updates += 1
            tracer.whole.report(tracer.updates)
            return
        seen = Pass(float(loss) if np.ndim(loss) == 0 else math.nan, sketch(np.zeros(0)), line=line)
        tracer.passed(seen, JaxStep.batch_of(step, values))
        for name, gradient in zip(self._names, gradients):
            tracer.add_gradient(name, np.asarray(gradient, np.float32))
        if self._rule:
            tracer.stepped(dict.fromkeys(self._names, self._rule), None)


def _only_optimizer() -> Chain | None:
    """Return the optax optimizer that the script's running code holds, if that is one and the same."""
    found = {}
    for frame in places.user_frames():
        for held in (*frame.f_locals.values(), *frame.f_globals.values()):
            optimizer = inspect.getattr_static(held, "tx", held)  # a train state holds it
            if type(optimizer).__name__.startswith("GradientTransformation"):
                found[id(optimizer)] = optimizer
    return Chain(*found.values()) if len(found) == 1 else None
