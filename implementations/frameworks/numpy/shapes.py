"""Layers among tensors whose names say nothing, such as `arr_0`, `arr_1` and `arr_2`, found by their shapes.

A layer is a run of neighbours under one parent: two matrices with the same G·H gate rows, one of them H wide,
and one or two biases. A plain RNN is never found this way, because two dense layers look the same.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....cases.forms import from_form, from_onnx, split_bias
from ....cases.problem import Weights
from ...conventions.switches import Conventions
from ...layers.layer import Layer
from ...layers.tensors import Found, Tensor, Tensors, cell_of, check_shapes, coarsest
from ..record import Contents, Source
from . import stored_conventions

_RECURRENT = re.compile(r"hh|h2h|rec|hidden|(^|_)([ur]|w_?h)(_|\d|$)", re.IGNORECASE)


def find(source: Source, contents: Contents, found: Found) -> None:
    tensors = contents.tensors
    if stored_conventions.KEY in tensors:
        found.taken.add(stored_conventions.KEY)
        stored_conventions.restore(found, tensors[stored_conventions.KEY])
    parents: dict[str, list[str]] = {}
    for key in tensors:
        if key not in found.taken:
            parents.setdefault(key[: len(key) - len(_leaf(key))], []).append(key)
    for parent, keys in parents.items():
        onnx = {role: tensors[parent + role] for role in "WRB" if parent + role in keys}
        if all(role in onnx and len(onnx[role].shape) == 3 for role in "WR"):
            name = parent[:-1] or "rnn"
            found.add(name, [parent + role for role in onnx], _onnx_layer, name, parent, onnx)
            continue
        for start in range(len(keys)):
            for run in (keys[start : start + 4], keys[start : start + 3]):
                if found.taken.isdisjoint(run) and (roles := _roles(run, tensors)):
                    name = parent[:-1] if parent and len(run) == len(keys) else roles[1][0]
                    found.add(name, run, _layer, name, *roles, tensors)


def _leaf(key: str) -> str:
    return re.split(r"[./]", key)[-1]


def _roles(run: Sequence[str], tensors: Tensors) -> tuple[str, list[str]] | None:
    """The form, and the keys in the order input matrix, recurrent matrix, biases."""
    if not 3 <= len(run) <= 4:
        return None
    # Biases follow their matrices, unless the names are sorted: they may be the previous layer's otherwise.
    if len(tensors[run[0]].shape) == 1 and not _leaf(run[0]).lower().startswith("b"):
        return None
    hinted = sorted(run, key=lambda key: bool(_RECURRENT.search(_leaf(key))))
    for form, axis in (("keras", 1), ("torch", 0)):
        for rows in {tensors[key].shape[-1] for key in run if tensors[key].shape}:
            matrices = [k for k in hinted if len(s := tensors[k].shape) == 2 and s[axis] == rows and s != (2, rows)]
            biases = [k for k in hinted if tensors[k].shape in ((rows,), (2, rows))]
            if len(matrices) == 1 and len(biases) > 1 and tensors[biases[0]].shape == (2, rows):
                matrices.insert(0, biases.pop(0))  # an input size of 2 looks like a pair of biases
            if len(matrices) != 2 or len(biases) != len(run) - 2:
                continue
            if sum(len(tensors[key].shape) for key in biases) > 2:
                continue
            for first, second in (matrices, matrices[::-1]):
                if rows in (3 * tensors[second].shape[1 - axis], 4 * tensors[second].shape[1 - axis]):
                    return form, [first, second, *biases]
    return None


def _layer(name: str, form: str, keys: Sequence[str], tensors: Tensors) -> Layer:
    held = [tensors[key] for key in keys]
    roles = ("w_ih", "w_hh", "bias") if len(keys) == 3 else ("w_ih", "w_hh", "b_ih", "b_hh")
    w_ih, w_hh, *stored = (tensor.values() for tensor in held)
    cell = cell_of(max(w_hh.shape), min(w_hh.shape))
    biases = np.vstack(stored)
    weights = from_form(
        Weights(w_ih, w_hh, *(biases if len(biases) == 2 else split_bias(biases[0], False))), cell, form
    )
    check_shapes([weights], cell)
    layer = Layer(
        name,
        cell,
        (weights,),
        coarsest(tensor.dtype for tensor in held),
        "reference",
        form,
        keys=(dict(zip(roles, keys)),),
    )
    return _guessed(layer, reset_before=form == "keras" and len(biases) == 1, order=True)


def _onnx_layer(name: str, parent: str, held: dict[str, Tensor]) -> Layer:
    cell = cell_of(*held["R"].shape[1:])
    weights = from_onnx({role: tensor.values() for role, tensor in held.items()}, cell)
    check_shapes(weights, cell)
    layer = Layer(name, cell, weights, coarsest(tensor.dtype for tensor in held.values()), "reference", "onnx")
    layer = replace(layer, keys=({role: parent + role for role in held},))
    return _guessed(layer, reset_before=True, order=False)


def _guessed(layer: Layer, reset_before: bool, order: bool) -> Layer:
    unknown = set(layer.described()) - {"merge"} - (set() if order else {"gate-order"})
    return replace(
        layer,
        declared=Conventions(reset_before=reset_before and layer.cell == "gru"),
        assumed=tuple(key for key in layer.described() if key in unknown),
        remarks=("recognised by its shapes alone",) if order else (),
    )
