"""A model of any of JAX's libraries, as a tree of arrays and a way to call it with other arrays."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import jax

from ...programs.program import Unloadable
from ..record import is_instance
from . import recognition
from .closures import only_model_in, with_other_value
from .holder import is_parameter, leaf_name, merged_copy


@dataclass(frozen=True)
class JaxModel:
    package: str  # that it is written in, as it is installed
    tree: Any
    build: Callable[[Any], Any]  # from such a tree to what is called
    names: Mapping[str, str]  # of the tree's leaves that are weights: by `leaf_name`, what the user calls each
    frozen: frozenset[str] = frozenset()  # the weights that are not trained
    after: Callable[[Any], Any] | None = None  # from what was called to its tree, if a call may change that
    classes: Mapping[str, str] = field(default_factory=dict)  # by module, where tensors' names do not tell its kind

    def weights(self, tree: Any) -> dict[str, Any]:
        leaves = _named_leaves(tree)
        return {name: leaves[key] for key, name in self.names.items() if key in leaves}

    def replaced(self, tree: Any, weights: Mapping[str, Any]) -> Any:
        def chosen(path: Any, leaf: Any) -> Any:
            return weights.get(self.names.get(leaf_name(path), ""), leaf)

        return jax.tree_util.tree_map_with_path(chosen, tree)


def as_model(value: Any, inference: bool) -> JaxModel:
    owner = getattr(value, "__self__", None)
    if recognition.is_module(owner):
        whole = as_model(owner, inference)
        return replace(whole, build=lambda tree: getattr(whole.build(tree), value.__name__))
    if is_instance(value, "equinox", "Module"):
        return _equinox(value, inference)
    if is_instance(value, "flax", "Pytree", "Object"):
        return _nnx(value, inference)
    if recognition.is_module(value):
        return _bound(value)
    if recognition.is_transformed(value):
        raise Unloadable("A transformed Haiku function has no weights. Give it with them, as (transformed, params).")
    if recognition.is_train_state(value):
        statistics = {"batch_stats": value.batch_stats} if hasattr(value, "batch_stats") else {}
        return _partial(functools.partial(value.apply_fn, _collections(value.params) | statistics))
    if recognition.is_pair(value):
        return _haiku(*value) if recognition.is_transformed(value[0]) else _linen(value[0], _collections(value[1]))
    if recognition.is_partial(value):
        return _partial(value)
    if held := only_model_in(value):
        return _closure(value, *held)
    return JaxModel("jax", (), lambda tree: value, {})


def _closure(function: Any, name: str, held: Any) -> JaxModel:
    """The function calls what it holds in the mode that it is in."""
    inner = _bare(held) if isinstance(held, Mapping) else as_model(held, inference=False)

    def build(tree: Any) -> Any:
        model = inner.build(tree)
        rebuilt = with_other_value(function, name, model)
        rebuilt.held = model
        return rebuilt

    after = inner.after
    return replace(inner, build=build, after=after and (lambda called: after(called.held)))


def _bare(weights: Mapping[str, Any]) -> JaxModel:
    names = _floats(weights)
    statistics = frozenset(name for name in names if name.startswith("batch_stats."))
    return JaxModel("jax", weights, lambda tree: tree, names, statistics)


def _named_leaves(tree: Any) -> dict[str, Any]:
    return {leaf_name(path): leaf for path, leaf in jax.tree_util.tree_leaves_with_path(tree)}


def _floats(tree: Any) -> dict[str, str]:
    return {name: name for name, leaf in _named_leaves(tree).items() if is_parameter(leaf)}


def _equinox(module: Any, inference: bool) -> JaxModel:
    nn = sys.modules["equinox"].nn
    module = nn.inference_mode(module) if inference else module
    kinds = (nn.Linear, nn.Embedding, nn.Conv, nn.LayerNorm, nn.GroupNorm, nn.RMSNorm)
    parts = jax.tree_util.tree_leaves_with_path(module, is_leaf=lambda node: isinstance(node, kinds))
    classes = {leaf_name(path): kind.__name__ for path, part in parts for kind in kinds if isinstance(part, kind)}
    return JaxModel("equinox", module, lambda tree: tree, _floats(module), classes=classes)


def _nnx(module: Any, inference: bool) -> JaxModel:
    nnx = sys.modules["flax.nnx"]

    def build(tree: Any) -> Any:
        return merged_copy(*tree)

    def after(called: Any) -> Any:
        return nnx.split(getattr(called, "__self__", called))

    module = build(nnx.split(module))  # a copy
    if inference:
        module.eval()
    trained, statistics = (_floats(nnx.state(module, kind)) for kind in (nnx.Param, nnx.BatchStat))
    # The state comes second in the tree, after the graph.
    names = {f"1.{name}": name for name in trained | statistics}
    return JaxModel("flax", nnx.split(module), build, names, frozenset(statistics), after)


def _bound(module: Any) -> JaxModel:
    if module.scope is None:
        raise Unloadable(
            f"The Flax module {type(module).__name__} has no weights. Give it with them, as module.bind(variables) "
            "or (module, variables)."
        )
    return _linen(*module.unbind())


def _collections(variables: Mapping[str, Any]) -> dict[str, Any]:
    """Many keep only what is under "params"."""
    return dict(variables) if "params" in variables or not variables else {"params": variables}


def _linen(module: Any, variables: Mapping[str, Any]) -> JaxModel:
    statistics = _floats({"batch_stats": variables.get("batch_stats", {})})
    names = _floats(variables.get("params", {})) | statistics
    return JaxModel("flax", variables, module.clone().bind, names, frozenset(statistics))


def _haiku(transformed: Any, parameters: Any, *state: Any) -> JaxModel:
    def build(tree: Any) -> Any:
        def apply(*arguments: Any, **keywords: Any) -> Any:
            result = transformed.apply(tree, *state, *key, *arguments, **keywords)
            return result[0] if state else result

        return _with_signature_of(getattr(transformed.apply, "_original_fn", None), apply)

    if is_instance(transformed, "haiku", "TransformedWithState") and not state:
        raise Unloadable("This Haiku function has a state. Give that too, as (transformed, params, state).")
    takes_key = "rng" in inspect.signature(transformed.apply, follow_wrapped=False).parameters
    key = [None] if takes_key else []
    return JaxModel("dm-haiku", parameters, build, _floats(parameters))


def _partial(function: Any) -> JaxModel:
    """Of a library's `apply`, or of any function that takes its weights first."""
    first, *others = function.args
    owner = getattr(function.func, "__self__", None)
    original = getattr(function.func, "_original_fn", None)

    def build(tree: Any) -> Any:
        given = functools.partial(function.func, tree, *others, **function.keywords)
        return _with_signature_of(original, given)

    if recognition.is_module(owner) and function.func.__name__ == "apply":
        method = function.keywords.get("method") or "__call__"
        original = getattr(owner, getattr(method, "__name__", method))
        return replace(_linen(owner, first), build=build)
    if isinstance(first, Mapping):
        return replace(_bare(first), package="dm-haiku" if original else "jax", build=build)
    arguments = dict(zip(inspect.signature(function.func).parameters, function.args))
    return JaxModel("jax", arguments, functools.partial(_given, function, list(arguments)), _floats(arguments))


def _given(function: Any, order: list[str], arguments: Mapping[str, Any]) -> Any:
    leading = [arguments[name] for name in order]
    return functools.partial(function.func, *leading, *function.args[len(order) :], **function.keywords)


def _with_signature_of(original: Any, function: Any) -> Any:
    """`apply` hides the names of the model's own parameters."""
    if original is not None:
        function.__signature__ = inspect.signature(original)
    return function
