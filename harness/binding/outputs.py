"""Which outputs are state, and which outputs of the two sides belong together."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...cases.models import Axes
from ...cases.problem import Outputs
from .slots import key, named_as_state

_DECORATION = re.compile(r"next|new|prev|init(ial)?|final|last|out(put)?|in(put)?|(?<=[a-z])(n|0|_n|_0)$|[^a-z0-9]")


@dataclass(frozen=True)
class Output:
    name: str
    axes: Axes
    shape: tuple[int, ...]

    @property
    def width(self) -> int:
        return int(np.prod(self.axes.rest(self.shape)))

    @property
    def order(self) -> list[str]:
        """Its axes in words, without those of size 1 that mean nothing."""
        names = {self.axes.time: "steps", self.axes.batch: "batch"}
        listed = [names.get(k, "features") for k, size in enumerate(self.shape) if k in names or size > 1]
        return list(dict.fromkeys(listed))


def _stem(name: str) -> str:
    return _DECORATION.sub("", key(name))


def find_state(candidates: Outputs, outputs: Outputs, told: list[tuple[str, str]]) -> dict[str, str]:
    """For each input that is fed back, its output. An output that fits an input is state: by name, or else by order."""
    found = {given: returned for returned, given in told if returned in outputs and given in candidates}
    if found:
        return found

    def fitting(given: str) -> list[str]:
        fits = [
            name
            for name, array in outputs.items()
            if array.shape == candidates[given].shape and array.dtype.kind == "f"
        ]
        return [name for name in fits if name not in found.values()]

    for given in candidates:
        if named := [name for name in fitting(given) if _stem(name) == _stem(given) != ""]:
            found[given] = named[0]
    for given in reversed(sorted(candidates, key=named_as_state)):  # noqa: C413 - equal ones from the last too
        # Only a bare cell returns nothing but state.
        if given not in found and fitting(given) and (named_as_state(given) or len(found) + 1 < len(outputs)):
            found[given] = fitting(given)[-1]
    return {given: found[given] for given in candidates if given in found}


def pair_outputs(outputs: Sequence[list[Output]], bound: list[tuple[str, str]]) -> list[tuple[Output, Output]]:
    """By name, then by size and order. What is paired leaves the two lists."""
    pairs = []
    order = [one.name for one in outputs[0]]

    def telling(name: str) -> bool:
        return not re.fullmatch(r"(output|identity|#)?[._]?[\d.]*", key(name))

    for rule in (
        lambda a, b: (a.name, b.name) in bound,
        lambda a, b: key(a.name) == key(b.name) and telling(a.name) and a.width == b.width,
        lambda a, b: a.width == b.width and (a.axes.time is None) == (b.axes.time is None),
        lambda a, b: a.width == b.width,
    ):
        for a in list(outputs[0]):
            if b := next((b for b in outputs[1] if rule(a, b)), None):  # type: ignore[no-untyped-call]
                pairs.append((a, b))
                outputs[0].remove(a)
                outputs[1].remove(b)
    return sorted(pairs, key=lambda pair: order.index(pair[0].name))
