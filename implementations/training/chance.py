"""Takes chance out of a script, so that two right scripts meet the same batches and draw the same numbers.

While a script prepares its data, its shuffles are real, and seeded. Once it is about to train, a shuffle only rotates
the first few examples, and a further shuffle of as many rotates them further. The first batch then holds the same
examples however often it was shuffled. But inputs and labels that are shuffled apart still come apart.
"""

from __future__ import annotations

import random
from typing import Any, Callable

import numpy as np

from .patching import on_import, wrap

SEED = 271_828  # none that a script would choose
_ROTATED = 8


class Chance:
    def __init__(self, in_order: bool) -> None:
        self.in_order = in_order  # every shuffle leaves its examples as they are
        self.is_training = False
        self.shuffles = 0  # that were replaced
        self.seeders: list[Callable[[int], object]] = [random.seed, np.random.seed]
        self._drawn: dict[int, list[bytes]] = {}

    def steer_shuffles(self) -> None:
        """Replace those of Python and NumPy. Each listener does the same for its framework."""
        chance = self

        class Generator(np.random.Generator):
            def permutation(self, x: Any, axis: int = 0) -> Any:
                return chance._permutation(super().permutation, x, axis)

            def shuffle(self, x: Any, axis: int = 0) -> None:
                chance._shuffle(super().shuffle, x, axis)

        def default_rng(make: Any, seed: Any = None) -> Any:
            return Generator(make(SEED if seed is None else seed).bit_generator)

        wrap(np.random, "default_rng", default_rng)
        wrap(np.random, "permutation", self._permutation)
        wrap(np.random, "shuffle", self._shuffle)
        wrap(random, "shuffle", self._shuffle)

    def before_training(self) -> None:
        """Two scripts have drawn different amounts for their initial values, so the generators start anew."""
        if not self.is_training:
            self.is_training = True
            self.before_update(0)

    def before_update(self, update: int) -> None:
        self._drawn = {}
        for seed in self.seeders:
            seed(SEED + update)

    def order_for(self, drawn: Any) -> Any:
        """Return the order that stands in for one that was drawn."""
        drawn = np.asarray(drawn)
        if not (self.is_training or self.in_order):
            return drawn
        self.shuffles += self.is_training
        order = np.arange(len(drawn), dtype=drawn.dtype)
        if self.in_order:
            return order
        earlier = self._drawn.setdefault(len(drawn), [])
        if drawn.tobytes() not in earlier:
            earlier.append(drawn.tobytes())
        order[:_ROTATED] = np.roll(order[:_ROTATED], 1 + earlier.index(drawn.tobytes()))
        return order

    def _permutation(self, permutation: Any, x: Any, axis: int = 0) -> Any:
        if np.ndim(x) == 0:
            return self.order_for(permutation(x))
        return np.take(x, self.order_for(permutation(np.shape(x)[axis])), axis)

    def _shuffle(self, shuffle: Any, x: Any, axis: int = 0) -> None:
        rows = np.swapaxes(x, 0, axis) if axis else x
        drawn = list(range(len(rows)))
        shuffle(drawn)
        order = self.order_for(np.array(drawn, int))
        if hasattr(rows, "shape"):
            rows[:] = rows[order]
        else:
            for place, item in enumerate([rows[source] for source in order]):
                rows[place] = item


def seed_unseeded() -> None:
    """Seed Python and NumPy, so that two scripts make up the same data whichever framework they import.

    Importing a framework may draw numbers. That is undone, unless the script has set a seed or drawn before.
    """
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
    random.seed(SEED)
    np.random.seed(SEED)


def _state() -> object:
    return random.getstate(), repr(np.random.get_state())
