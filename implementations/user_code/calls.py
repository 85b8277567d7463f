"""One problem, run through a user's code as its usage says."""

import collections
import functools
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from ...cases.dtypes import Array
from ...cases.problem import Outputs, Problem
from ..adapter import Misbehaved, load
from ..frameworks.calling import Called, Caller
from ..frameworks.holder import Holder
from ..layers.tensors import natural
from ..registry import ARRAYS
from .code import Code
from .usage import Usage

Given: TypeAlias = Mapping[str, Any]  # the library's arrays
_CONTAINERS: dict[str, Callable[[Given], object]] = {
    "dict": dict,
    "tuple": lambda arrays: tuple(arrays.values()),
    "attributes": lambda arrays: collections.namedtuple("Weights", arrays)(**arrays),
}


class _Alone(tuple[Array, ...]):
    """NumPy would take `(h,)` for an array with one more axis, so that code for a bare h would seem to run on it."""

    def __array__(self, *_: object, **__: object) -> Array:
        raise TypeError("the state is a tuple")


def arranged(array: Array, source: str, target: str) -> Array:
    """From one order of axes, such as TBI, to another, dropping or adding axes of 1. Other ranks stay as they are."""
    if array.ndim != len(source):
        return array
    added = [axis for axis in target if axis not in source]
    dropped = [axis for axis in source if axis not in target]
    array = array.reshape(*array.shape, *(1 for _ in added))
    moved = array.transpose([[*source, *added].index(axis) for axis in (*target, *dropped)])
    return moved.reshape(moved.shape[: len(target)])


