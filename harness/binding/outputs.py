"""Which outputs are state, and which outputs of the two sides belong together."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...cases.dtypes import Array
from ...cases.models.inputs import Axes
from ...cases.problem import Outputs
from ...implementations.names import key, named_as_state

_DECORATION = re.compile(r"next|new|prev|init(ial)?|final|last|out(put)?|in(put)?|(?<=[a-z])(n|0|_n|_0)$|[^a-z0-9]")


@dataclass(frozen=True, eq=False)
class Output:
    name: str
    axes: Axes
    values: Array  # in the example
    is_final: bool = False  # of many calls, only the last one's is compared

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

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


def named_alike(given: str, returned: str) -> bool:
    """As the input `h0` and the output `hn` are."""
    return _stem(given) == _stem(returned) != ""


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
        if named := [name for name in fitting(given) if named_alike(given, name)]:
            found[given] = named[0]
    for given in reversed(sorted(candidates, key=named_as_state)):  # noqa: C413 - equal ones from the last too
        # Only a bare cell returns nothing but state.
        if given not in found and fitting(given) and (named_as_state(given) or len(found) + 1 < len(outputs)):
            found[given] = fitting(given)[-1]
    return {given: found[given] for given in candidates if given in found}


def output_axes(outputs: Outputs, resized: dict[str, Outputs], sizes: dict[str, int], own: Axes) -> dict[str, Axes]:
    """Those that follow a change of the `time` or the `batch`; where no other size runs, those that have its size."""
    found = {}
    for name, array in outputs.items():
        changed = {role: _changed_axes(array, other[name]) for role, other in resized.items() if name in other}
        places: dict[str, int] = {}
        for role in sorted(sizes, key=lambda role: role not in changed):
            same_size = [axis for axis, size in enumerate(array.shape) if size == sizes[role]]
            fitting = changed.get(role, same_size if sizes[role] > 1 or role == "batch" else [])
            # An axis that follows both, such as steps × batch, is neither.
            others = [axis for other, axes in changed.items() if other != role for axis in axes]
            if fitting := [axis for axis in fitting if axis not in (*places.values(), *others)]:
                places[role] = getattr(own, role) if getattr(own, role) in fitting else fitting[0]
        found[name] = Axes(**places)
    return found


def _changed_axes(array: Array, other: Array) -> list[int]:
    if array.ndim != other.ndim:
        return []
    return [axis for axis in range(array.ndim) if array.shape[axis] != other.shape[axis]]


def same_telling_name(a: Output, b: Output) -> bool:
    """A name that ends in a number was mostly made up by a framework, which numbers each model anew."""
    return key(a.name) == key(b.name) and not re.fullmatch(r"output|identity|.*\d", key(a.name))


def same_name(a: Output, b: Output) -> bool:
    return key(a.name) == key(b.name)


def same_values(a: Output, b: Output) -> bool:
    if a.values.size != b.values.size:
        return False
    as_they_lie = a.values, b.values
    by_their_axes = a.axes.to_front(a.values), b.axes.to_front(b.values)
    return any(_are_near(first.ravel(), second.ravel()) for first, second in (as_they_lie, by_their_axes))


def _are_near(a: Array, b: Array) -> bool:
    """In most places, so that a few huge values cannot make unrelated outputs look alike."""
    a, b = a.astype(float), b.astype(float)
    is_near = np.isclose(a, b, rtol=0.1, atol=0.1 * np.median(np.abs(a)) if a.size else 0, equal_nan=True)
    return bool(is_near.size and is_near.mean() > 0.75)


def same_form(a: Output, b: Output) -> bool:
    """The shapes count too, since the axes of a side with fixed sizes are only guessed from those sizes."""
    return a.shape == b.shape or (a.width == b.width and (a.axes.time is None) == (b.axes.time is None))


def same_width(a: Output, b: Output) -> bool:
    return a.width == b.width


def pair_outputs(
    outputs: Sequence[list[Output]], told: list[tuple[str, str]], ordered: Sequence[bool]
) -> list[tuple[Output, Output]]:
    """In the order of A's. What is paired leaves the two lists.

    Values decide where names do not tell. The exception is two sides that return as many outputs by place: a caller
    takes those by place too, so outputs in another order are a fault.
    """
    pairs, order = [], [one.name for one in outputs[0]]
    same_names = {key(one.name) for one in outputs[0]} == {key(one.name) for one in outputs[1]}
    rules: list[Callable[[Output, Output], bool]] = [lambda a, b: (a.name, b.name) in told, same_telling_name]
    if same_names and ordered[0] == ordered[1]:
        rules.append(same_name)
    if not all(ordered) or len(outputs[0]) != len(outputs[1]):
        rules.append(same_values)
    for rule in (*rules, same_form, same_width):
        for a in list(outputs[0]):
            if b := next((b for b in outputs[1] if rule(a, b)), None):
                pairs.append((a, b))
                outputs[0].remove(a)
                outputs[1].remove(b)
    pairs += _repeated(outputs, pairs)
    return sorted(pairs, key=lambda pair: order.index(pair[0].name))


def _repeated(left: Sequence[list[Output]], pairs: list[tuple[Output, Output]]) -> list[tuple[Output, Output]]:
    """A side may return one tensor twice where the other returns it once. The repeat has the same partner."""
    found = []
    for side, outputs in enumerate(left):
        for output in list(outputs):
            is_telling = output.values.size and output.values.min() != output.values.max()
            twins = [pair for pair in pairs if is_telling and np.array_equal(pair[side].values, output.values)]
            if twins:
                found.append((twins[0][0], output) if side else (output, twins[0][1]))
                outputs.remove(output)
    return found
