"""Tensors that one of two models lacks, though it has the others under the same names."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...cases.dtypes import Array

# What the frameworks call the tensors of their own layers. Keras 3 numbers them.
_OF_A_LAYER = re.compile(r"(weight|kernel|bias|embeddings?|scale|gamma|beta|(running_|moving_)(mean|var\w*)|\d+)(:0)?")


@dataclass(frozen=True)
class Lost:
    name: str  # in the model that holds it
    is_of_a_layer: bool  # it has a name that a framework gives, so it is no buffer that need not be saved
    has_siblings: bool  # the other model holds the rest of its layer, and nothing in its place


def lost_tensors(
    held: Mapping[str, Array], same: Sequence[tuple[str, str]], only_here: Sequence[str], only_there: Sequence[str]
) -> list[Lost]:
    """Those of the tensors `only_here` that the other model has lost, as far as the names tell.

    `same` has the pairs of names with equal values, with this model's name first. Models that name these
    differently have lost nothing that names could show. A prefix, such as `module.`, is no other name.
    """
    namesakes = {here: prefixes for here, there in same if (prefixes := _prefixes(here, there))}
    if not namesakes:
        return []
    prefix_here, prefix_there = Counter(namesakes.values()).most_common(1)[0][0]
    shared_layers = {_split(name)[0] for name in namesakes}
    replaced_layers = {prefix_here + _split(name)[0].removeprefix(prefix_there) for name in only_there}
    lost = []
    for name in only_here:
        layer, leaf = _split(name)
        is_a_setting = layer == prefix_here and not held[name].ndim
        if name.startswith(prefix_here) and not is_a_setting and not _does_nothing(leaf, held[name]):
            has_siblings = layer in shared_layers and layer not in replaced_layers
            lost.append(Lost(name, bool(_OF_A_LAYER.fullmatch(leaf)), has_siblings))
    return lost


def _parts(name: str) -> list[str]:
    """`net.fc.bias` has the parts `net.`, `fc.` and `bias`."""
    return re.split(r"(?<=[./])", name)


def _split(name: str) -> tuple[str, str]:
    """The layer's name with its separator, and the tensor's name in the layer."""
    *layer, leaf = _parts(name)
    return "".join(layer), leaf


def _prefixes(here: str, there: str) -> tuple[str, str] | None:
    """What stands before the end that two names share. None unless that end is a whole name, or a layer's too."""
    parts_here, parts_there = _parts(here), _parts(there)
    shared = 0
    while parts_here and parts_there and parts_here[-1] == parts_there[-1]:
        parts_here.pop()
        parts_there.pop()
        shared += 1
    if here == there or shared > 1:
        return "".join(parts_here), "".join(parts_there)
    return None


def _does_nothing(leaf: str, tensor: Array) -> bool:
    """A bias of zeros may be left out, and so may a norm's scale of ones."""
    if re.match(r"weight|scale|gamma|(running_|moving_)var", leaf):
        return tensor.ndim == 1 and bool((tensor == 1).all())
    return not tensor.any()
