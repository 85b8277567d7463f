"""Which of the things that code returns are y, h and c. All else is a cache."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...cases.dtypes import Array
from .calls import Call, Given, arranged
from .usage import Path, Usage


def with_returns(call: Call, lstm: bool) -> Usage | None:
    """From one call on positive weights and no state; nothing if it returns no h."""
    usage, problem = call.usage, call.problem
    paths: dict[str, Path] = {}
    lists: set[Path] = set()

    def arrays(given: Given) -> dict[str, Any]:
        found = dict(_leaves(call.once(call.first_step(given)), (), problem.steps))
        lists.update(path for path, leaf in found.items() if isinstance(leaf, list))
        paths.update((str(path), path) for path in found)
        return {str(path): leaf[-1] if path in lists else leaf for path, leaf in found.items()}

    found = {paths[name]: array for name, array in call.through(arrays)[0].items() if array.any()}
    sizes = {"T": problem.steps, "B": problem.batch, "I": problem.hidden, "L": 1}
    state_axes = usage.axes.replace("T", "")

    def shaped(*orders: str) -> dict[Path, str]:
        """The arrays that have the sizes of one of those orders of axes."""
        shapes = {tuple(sizes[axis] for axis in axes): axes for axes in reversed(orders)}
        return {path: shapes[array.shape] for path, array in found.items() if array.shape in shapes}

    finals = {path: found[path] for path in shaped(state_axes, f"L{state_axes}") if path not in lists}
    sequences = {} if usage.is_step else shaped(usage.axes, *(("TBI", "BTI") if "B" in usage.axes else ()))
    last = {path: arranged(found[path], axes, "TBI")[-1] for path, axes in sequences.items() if path not in finals}
    last |= {path: found[path] for path in shaped(state_axes) if path in lists}
    returns = _finals(finals, lstm, usage.is_step)
    if last:
        returns["y"] = _h_and_c(last, lstm)[0]
    if (
        not returns
        or (usage.is_step and len(usage.states) != 1 + lstm)
        or (usage.is_step and lstm and "c" not in returns)
    ):
        return None
    y = returns.get("y", ())
    return replace(usage, returns=returns, y_axes=sequences.get(y, ""), y_in_list=y in lists)


def _leaves(value: Any, path: Path, steps: int) -> Iterator[tuple[Path, Any]]:
    if hasattr(value, "shape") or (
        isinstance(value, list)
        and len(value) == steps
        and len({str(getattr(v, "shape", k)) for k, v in enumerate(value)}) == 1
    ):
        yield path, value
    elif isinstance(value, Mapping) and not path:
        yield from (leaf for key, inner in value.items() for leaf in _leaves(inner, (key,), steps))
    elif isinstance(value, tuple | list) and (not path or len(value) <= 2):
        yield from (leaf for k, inner in enumerate(value) for leaf in _leaves(inner, (*path, k), steps))


def _finals(finals: dict[Path, Array], lstm: bool, is_step: bool) -> dict[str, Path]:
    """A step may return its output beside its state."""
    nested = {path: array for path, array in finals.items() if len(path) > 1}
    if len(nested) == 1 + lstm and len(finals) == len(nested) + 1:
        output = next(path for path in finals if path not in nested)
        # Where none of them is like the output, they are a cache.
        if lstm or any(np.allclose(finals[output], array) for array in nested.values()):
            return dict(zip("hc", _h_and_c(nested, lstm))) | ({"y": output} if is_step else {})
    return dict(zip("hc", _h_and_c(finals, lstm)))


def _h_and_c(arrays: dict[Path, Array], lstm: bool) -> list[Path]:
    """The first two that differ. h is c through a tanh and a gate, so it is the smaller."""
    distinct = {array.tobytes(): path for path, array in reversed(arrays.items())}
    first = [path for path in arrays if path in distinct.values()][: 1 + lstm]
    return sorted(first, key=lambda path: np.abs(arrays[path]).sum())
