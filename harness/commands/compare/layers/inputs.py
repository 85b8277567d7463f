"""Reading `--inputs`, and handing each layer what it would receive."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from .....cases.dtypes import Array
from .....cases.errors import UsageError
from .....cases.inputs import UserInputs
from .....cases.layouts import swap_major
from .....cases.padding import right_padded
from .....cases.problem import Problem
from .....implementations.data.names import by_meaning
from .....implementations.data.reading import open_data
from .....implementations.data.sequences import sequences
from .....implementations.layers.layer import Layer
from .....implementations.reference import evaluate


def read_inputs(path: Path, batch_major: bool, padding: str | None) -> tuple[UserInputs, list[str]]:
    """The data, and notes on what was left out of it."""
    data = open_data(path)
    names = by_meaning(data.arrays) if len(data.arrays) > 1 else {"x": next(iter(data.arrays))}
    if "x" not in names:
        raise UsageError(f"{path} has no array named x; it holds {', '.join(data.arrays)}. Use numpy.savez(F, x=...).")
    used = [name for meaning, name in names.items() if meaning not in ("labels", "mask")]
    x, lengths = sequences(data, names, batch_major, padding)
    x, axes = x.astype(float), "[B, T, I]" if batch_major else "[T, B, I]"
    if x.ndim not in (2, 3) or not x.size:
        raise UsageError(f"x in {path} has shape {x.shape}. Save it as {axes}, or as [T, I] for one sequence.")
    x = x[:, None] if x.ndim == 2 else swap_major(x) if batch_major else x
    steps, batch = x.shape[:2]
    if lengths is not None:
        if lengths.shape not in ((batch,), (batch, 1)):
            hint = f"Is x {'time-major' if batch_major else 'batch-major (--layout batch-major)'}?"
            hint = hint if lengths.shape == (steps,) else "Give one length for each."
            raise UsageError(f"lengths in {path} has shape {lengths.shape}, and x has {batch} sequences. {hint}")
        if (wrong := lengths[~np.isin(lengths, np.arange(1, steps + 1))]).size:
            raise UsageError(f"lengths in {path} holds {wrong[0]:g}. Use whole numbers from 1 to {steps} (the steps).")
        lengths = lengths.astype(np.int64).ravel()
    try:
        x, lengths = right_padded(x, lengths, padding)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    states = {name: data.numbers(names[name]).astype(float) for name in ("h0", "c0") if name in names}
    states = {name: array[None] if array.ndim == 2 else array for name, array in states.items()}
    for name, array in (states | {"x": x}).items():
        if not np.isfinite(array).all():
            raise UsageError(f"{name} in {path} holds NaN or infinity, on which no two runtimes agree. Remove them.")
    notes = list(data.notes)
    if ignored := [name for name in data.arrays if name not in used]:
        notes.append(f"Ignored in {path}: {', '.join(ignored)}. Only x, lengths, h0 and c0 are read.")
    return UserInputs(x, lengths, **states), notes


def distributed(data: UserInputs, layers: Sequence[Layer], path: Path) -> dict[Layer, UserInputs]:
    """What each layer gets: x if it fits, or the output of the layer below. Others get nothing."""
    sources: dict[Layer, Layer | None] = {}
    for below, layer in zip((None, *layers), layers):
        fits = below is not None and below in sources and below.output_size == layer.input_size
        takes_x = layer.input_size == data.x.shape[2]
        if below and fits and (not takes_x or (layer.stack and layer.stack == below.stack)):
            sources[layer] = below
        elif takes_x:
            sources[layer] = None
    if not sources:
        sizes = " or ".join(dict.fromkeys(str(layer.input_size) for layer in layers))
        raise UsageError(
            f"x in {path} has {data.x.shape[2]} features on its last axis, and the layers take {sizes}. "
            "Save what the recurrent layer receives, which may not be the model's own input."
        )
    fed: dict[Layer, UserInputs] = {}
    states = _states(data, list(sources), path)
    for layer, below in sources.items():
        fed[layer] = UserInputs(data.x if below is None else _output(below, fed[below]), data.lengths, *states[layer])
    return fed


def _states(data: UserInputs, layers: list[Layer], path: Path) -> dict[Layer, list[Array | None]]:
    if data.h0 is None and data.c0 is None:
        return {layer: [] for layer in layers}
    rows, batch = sum(layer.directions for layer in layers), data.x.shape[1]
    states: dict[Layer, list[Array | None]] = {}
    start = 0
    for layer in layers:
        states[layer] = []
        for name, given, width in (("h0", data.h0, layer.width), ("c0", data.c0, layer.hidden)):
            given = np.zeros((rows, batch, width)) if given is None else given
            if given.shape != (rows, batch, width):
                raise UsageError(
                    f"{name} in {path} has shape {given.shape}, not {(rows, batch, width)}: a row for each direction "
                    f"of {', '.join(one.name for one in layers)}. Reshape it, or select layers as FILE:LAYER."
                )
            needed = name == "h0" or layer.cell == "lstm"
            states[layer].append(given[start : start + layer.directions] if needed else None)
        start += layer.directions
    return states


def _output(layer: Layer, data: UserInputs) -> Array:
    problem = Problem(layer.cell, "float64", data.x, layer.weights, layer.directions, data.h0, data.c0, data.lengths)
    if layer.backwards:
        problem = replace(problem, x=data.x[::-1], lengths=None)
    return evaluate(problem, layer.conventions)["y"]


def for_stack(fed: dict[Layer, UserInputs], stack: Sequence[Layer]) -> UserInputs | None:
    if not all(layer in fed for layer in stack):
        return None
    parts = [fed[layer] for layer in stack]
    states = {
        n: np.concatenate([getattr(p, n) for p in parts]) for n in ("h0", "c0") if getattr(parts[0], n) is not None
    }
    return replace(parts[0], **states)