@dataclass(frozen=True)
class Call:
    """`weights` are by the code's own names. A problem's own weights only give the sizes."""

    code: Code
    usage: Usage
    problem: Problem
    weights: Outputs
    plain: tuple[str, ...] = ()  # arguments that stay NumPy arrays among another library's

    def run(self) -> Called:
        """The outputs and the gradients of the data in canonical form, and the gradients of `weights`."""
        if "B" not in self.usage.axes and self.problem.batch > 1:
            return self._row_by_row()
        cotangents = self.problem.cotangents and self._own_cotangents(self.problem.cotangents)
        found, gradients = self.through(self._steps if self.usage.is_step else self._sequence, cotangents)
        outputs = {name: self._canonical_state(found[name]) for name in "hc" if name in found}
        # By their numbers, since JAX returns them sorted as text.
        if steps := [found[name] for name in sorted(found, key=natural) if name.startswith("y/")]:
            outputs["y"] = np.stack([self._canonical_state(step)[0] for step in steps])
        elif "y" in found:
            outputs["y"] = arranged(found["y"], self._y_axes, "TBI")
        if not gradients:
            return outputs, {}
        each = {name: gradients.get(name, np.zeros(array.shape)) for name, array in self._arrays.items()}
        outputs["d_x"] = arranged(each["x"], self._x_axes, "TBI")
        outputs |= {f"d_{name}": self._canonical_state(each[name]) for name in self.usage.states if name in each}
        return outputs, {name: each[name] for name in self.weights} if gradients.keys() & self.weights.keys() else {}

    def through(self, function: Callable[[Given], dict[str, Any]], cotangents: Outputs | None = None) -> Called:
        caller: Caller = load(ARRAYS[self.usage.library].call)
        return caller(function, self._arrays, self.problem.dtype, cotangents)

    def once(self, given: Given) -> object:
        """What one call returns."""
        leading, keywords = self.arguments(given)
        if self.code.kind is None or not (self.weights or self.usage.returns):
            return self.code.value(*leading, **keywords)
        return self.holder.call({name: given[name] for name in self.weights}, *leading, **keywords)

    def first_step(self, given: Given) -> Given:
        return {**given, "x": given["x"][0]} if self.usage.is_step else given

    @property
    def holder(self) -> Holder:
        return self.code.holder(self._sizes, self.usage.built_with, self.usage.constants)

    def arguments(self, given: Given) -> tuple[list[object], dict[str, object]]:
        usage = self.usage
        weights, state = {name: given[name] for name in self.weights}, tuple(given[name] for name in usage.state)
        by_role = {**given, **self._sizes}
        by_role["weights"] = _CONTAINERS[usage.container](weights) if usage.takes("weights") else None
        alone = len(state) == 1 and usage.library == "numpy"
        by_role["state"] = state[0] if usage.bare_state else _Alone(state) if alone else state
        by_role |= {role: self._arrays[role].copy() for role in self.plain if role in ("lengths", "mask")}
        values = {name: by_role.get(name if role == "weight" else role) for name, role in usage.roles.items()}
        if self.problem.h0 is None and not usage.is_step:
            # Code that can do without a state is also tested without one.
            optional = [p.name for p in self.code.arguments if p.default is None and usage.roles.get(p.name) == "state"]
            values |= dict.fromkeys(optional)
        return self.code.arranged(
            {name: value for name, value in values.items() if value is not None} | {**usage.constants}
        )

    @property
    def _sizes(self) -> dict[str, int]:
        problem = self.problem
        return {"input": problem.x.shape[2], "hidden": problem.hidden, "steps": problem.steps, "batch": problem.batch}

    @property
    def _x_axes(self) -> str:
        return f"T{self.usage.axes}" if self.usage.is_step else self.usage.axes

    @property
    def _y_axes(self) -> str:
        return self.usage.y_axes or self.usage.axes

    @property
    def _state_axes(self) -> str:
        return self.usage.axes.replace("T", "")

    @functools.cached_property
    def _arrays(self) -> Outputs:
        problem, usage = self.problem, self.usage
        arrays = {"x": arranged(problem.x, "TBI", self._x_axes)}
        states = dict(zip(("h0", "c0"), problem.states()))
        arrays |= {name: self._own_state(states[name]) for name in usage.states if name in states}
        if usage.takes("lengths"):
            arrays["lengths"] = arranged(problem.full_lengths, "B", "B" if "B" in usage.axes else "")
        if usage.takes("mask"):
            mask = arranged(problem.real, "TB", usage.axes.replace("I", ""))
            arrays["mask"] = {"float": mask.astype(float), "inverted": ~mask}.get(usage.mask, mask)
        return arrays | self.weights

    def _own_state(self, state: Array) -> Array:
        return arranged(state, "LBI", f"L{self._state_axes}" if self.usage.stacked else self._state_axes)

    def _canonical_state(self, state: Array) -> Array:
        return arranged(
            state, self._state_axes if state.ndim == len(self._state_axes) else f"L{self._state_axes}", "LBI"
        )

    def _own_cotangents(self, cotangents: Outputs) -> Outputs:
        own = {name: arranged(d, "LBI", f"L{self._state_axes}") for name, d in cotangents.items() if name != "y"}
        if self.usage.is_step or self.usage.y_in_list:
            return own | {f"y/{t}": arranged(d, "BI", self._state_axes) for t, d in enumerate(cotangents["y"])}
        return own | {"y": arranged(cotangents["y"], "TBI", self._y_axes)}

    def _picked(self, returned: object) -> dict[str, Any]:
        if self.usage.returns is None:
            return _in_order(returned)
        return {name: functools.reduce(operator.getitem, path, returned) for name, path in self.usage.returns.items()}  # type: ignore[arg-type]

    def _sequence(self, given: Given) -> dict[str, Any]:
        outputs = self._picked(self.once(given))
        if self.usage.y_in_list:
            outputs |= {f"y/{t}": step for t, step in enumerate(outputs.pop("y"))}
        return outputs

    def _steps(self, given: Given) -> dict[str, Any]:
        state: dict[str, Any] = {}
        steps = {}
        for t in range(self.problem.steps):
            last = self._picked(self.once({**given, "x": given["x"][t], **state}))
            state = {f"{name}0": last[name] for name in "hc" if name in last}
            steps[f"y/{t}"] = last.get("y", last["h"])
        return steps | {name: last[name] for name in "hc" if name in last}

    def _row_by_row(self) -> Called:
        def row_of(k: int) -> Problem:
            problem = self.problem
            arrays = {name: getattr(problem, name) for name in ("x", "h0", "c0")}
            own: dict[str, Any] = {name: a[:, k : k + 1] for name, a in arrays.items() if a is not None}
            own["lengths"] = None if problem.lengths is None else problem.lengths[k : k + 1]
            cotangents = problem.cotangents and {name: d[:, k : k + 1] for name, d in problem.cotangents.items()}
            return replace(problem, cotangents=cotangents, **own)

        outputs, gradients = zip(*(replace(self, problem=row_of(k)).run() for k in range(self.problem.batch)))
        joined = {name: np.concatenate([one[name] for one in outputs], axis=1) for name in outputs[0]}
        return joined, {name: np.sum([one[name] for one in gradients], axis=0) for name in gradients[0]}


def _in_order(returned: object) -> dict[str, Any]:
    """From `y`, `(y, h)`, `(y, h, c)` or `(y, (h, c))`."""
    if returned is None:
        raise Misbehaved("returned None (is a return missing?)")
    parts = list(returned) if isinstance(returned, tuple | list) else [returned]
    if len(parts) == 2 and isinstance(parts[1], tuple | list):
        parts = [parts[0], *parts[1]]
    if not 1 <= len(parts) <= 3 or parts[0] is None:
        raise Misbehaved(f"returned {len(parts)} values; return y, (y, h), (y, h, c) or (y, (h, c))")
    return {name: part for name, part in zip("yhc", parts) if part is not None}
