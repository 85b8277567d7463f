"""Code names its arguments, and not the arrays inside them. These are the ways in which known arrays may fill them."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from ...implementations.names import key, named_as_state
from ...implementations.programs.program import TensorSpec
from ...implementations.programs.trees import Path, dotted

Specs: TypeAlias = tuple[TensorSpec, ...]
_MOST_LEAVES = 12  # that are shared out among arguments by trying


def fillings(specs: Specs, names: Sequence[str], all_needed: bool) -> Iterator[Specs]:
    """The likeliest first. `all_needed`, the names are another side's inputs, and not data that may hold more."""
    found, left = _by_name(specs, names)
    open_ones = [spec for spec in specs if spec.name not in found and not spec.optional]
    states = [name for name in left if named_as_state(name)]
    optional = [spec for spec in specs if spec.optional and spec.name not in found and named_as_state(spec.name)]
    if states and optional and not all_needed and len(left) - len(states) >= len(open_ones):
        yield _joined(specs, found | {optional[0].name: next(_trees(optional[0], states))})
    shared_out = (_joined(specs, found | trees) for trees in _shared_out(open_ones, left[:_MOST_LEAVES]))
    if all_needed and len(left) > len(open_ones):
        yield from shared_out
    yield _joined(specs, found)
    yield from shared_out


def _joined(specs: Specs, trees: dict[str, Specs]) -> Specs:
    return tuple(leaf for spec in specs for leaf in trees.get(spec.name, (spec,)))


def _leaf(spec: TensorSpec, inside: Path, known_as: str) -> TensorSpec:
    path = (spec.name, *inside)
    return replace(spec, name=dotted(path), path=path, known_as=known_as, optional=False)


def _by_name(specs: Specs, names: Sequence[str]) -> tuple[dict[str, Specs], list[str]]:
    """The arguments that a name such as `x`, `state.0` or `#1.h` fills; and the names that are left."""
    found: dict[str, Specs] = {}
    left = list(names)
    for place, spec in enumerate(specs):
        own = (key(spec.name), f"#{place}")
        whole = [name for name in left if key(name) in own]
        parts = [name for name in left if key(name).partition(".")[0] in own]
        if whole:
            found[spec.name] = (replace(spec, optional=False) if whole[0] == own[1] else spec,)
            left.remove(whole[0])
        elif parts and not re.fullmatch(r"[^#]*\.[1-9]\d*", "".join(parts) if len(parts) == 1 else ""):
            # A lone `input.1` is how torch's exporter tells two tensors apart.
            found[spec.name] = tuple(_leaf(spec, _keys(name)[1:], name) for name in parts)
            left = [name for name in left if name not in parts]
    return found, left


def _keys(name: str) -> Path:
    return tuple(int(part) if part.isdecimal() else part for part in name.split("."))


def _shared_out(specs: list[TensorSpec], names: list[str]) -> Iterator[dict[str, Specs]]:
    """Each argument takes a run of the names, in their order. The most even runs come first."""
    if not specs:
        return
    cuts = itertools.combinations(range(1, len(names)), len(specs) - 1)
    each = [[names[start:stop] for start, stop in itertools.pairwise((0, *cut, len(names)))] for cut in cuts]
    for runs in sorted(each, key=lambda runs: _unlikeliness(specs, runs)):
        for trees in itertools.product(*map(_trees, specs, runs)):
            yield {spec.name: tree for spec, tree in zip(specs, trees)}


def _unlikeliness(specs: list[TensorSpec], runs: list[list[str]]) -> tuple[int, int]:
    misfits = sum(named_as_state(spec.name) != named_as_state(name) for spec, run in zip(specs, runs) for name in run)
    return misfits, max(map(len, runs))


def _trees(spec: TensorSpec, names: list[str]) -> Iterator[Specs]:
    """One array as it is, or several as a tuple; or else as a dict."""
    if len(names) == 1:
        yield (_leaf(spec, (), names[0]),)
    elif names:
        yield tuple(_leaf(spec, (place,), name) for place, name in enumerate(names))
    if names:
        inner = [re.sub(rf"^{re.escape(spec.name)}[_/]", "", name) for name in names]
        yield tuple(_leaf(spec, _keys(own), name) for own, name in zip(inner, names))
