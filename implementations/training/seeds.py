"""Two scripts that make up their data without a seed are to make the same, whichever framework they import."""

import random

import numpy as np

from .patching import on_import

_SEED = 271_828  # none that a script would choose


def seed_unseeded() -> None:
    """Importing a framework may draw numbers. That is undone, unless the script has set a seed or drawn before."""
    _seed()
    fresh = _state()
    for module in ("tensorflow", "keras", "tf_keras", "torch", "jax"):
        _keep_through_import(module, fresh)


def _keep_through_import(module: str, fresh: object) -> None:
    was_fresh = False

    def before() -> None:
        nonlocal was_fresh
        was_fresh = _state() == fresh

    def after(_: object) -> None:
        if was_fresh:
            _seed()

    on_import(module, after, before)


def _seed() -> None:
    random.seed(_SEED)
    np.random.seed(_SEED)


def _state() -> object:
    return random.getstate(), repr(np.random.get_state())
