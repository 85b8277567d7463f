"""A mapping in words."""

from itertools import zip_longest

from .mapping import LayerPair, WeightMapping
from .record import WeightedLayer


def mapping_lines(mapping: WeightMapping) -> list[str]:
    """One line for each pair of layers, and one for each layer without a counterpart."""
    rows = [(str(pair.a), f"→ {pair.b.name}{_remarks(pair)}") for pair in mapping.pairs]
    rows += [(str(layer), "→ nothing in B") for layer in mapping.unpaired_a]
    rows += [("nothing in A", f"→ {layer}, which keeps its values") for layer in mapping.unpaired_b]
    return _columns(rows)


def side_by_side(mapping: WeightMapping) -> list[str]:
    """Both models' layers in order of use, with a star at each that has no counterpart."""
    left = _starred(mapping.a, mapping.unpaired_a)
    right = _starred(mapping.b, mapping.unpaired_b)
    rows = [("  A", "  B"), *zip_longest(left, right, fillvalue="")]
    return [*_columns(rows), "* has no counterpart of its kind and size"]


def _starred(layers: tuple[WeightedLayer, ...], unpaired: tuple[WeightedLayer, ...]) -> list[str]:
    return [f"{'*' if layer in unpaired else ' '} {layer}" for layer in layers]


def _columns(rows: list[tuple[str, str]]) -> list[str]:
    width = max((len(left) for left, _ in rows), default=0)
    return [f"{left:{width}}  {right}".rstrip() for left, right in rows]


def _remarks(pair: LayerPair) -> str:
    remarks = []
    if any(piece.rows for layer in (pair.a, pair.b) for role in layer.roles.values() for piece in role.pieces):
        remarks.append(f"its input is flattened from {list(pair.b.merged)}, and A's from {list(pair.a.merged)}")
    for name, source in pair.a.roles.items():
        target = pair.b.roles.get(name)
        if target is None:
            remarks.append(f"B has no {_without_gate(name)}")
        elif len(source.pieces) > len(target.pieces):
            remarks.append("A's two biases are added")
        elif len(source.pieces) < len(target.pieces):
            remarks.append("one of B's two biases is zero")
        if target and target.offset != source.offset:
            remarks.append(f"the forget bias is moved by {source.offset - target.offset:+g}")
    for name in pair.b.roles:
        if name not in pair.a.roles:
            remarks.append(f"A has no {_without_gate(name)}")
    return "".join(f"; {remark}" for remark in dict.fromkeys(remarks))


def _without_gate(role: str) -> str:
    return role.rpartition(" ")[0] or role
