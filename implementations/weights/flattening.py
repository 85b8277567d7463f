"""A layer that reads flattened features has its kernel's rows in the order of the axes that were merged.

After a convolution, torch merges [channels, steps] and Keras [steps, channels]. The models are the same all the same.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from .record import DENSE, RECURRENT, WeightedLayer

Sizes = tuple[int, ...]


def merged_axes(before: Sequence[int | None], after: Sequence[int | None]) -> Sizes:
    """The sizes that a reshape has merged into its last axis; or nothing, if it did something else."""
    merged: Sizes = ()
    for size in reversed(before):
        if size is None or not after or math.prod(merged) == after[-1]:
            break
        merged = (size, *merged) if size != 1 else merged
    return merged if len(merged) > 1 and math.prod(merged) == after[-1] else ()


def with_merged_axes(layer: WeightedLayer, latest: Mapping[str, Sizes]) -> WeightedLayer:
    """`latest` has, for each tensor, the last axes that were merged before its first use."""
    merged = latest.get(next(iter(layer.tensors)), ())
    if layer.kind in (DENSE, RECURRENT) and merged and math.prod(merged) == layer.sizes[0]:
        return replace(layer, merged=merged)
    return layer


def aligned(a: WeightedLayer, b: WeightedLayer) -> WeightedLayer:
    """B's layer, with the rows of its kernels seen in A's order, if one has first the axis that the other has last."""
    places = tuple(range(len(b.merged)))
    for order in places, places[1:] + places[:1], places[-1:] + places[:-1]:
        if tuple(b.merged[place] for place in order) == a.merged:
            break
    else:
        return b
    if order == places:
        return b
    roles = dict(b.roles)
    for name, role in b.roles.items():
        if name.startswith("kernel"):
            roles[name] = replace(role, pieces=(replace(role.pieces[0], rows=b.merged, row_order=order),))
    return replace(b, roles=roles)
