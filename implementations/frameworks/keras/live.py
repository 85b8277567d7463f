"""Keras 2 and Keras 3 layers and models in the caller's process."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ...layers.layer import Layer, Live, Unreadable
from ...layers.tensors import Found, Tensor
from ..record import is_instance
from ..tensorflow import live as tf1
from . import names
from .calls import directions_of
from .config import LayerConfig
from .runtime import run_made as run_layer
from .variables import named_variables

__all__ = ["run_layer"]
BATCH_MAJOR = True
_LAYERS = ("RNN", "Bidirectional")
_CELLS = ("LSTMCell", "GRUCell", "SimpleRNNCell")
_STACKS = ("StackedRNNCells", "MultiRNNCell")


def _package(value: object, *classes: str) -> str:
    return next((package for package in ("keras", "tf_keras") if is_instance(value, package, *classes)), "")


def package_of(value: object) -> str:
    return _package(value, "Layer")


def owns(value: object) -> bool:
    return bool(package_of(value))


def is_loop(value: object) -> bool:
    return bool(_package(value, *_LAYERS))


def is_layer(value: Any) -> bool:
    """A loop over a stack of cells is a model: its cells may differ, and how they are wired is to be tested too."""
    return is_loop(value) and not _package(directions_of(value)[0].cell, *_STACKS)


def _is_recurrent(value: object) -> bool:
    return bool(_package(value, *_LAYERS, *_STACKS))


def parts(layer: Any) -> Iterator[Any]:
    """A layer or a model, and all in it down to the recurrent layers."""
    yield layer
    if not _is_recurrent(layer):
        for inner in layer._flatten_layers(include_self=False, recursive=False):
            yield from parts(inner)


def holds_layers(model: Any) -> bool:
    return any(map(_is_recurrent, parts(model)))


def is_written_cell(value: Any) -> bool:
    if not _package(value, "RNN"):
        return False
    return bool(_package(value.cell, "LayerRNNCell")) or not _package(value.cell, *_CELLS, *_STACKS)


def find_layers(model: Any) -> Found:
    found = Found(others=not is_layer(model))
    for part in parts(model):
        if is_layer(part):
            found.add(part.name, (), _keras_layers, part.name, part)
        elif _is_recurrent(part):
            for loop in directions_of(part):
                for k, cell in enumerate(cells_of(getattr(loop, "cell", loop))):
                    found.add(f"{loop.name}.cell_{k}", (), _in_stack, k, loop, cell)
        elif not holds_layers(part):
            found.skip_if_recurrent(part.name, part)
    recurrent = {id(variable) for part in parts(model) if _is_recurrent(part) for variable in part.weights}
    for name, variable in named_variables(model).items() if model.built else ():
        if id(variable) not in recurrent:
            dtype = str(getattr(variable.dtype, "name", variable.dtype))
            found.outside[name] = Tensor(tuple(variable.shape), dtype, variable.numpy)
    return found


@contextlib.contextmanager
def in_inference_mode(model: Any) -> Iterator[Callable[..., object]]:
    yield lambda x: model(x, training=False)


def _keras_layers(name: str, layer: Any) -> list[Layer]:
    package, halves = package_of(layer), directions_of(layer)
    merge = getattr(layer, "merge_mode", "concat")
    directions = zip(("forward", "backward") if halves[1:] else ("",), halves)
    layers = names.joined([(d, _of_cell(name, p, p.cell), LayerConfig(merge=merge)) for d, p in directions])
    owned = [layer, *halves, *(half.cell for half in halves)]
    plain = all(type(one).call.__module__.partition(".")[0] == package for one in owned)
    if len(layers) > 1 and not plain:
        raise Unreadable("has code of its own and two unlike directions (compare it as a function)")
    # A stateful layer is tied to one batch size, and a product of directions cannot be taken apart.
    as_it_is = not plain or not (len(layers) > 1 or layer.stateful or layers[0].extras)
    return [
        replace(one, live=Live(layer, 1, plain, not getattr(halves[0], "time_major", False)) if as_it_is else None)
        for one in layers
    ]


def cells_of(cell: Any) -> list[Any]:
    if not _package(cell, *_STACKS):
        return [cell]
    return [one for inner in getattr(cell, "cells", None) or cell._cells for one in cells_of(inner)]


def _in_stack(index: int, loop: Any, cell: Any) -> Layer:
    if type(cell).call.__module__.partition(".")[0] != package_of(cell):
        raise Unreadable("is a cell with code of its own (compare that cell alone)")
    return replace(_of_cell(f"{loop.name}.cell_{index}", loop, cell), stack=loop.name)


def _of_cell(name: str, loop: Any, cell: Any) -> Layer:
    """`loop` is the layer that runs the cell, or else the stack that it is in."""
    package, backwards = package_of(cell), bool(getattr(loop, "go_backwards", False))
    if not (cell.built and loop.built):
        raise Unreadable("has no weights yet (build it, or call it once)")
    if is_instance(cell, package, *tf1.CELLS) and is_instance(cell, package, "LayerRNNCell"):
        return replace(tf1.of_cell(name, cell), backwards=backwards)
    if not is_instance(cell, package, *_CELLS):
        raise Unreadable(f"runs a {type(cell).__name__}, not a plain LSTM, GRU or SimpleRNN cell")
    held = {
        role: Tensor(tuple(variable.shape), str(loop.compute_dtype), lambda v=variable: np.asarray(v.numpy()))  # type: ignore[misc]
        for role in ("kernel", "recurrent_kernel", "bias")
        if (variable := getattr(cell, role)) is not None
    }
    config: dict[str, object] = {"reset_after": getattr(cell, "reset_after", True)}
    for key in ("activation", "recurrent_activation"):
        if function := getattr(cell, key, None):
            known = getattr(function, "__module__", "").partition(".")[0] in names.FRAMEWORKS
            called = getattr(function, "__name__", type(function).__name__)
            config[key] = called if known else f"custom {called}"
    entry = LayerConfig("LSTM", config, backwards=backwards, stateful=bool(getattr(loop, "stateful", False)))
    entry = replace(entry, zeroes_padding=not is_loop(loop) or loop.zero_output_for_mask or not loop.return_sequences)
    return names.one_direction(name, held, "keras3" if package == "keras" else "keras2", "", entry)
