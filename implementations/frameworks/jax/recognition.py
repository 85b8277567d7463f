"""Whether an object is a model of one of JAX's libraries, told without importing any."""

import functools
import sys
from collections.abc import Mapping
from typing import Any

from ..record import is_instance


def is_module(value: object) -> bool:
    """Of Flax or Equinox."""
    return is_instance(value, "flax", "Module") or is_instance(value, "equinox", "Module")


def is_transformed(value: object) -> bool:
    return is_instance(value, "haiku", "Transformed", "TransformedWithState")


def is_pair(value: Any) -> bool:
    """`(module, variables)` of Flax's linen; or `(transformed, params)` of Haiku, which may have a state after that."""
    if type(value) is not tuple or len(value) not in (2, 3):
        return False
    return (is_module(value[0]) or is_transformed(value[0])) and all(isinstance(one, Mapping) for one in value[1:])


def is_train_state(value: object) -> bool:
    return is_instance(value, "flax", "TrainState")


def is_partial(value: object) -> bool:
    """One that has been given JAX's arrays."""
    if not isinstance(value, functools.partial) or "jax" not in sys.modules:
        return False
    jax = sys.modules["jax"]
    return any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(value.args))


def is_model(value: object) -> bool:
    owner = getattr(value, "__self__", value)
    return is_module(owner) or is_transformed(value) or is_pair(value) or is_train_state(value) or is_partial(value)
