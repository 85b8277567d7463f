"""A function of trees, traced once for each set of shapes, and then run with any weights."""

import functools
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ...programs.program import Tap
from ...programs.trees import as_array
from . import jaxprs
from .arrays import enable_x64, quick_options

# Compiling a loop that was unrolled takes longer than running it operation by operation.
_MOST_COMPILED = 1000  # equations


def is_array(leaf: object) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray)


def arrays_in(tree: Any) -> list[Any]:
    return [leaf for leaf in jax.tree.leaves(tree) if is_array(leaf)]


def signature(tree: Any) -> Any:
    """Trees that have the same can share a trace."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple((leaf.shape, leaf.dtype) if is_array(leaf) else (type(leaf), leaf) for leaf in leaves)


class Traced:
    """Raises whatever the function raises on arrays that have no values."""

    def __init__(self, function: Callable[[Any], Any], tree: Any, wide: bool) -> None:
        self._function, self._wide = function, wide
        leaves, self._structure = jax.tree.flatten(tree)
        self._constants = [None if is_array(leaf) else leaf for leaf in leaves]
        self._closed, shapes = self._trace_wide(arrays_in(tree)) if wide else self._trace(arrays_in(tree))
        self._results = jax.tree.structure(shapes)
        self.jaxpr = self._closed.jaxpr
        self._is_long = sum(1 for _ in jaxprs.equations(self.jaxpr)) > _MOST_COMPILED

    def _flat(self, *arrays: Any) -> Any:
        given = iter(arrays)
        leaves = [next(given) if constant is None else constant for constant in self._constants]
        return _in_order(self._function(self._structure.unflatten(leaves)))

    def _trace(self, arrays: list[Any]) -> Any:
        # A function of its own each time, since JAX remembers what it has traced, and in which mode.
        return jax.make_jaxpr(lambda *given: self._flat(*given), return_shape=True)(*arrays)

    def _trace_wide(self, arrays: list[Any]) -> Any:
        """Traced in float64, its constants are exact. But it may then mix types in a loop, or draw other numbers."""
        try:
            with enable_x64(True):
                closed, shapes = self._trace([jaxprs.widened(array) for array in arrays])
            if not jaxprs.uses(closed.jaxpr, ["random_bits"]):
                return closed, shapes
        except TypeError:
            pass
        return self._trace(
            [jax.numpy.zeros(one.shape, np.float32) if one.dtype == np.float64 else one for one in arrays]
        )

    def _compiled(self, function: Callable[..., Any]) -> Any:
        return function if self._is_long else jax.jit(function, **quick_options())

    @functools.cached_property
    def _run(self) -> Any:
        return self._compiled(lambda *arrays: jaxprs.evaluated(self._closed, arrays, self._wide))

    def __call__(self, tree: Any) -> Any:
        if self._is_long and not self._wide:
            return self._function(tree)
        return self._results.unflatten(self._on(self._run, tree))

    def _on(self, function: Callable[..., Any], tree: Any) -> Any:
        if not self._wide:
            return function(*arrays_in(tree))
        with enable_x64(True):
            return function(*map(jaxprs.widened, arrays_in(tree)))

    def taps(self, tree: Any) -> list[Tap]:
        arrays = self._on(self._tapped, tree)
        return [Tap(name, as_array(array), kind) for (name, kind, _), array in zip(self._inner, arrays)]

    @functools.cached_property
    def _tapped(self) -> Any:
        def inner_values(*arrays: Any) -> list[Any]:
            steps: list[Any] = []
            jaxprs.evaluated(self._closed, arrays, self._wide, steps)
            self._inner = [found for step in steps for found in jaxprs.inner_tensors(*step)]
            return [array for _, _, array in self._inner]

        return self._compiled(inner_values)


def _in_order(tree: Any) -> Any:
    """JAX would sort the keys of a plain dict."""
    if type(tree) is dict:
        return OrderedDict((key, _in_order(value)) for key, value in tree.items())
    if type(tree) in (tuple, list):
        return type(tree)(map(_in_order, tree))
    return tree
