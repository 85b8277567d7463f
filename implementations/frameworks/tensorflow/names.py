"""Layers among tensors that are named as TF1 names the variables of its cells, cuDNN's canonical form included."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ....cases.dtypes import Array
from ....cases.forms import from_form, from_fused
from ....cases.problem import Weights
from ...conventions.switches import Conventions
from ...layers.layer import Layer, Unreadable
from ...layers.tensors import Found, Tensor, check_shapes, coarsest, natural
from ..record import Contents, Source

_KEY = re.compile(
    r"(?P<cell>.*?)/(?P<part>(gates|candidate(/(input|hidden)_projection)?|projection)/)?"
    r"(?P<role>kernel|weights|bias|biases|w_[fio]_diag)(:0)?"
)
_ROLES = {"weights": "kernel", "biases": "bias"}
# A dense layer has a kernel and a bias too, so a cell must be named as one or lie right inside a loop's scope.
_CELL = re.compile(r"(^|/)([^/]*(lstm|gru|rnn)[^/]*cell[^/]*|lstm(_\d+)?|(rnn|fw|bw|cell_\d+)/(?!dense|fully)[^/]+)$")
_DIRECTION = re.compile(r"(?<![^/])(fw|bw)(?=/)")
_PLUMBING = re.compile(r"/(bidirectional_rnn|multi_rnn_cell|fw|[^/]*(lstm|gru|rnn)[^/]*_cell)(?=/|$)")


def find(source: Source, contents: Contents, found: Found) -> None:
    if contents.header is not None:
        return  # Keras has said what each cell in its file is
    tensors, runtime = contents.tensors, source.format.runtime or "tf1"
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for key in sorted(tensors.keys() - found.taken, key=natural):
        # A flat kernel is cuDNN's buffer.
        if (match := _KEY.fullmatch(key)) and (match["role"] != "kernel" or len(tensors[key].shape) != 1):
            cells[match["cell"]][(match["part"] or "") + _ROLES.get(match["role"], match["role"])] = key
    scopes = [
        s for s, keys in cells.items() if "gates/kernel" in keys or ("kernel" in keys and _CELL.search(s.lower()))
    ]
    for scope in scopes:
        forward, backward = (_DIRECTION.sub(word, scope) for word in ("fw", "bw"))
        # Above the first cell, each direction of a MultiRNNCell sees only its own outputs: they are two networks.
        paired = forward != backward and forward in scopes and backward in scopes
        paired &= not re.search(r"(^|/)(fw|bw)/.*cell_[1-9]\d*/", scope)
        if paired and scope == backward:
            continue
        own = [forward, backward] if paired else [scope]
        name = _PLUMBING.sub("", scope) if paired or forward == backward else scope
        held = [{role: tensors[key] for role, key in cells[one].items()} for one in own]
        found.add(name, [key for one in own for key in cells[one].values()], as_layer, name, scope, held, runtime)


def as_layer(name: str, scope: str, held: list[dict[str, Tensor]], runtime: str) -> Layer:
    roles, leaf = held[0].keys(), scope.rpartition("/")[2].lower()
    if any(role.endswith("kernel") and len(t.shape) != 2 for one in held for role, t in one.items()):
        raise Unreadable("has a kernel that is no matrix, as a convolutional cell does")
    cell = "gru" if "gates/kernel" in roles else "rnn-tanh" if "rnn" in leaf and "lstm" not in leaf else "lstm"
    if cell == "lstm" and (held[0]["kernel"].shape[1] % 4 or "bias" not in roles):
        raise Unreadable("lacks the four gates and the bias of TF1's LSTM cells")
    arrays = [{role: tensor.values() for role, tensor in one.items()} for one in held]
    try:
        weights = tuple(_gru(one) if cell == "gru" else _fused(one, cell) for one in arrays)
    except (KeyError, ValueError):
        raise Unreadable(f"does not have the variables of a TF1 {cell} cell: it has {', '.join(roles)}") from None
    check_shapes(weights, cell)
    if not weights[0].w_ih.size:
        raise Unreadable(f"has a kernel with too few rows for a {cell}")
    cudnn = "cudnn" in leaf or "candidate/hidden_projection/kernel" in roles
    # The fused cell has the same default offset as the others; only cuDNN's forms are known to have none.
    conventions = Conventions(forget_bias=float(cell == "lstm" and not cudnn), reset_before=cell == "gru" and not cudnn)
    assumed = ("forget-bias", "cell-clip", "cell-activation") if cell == "lstm" else ("cell-activation",)
    dtype = coarsest(tensor.dtype for one in held for tensor in one.values())
    stack = re.sub(r"/?\bcell_\d+", "", name)
    layer = Layer(name, cell, weights, dtype, runtime, "tf1", conventions, stack="" if stack == name else stack)
    return replace(layer, remarks=("stored in cuDNN's canonical form",)) if cudnn else replace(layer, assumed=assumed)


def _fused(arrays: Mapping[str, Array], cell: str) -> Weights:
    return from_fused({role.removesuffix("/kernel"): array for role, array in arrays.items()}, cell)


def _gru(arrays: Mapping[str, Array]) -> Weights:
    gates, hidden = arrays["gates/kernel"], arrays["gates/kernel"].shape[1] // 2
    if "candidate/kernel" in arrays:
        kernel, b_in, b_hn = arrays["candidate/kernel"], arrays["candidate/bias"], np.zeros(hidden)
    else:
        parts = [f"candidate/{part}_projection" for part in ("input", "hidden")]
        kernel = np.concatenate([arrays[f"{part}/kernel"] for part in parts])
        b_in, b_hn = (arrays[f"{part}/bias"] for part in parts)
    kernel = np.concatenate([gates, kernel], axis=1)
    b_ih, b_hh = np.concatenate([arrays["gates/bias"], b_in]), np.concatenate([np.zeros(2 * hidden), b_hn])
    return from_form(Weights(kernel[:-hidden], kernel[-hidden:], b_ih, b_hh), "gru", "tf1")
