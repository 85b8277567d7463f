"""A Flax or Equinox module of the user's, with other parameters."""

import inspect
import sys
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from ....cases.problem import Outputs
from ..holder import Holder


class _Tree(Holder):
    """Its parameters are the floating arrays of a tree."""

    @staticmethod
    def library() -> str:
        return "jax"

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self._tree = self._split()
        self._compiled: Any = jax.jit(self._call)

    def _split(self) -> Any:
        return self.value

    def _joined(self, tree: Any) -> Any:
        return tree

    def parameters(self) -> Outputs:
        leaves = jax.tree_util.tree_leaves_with_path(self._tree)
        return {leaf_name(path): np.asarray(leaf, np.float64) for path, leaf in leaves if is_parameter(leaf)}

    def call(self, parameters: Mapping[str, Any], *arguments: Any, **keywords: Any) -> object:
        self.build(*arguments, **keywords)
        # One step is worth compiling. A Python loop over a sequence is not, and may read its lengths.
        one_step = all(getattr(leaf, "ndim", 3) < 3 for leaf in jax.tree.leaves((arguments, keywords)))
        return (self._compiled if one_step else self._call)(dict(parameters), *arguments, **keywords)

    def _call(self, parameters: Mapping[str, Any], *arguments: Any, **keywords: Any) -> object:
        tree = jax.tree_util.tree_map_with_path(lambda path, leaf: parameters.get(leaf_name(path), leaf), self._tree)
        return self._joined(tree)(*arguments, **keywords)


def leaf_name(path: Any) -> str:
    name = ".".join(str(key).strip("[]'.") for key in path)
    return name.removeprefix("params.").removesuffix(".value").removesuffix(".raw_value")


def is_parameter(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray) and jax.numpy.issubdtype(leaf.dtype, jax.numpy.floating)


class Equinox(_Tree):
    @staticmethod
    def supplied() -> dict[str, object]:
        return {"key": jax.random.key(0)}


class Nnx(_Tree):
    @staticmethod
    def supplied() -> dict[str, object]:
        return {"rngs": sys.modules["flax.nnx"].Rngs(0)}

    def _split(self) -> Any:
        self._nnx = sys.modules["flax.nnx"]
        self._graph, parameters, self._rest = self._nnx.split(self.value, self._nnx.Param, ...)
        return parameters

    def _joined(self, tree: Any) -> Any:
        return merged_copy(self._graph, tree, self._rest)


def merged_copy(graph: Any, *states: Any) -> Any:
    """Join the parts of an NNX module into one that shares no variable with them."""
    nnx = sys.modules["flax.nnx"]
    if "copy" in inspect.signature(nnx.merge).parameters:
        return nnx.merge(graph, *states, copy=True)
    # Flax before 0.11.2 has no such option. Its variables are nodes of the tree, so mapping makes new ones.
    return nnx.merge(graph, *jax.tree.map(lambda leaf: leaf, states))


class Linen(_Tree):
    def _split(self) -> Any:
        return self.value.variables if self.value.scope else {}

    def _joined(self, tree: Any) -> Any:
        return self.value.clone().bind(tree)

    def unbuilt_copy(self) -> Any:
        return None if self._tree else self.value

    def build(self, *arguments: Any, **keywords: Any) -> None:
        if not self._tree:
            shapes = jax.eval_shape(lambda: self.value.init(jax.random.key(0), *arguments, **keywords))
            self._tree = jax.tree.map(lambda one: np.zeros(one.shape, one.dtype), shapes)
