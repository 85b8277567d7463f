"""How far another model's output lies from A's. It needs no labels."""

import math

import numpy as np

from .....cases.dtypes import Array

MOVED = 5


class Shifts:
    def __init__(self) -> None:
        self.broken = [0, 0]  # examples with NaN or infinity, in A and in the other
        self.moved: list[tuple[float, int, float, float]] = []  # the largest: distance, example, A's value, the other's
        self._examples, self._count, self._distance = 0, 0, 0.0
        self._means, self._products = np.zeros(2), np.zeros((2, 2))

    def add(self, first: Array, other: Array, real: Array) -> None:
        pair = np.stack([first, other], dtype=float).reshape(2, len(first), -1)
        real = np.broadcast_to(real, first.shape).reshape(pair.shape[1:])
        finite = np.isfinite(pair)
        distances = np.abs(pair[1] - pair[0])
        counted = real
        if not finite.all():
            for side in (0, 1):
                self.broken[side] += int((real & ~finite[side]).any(axis=1).sum())
            alike = (pair[0] == pair[1]) | np.isnan(pair).all(axis=0)
            distances = np.where(alike, 0, np.nan_to_num(distances, nan=np.inf, posinf=np.inf))
            counted = real & finite.all(axis=0)
        values = pair.reshape(2, -1)
        if not counted.all():
            distances, values = np.where(real, distances, 0), pair[:, counted]
        self._add_moved(pair, distances)
        self._add_moments(values)
        self._examples += len(first)

    def _add_moved(self, pair: Array, distances: Array) -> None:
        largest = distances.max(axis=1, initial=0)
        for row in np.argsort(-largest, kind="stable")[:MOVED]:
            if largest[row]:
                a, b = pair[:, row, distances[row].argmax()]
                self.moved.append((float(largest[row]), self._examples + int(row), float(a), float(b)))
        self.moved = sorted(self.moved, key=lambda one: -one[0])[:MOVED]

    def _add_moments(self, values: Array) -> None:
        """About each batch's own mean, so that a large offset costs no digits."""
        if not (count := values.shape[1]):
            return
        means = values.mean(axis=1)
        centred, step, total = values - means[:, None], means - self._means, self._count + count
        self._products += centred @ centred.T + np.outer(step, step) * self._count * count / total
        self._means += step * count / total
        self._distance += float(np.abs(values[1] - values[0]).sum())
        self._count = total

    @property
    def mean(self) -> float:
        """Of the distance, where both are finite."""
        return self._distance / self._count if self._count else math.nan

    @property
    def largest(self) -> float:
        return self.moved[0][0] if self.moved else 0.0

    @property
    def relative(self) -> float:
        """The largest shift in standard deviations of A."""
        return self.largest / (math.sqrt(self._products[0, 0] / max(self._count, 1)) or 1.0)

    @property
    def correlation(self) -> float | None:
        """None if either is constant."""
        spread = math.sqrt(self._products[0, 0] * self._products[1, 1])
        return float(self._products[0, 1] / spread) if spread else None
