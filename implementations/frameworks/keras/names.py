"""Layers among tensors that are named as Keras names them: `…/kernel`, `…/recurrent_kernel` and `…/bias`."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ....cases.dtypes import DTYPES
from ....cases.forms import from_keras
from ...conventions.catalogue import in_use
from ...conventions.switches import Conventions
from ...layers.assumptions import HARD_SIGMOID_SLOPES
from ...layers.layer import Layer, Unreadable
from ...layers.mending import CUDNN_BLOCKS
from ...layers.tensors import Found, Tensor, Tensors, cell_of, check_alone, check_shapes, coarsest
from ..record import Contents, Source
from .config import STANDARD, Header, LayerConfig, entry_for

_KEY = re.compile(r"(?P<group>.*?)(^|[./_])(?P<role>recurrent_kernel|kernel|bias)(?P<copy>_\d+)?(:\d+)?")
# With an optimiser's slots, and the state that a TF1 checkpoint has of a stateful layer.
_OWN = re.compile(r"(recurrent_kernel|kernel|bias|Variable)(_\d+)?([:/].*)?")
# The older layout names a direction after its layer. The newer one, which has `/cell`, names it `forward_layer`.
_DIRECTION = re.compile(r"(?P<parent>.*)(^|/)(?P<direction>forward|backward)(_layer/.*|(?!.*/cell(/|$))[_/].*)?")
_ROLES = {"kernel": "w_ih", "recurrent_kernel": "w_hh", "bias": "bias"}
_MERGES = {"concat": "", None: "", "sum": "sum", "ave": "mean"}
_REPEATS = "was compared with zeros at padded steps, where Keras repeats the last output"
_GUESSED = "taken for Keras 3's; for Keras 2's hard sigmoid, assume hard_sigmoid_keras2"
_CUSTOM = "is a {}, not a plain LSTM, GRU or SimpleRNN"
FRAMEWORKS = ("keras", "tf_keras", "tensorflow", "torch", "jax")  # whose activations are what their names say
Half = tuple[str, Layer, LayerConfig | None]  # with its direction, which is empty outside a Bidirectional


def find(source: Source, contents: Contents, found: Found) -> None:
    header = contents.header if isinstance(contents.header, Header) else Header()
    tensors, version, listed = contents.tensors, header.version, header.layers
    # Only Keras 3 has a torch backend.
    newer = version.startswith("3") or source.format.name in ("torch", "safetensors")
    runtime = source.format.runtime or ("keras3" if newer else "keras2")
    groups: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for key in tensors:
        if match := _KEY.fullmatch(key):
            groups[match["group"], match["copy"] or ""][match["role"]] = key
    entries = []
    # The directions of a Bidirectional share a list. Any other layer has one to itself.
    wholes: list[list[Half]] = []
    unfinished: dict[str, list[Half]] = {}
    for (group, copy), keys in groups.items():
        if "recurrent_kernel" not in keys:
            continue
        match = _DIRECTION.fullmatch(group)
        parent, direction = match.group("parent", "direction") if match else (group, "")
        name = _short(parent) + copy
        if entry := entry_for(group, direction, listed):
            name, direction = entry.anchor, entry.direction
            parent = entry.path.partition(f"{direction}_layer/")[0]
            entries.append(entry)
        held = {role: tensors[key] for role, key in keys.items()}
        found.taken.update(keys.values())
        try:
            layer = one_direction(name, held, runtime, version, entry)
            layer = replace(layer, keys=({_ROLES[role]: key for role, key in keys.items()},))
            layer = replace(layer, remarks=(*layer.remarks, _GUESSED)) if header.guessed else layer
            check_alone(_others(tensors, group))
        except Unreadable as reason:
            found.skipped.append((name, str(reason)))
            continue
        halves = unfinished.setdefault(parent, []) if direction else []
        halves.append((direction, layer, entry))
        if len(halves) == 1:
            wholes.append(halves)
        elif len(halves) == 2 and halves[0][0] != direction:
            del unfinished[parent]
    found.layers += [layer for halves in wholes for layer in joined(halves)]
    custom = [one for one in listed if "/cell/" in one.path and one.kind not in STANDARD and one not in entries]
    found.skipped += [(entry.anchor, _CUSTOM.format(entry.kind)) for entry in custom]


def _others(tensors: Tensors, group: str) -> list[str]:
    inside = [key for key, tensor in tensors.items() if key.startswith(f"{group}/") and tensor.dtype in DTYPES]
    return [key for key in inside if not _OWN.fullmatch(key.removeprefix(f"{group}/"))]


def _short(group: str) -> str:
    parts = [p for p in group.split("/") if not re.fullmatch(r"layers|model_weights|(\w+_)?cell(_\d+)?|", p)]
    return "/".join(dict.fromkeys(parts)) or group or "rnn"


def one_direction(
    name: str, held: Mapping[str, Tensor], runtime: str, version: str, entry: LayerConfig | None
) -> Layer:
    if entry and entry.kind not in STANDARD:
        raise Unreadable(_CUSTOM.format(entry.kind))
    if "kernel" not in held or any(len(held[role].shape) != 2 for role in ("kernel", "recurrent_kernel")):
        raise Unreadable("does not have two matrices, as a plain LSTM, GRU or SimpleRNN does")
    hidden, rows = held["recurrent_kernel"].shape
    cell = cell_of(rows, hidden)
    arrays = {role: tensor.values() for role, tensor in held.items()}
    bias = held["bias"].shape if "bias" in held else None
    if bias not in (None, (rows,), (2, rows), (2 * rows,)) or held["kernel"].shape[1] != rows:
        raise Unreadable(f"has shapes that fit no {cell}: {', '.join(f'{k} {t.shape}' for k, t in held.items())}")
    cudnn = bias == (2 * rows,)
    weights = from_keras(arrays | ({"bias": arrays["bias"].reshape(2, rows)} if cudnn else {}), cell)
    weights = in_use(weights, cell, CUDNN_BLOCKS) if cudnn else weights
    check_shapes([weights], cell)
    layer = Layer(name, cell, (weights,), coarsest(tensor.dtype for tensor in held.values()), runtime, "keras")

    config = (entry.config if entry else None) or {}
    # Keras before 2.3 defaulted to the hard sigmoid and to the reset before; tf.keras "2.2.4-tf" mostly did not.
    old = bool(re.match(r"(1\.|2\.[012]\.)", version)) and not version.endswith("-tf") and not cudnn
    unrecorded = {
        "gate-activation": cell != "rnn-tanh" and not cudnn and "recurrent_activation" not in config,
        "cell-activation": not cudnn and "activation" not in config,
        "reset": cell == "gru" and bias is None and "reset_after" not in config,
        "direction": entry is None,
    }
    gate = _activation(config.get("recurrent_activation", "hard_sigmoid" if old and cell != "rnn-tanh" else "sigmoid"))
    activation = _activation(config.get("activation", "tanh"))
    before = cell == "gru" and (not config.get("reset_after", not old) if bias is None else bias == (rows,))
    slope = HARD_SIGMOID_SLOPES.get(runtime, 0.2) if "hard_sigmoid" in (gate, activation) else 0.2
    return replace(
        layer,
        declared=Conventions(gate=gate, slope=slope, reset_before=before),
        backwards=bool(entry and entry.backwards),
        ordered=entry is not None,
        caveats=() if entry and entry.zeroes_padding else (_REPEATS,),
        start="is stateful: each call starts where the last one ended" if entry and entry.stateful else "",
        assumed=tuple(key for key, missing in unrecorded.items() if missing),
        remarks=("stored in the layout of Keras's CuDNNLSTM and CuDNNGRU",) if cudnn else (),
    ).activated(activation)


def _activation(recorded: object) -> str:
    if isinstance(recorded, dict):
        inner = recorded.get("config")
        if isinstance(inner, str) and str(recorded.get("module")).partition(".")[0] in FRAMEWORKS:
            return _activation(inner)
        raise Unreadable("has an activation that needs code to load (compare the live layer instead)")
    return "identity" if recorded in (None, "linear") else str(recorded)


def joined(halves: Sequence[Half]) -> list[Layer]:
    """The two directions of a Bidirectional as one layer, unless they differ in more than their weights."""
    direction, first, entry = halves[0]
    if not direction or (len(halves) == 1 and entry is None):
        return [first]
    merge = entry.merge if entry else "concat"
    by_direction = {direction: layer for direction, layer, _ in halves}
    if len(halves) == len(by_direction) == 2:
        forward, backward = by_direction["forward"], by_direction["backward"]
        same = ("cell", "input_size", "hidden", "bias", "declared")
        if not forward.backwards and all(getattr(forward, name) == getattr(backward, name) for name in same):
            whole = replace(
                forward,
                weights=forward.weights + backward.weights,
                keys=forward.keys + backward.keys,
                declared=replace(forward.declared, merge=_MERGES.get(merge, "")),
                extras={} if merge in _MERGES else {"merge_mode": merge},
                assumed=tuple("merge" if key == "direction" else key for key in forward.assumed),
            )
            return [whole]
    return [
        replace(
            layer,
            name=f"{layer.name}.{direction}",
            backwards=layer.backwards if entry else direction == "backward",
            extras={} if merge in ("concat", None) else {"merge_mode": merge},
        )
        for direction, layer, entry in sorted(halves, key=lambda half: half[0] == "backward")
    ]
