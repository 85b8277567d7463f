"""Where only a run can say how the layers pair: like layers in parallel branches, and the gates of a written cell."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ....implementations.weights.pairing import pair_layers
from ....implementations.weights.record import WeightedLayer
from ....implementations.weights.written_cells import with_written_cells
from .findings import Outcome
from .learners import Failed
from .pair import Pair
from .stages import forward, loss

_MOST_ORDERS = 12


def in_the_best_order(pair: Pair) -> Pair:
    """That in which the outputs agree; and of several such, that in which each output meets its own labels."""
    if pair.mapping.complete:
        orders = itertools.islice(_orders(pair.b.setup.layers), 1, _MOST_ORDERS)
        candidates = [pair, *(replace(pair, chosen=pair_layers(pair.a.setup.layers, order)) for order in orders)]
        if len(candidates) == 1:
            return pair
    else:
        candidates = [replace(pair, chosen=mapping) for mapping in with_written_cells(pair.mapping)]
    best, best_merit = pair, (False, False, True)
    for candidate in candidates:
        try:
            with np.errstate(all="ignore"):
                merit = _merit(candidate)
        except Failed:
            return best
        if merit[0] and merit > best_merit:
            best, best_merit = candidate, merit
        if merit[0] and merit[1]:
            break
    return best


def _merit(pair: Pair) -> tuple[bool, bool, bool]:
    """Whether the outputs can be made to agree, whether the losses then do, and whether the outputs are in order."""
    if not forward.can_agree(pair):
        return False, False, False
    names = [output.name for output in pair.views[1].outputs.values()]
    outcome = Outcome()
    if len(names) > 1:
        loss.compare(pair, outcome)
    return True, not outcome.findings, names == sorted(names)


def _orders(layers: tuple[WeightedLayer, ...]) -> Iterator[tuple[WeightedLayer, ...]]:
    """The given one first, and then those that change the fewest groups of like layers."""
    groups: dict[object, list[int]] = {}
    for place, layer in enumerate(layers):
        groups.setdefault((layer.kind, layer.cell, layer.sizes), []).append(place)
    alike = [places for places in groups.values() if len(places) > 1]
    for count in range(len(alike) + 1):
        for chosen in itertools.combinations(alike, count):
            for moved in itertools.product(*map(_exchanges, chosen)):
                sources = dict(zip(itertools.chain(*chosen), itertools.chain(*moved)))
                yield tuple(layers[sources.get(place, place)] for place in range(len(layers)))


def _exchanges(places: list[int]) -> list[tuple[int, ...]]:
    if len(places) <= 3:
        return list(itertools.permutations(places))[1:]
    half = len(places) // 2
    return [(*places[half:], *places[:half]), tuple(reversed(places))]
