"""The layers among the tensors of a Flax, Equinox or Haiku model, known by the names that its library gives them."""

import re
from collections.abc import Mapping, Sequence

from ...conventions.switches import CANONICAL, Conventions
from ...weights import kinds
from ...weights.flattening import Sizes
from ...weights.kinds import TRANSPOSED, whole
from ...weights.record import Piece, Stored, WeightedLayer

Held = Mapping[str, Stored]  # by the name inside a module
_CELLS = {4: "lstm", 3: "gru", 1: "rnn"}  # by the number of gates
_FLAX_GATES = {"lstm": "ifgo", "gru": "rzn"}
_ATTENTION = {"query": 1, "key": 1, "value": 1, "out": 2}  # by Flax's name: the axes of a projection's input
_HAIKU_LSTM = Conventions(forget_bias=1.0)
_HAIKU_GRU = Conventions(reset_before=True, update_flipped=True)


def layers_among(
    tensors: Sequence[Stored], first_uses: Mapping[str, Sizes], classes: Mapping[str, str]
) -> tuple[WeightedLayer, ...]:
    """`classes` has the class of each of Equinox's layers, all of which call their tensor `weight`."""
    own: dict[str, dict[str, Stored]] = {}
    inside: dict[str, dict[str, Stored]] = {}  # with the tensors of a module's children, as `child.tensor`
    for tensor in tensors:
        *path, leaf = re.split(r"[./]", tensor.name.removeprefix("batch_stats."))
        own.setdefault(".".join(path), {})[leaf] = tensor
        if path:
            inside.setdefault(".".join(path[:-1]), {})[f"{path[-1].rstrip('_')}.{leaf}"] = tensor

    cells = [_flax_cell(name or "cell", held) or _haiku_cell(name, held) for name, held in inside.items()]
    known = [cell for cell in cells if cell]
    for name, held in own.items():
        known += _equinox(name, held, classes.get(name, "")) or _by_names(name or "model", held)
    # Of two layers that claim a tensor, the first has it: so a cell keeps the dense layers that it is made of.
    return kinds.in_order_of_use(known, map(Piece, tensors), first_uses)


def _flax_cell(name: str, held: Held) -> WeightedLayer | None:
    """It has two dense layers for each gate, or two in all."""

    def pieces(outer: str, inner: str) -> list[Piece]:
        keys = (f"{outer}.kernel", f"{inner}.kernel", f"{outer}.bias", f"{inner}.bias")
        return [Piece(held[key]) for key in keys if key in held]

    for cell, gates in _FLAX_GATES.items():
        if all(f"{part}{gate}.kernel" in held for gate in gates for part in "ih"):
            return kinds.recurrent_by_gate(name, cell, {gate: pieces(f"i{gate}", f"h{gate}") for gate in gates})
    for outer, inner in ("dense_i", "dense_h"), ("i", "h"):
        if f"{outer}.kernel" in held and f"{inner}.kernel" in held:
            kernel, state, *biases = pieces(outer, inner)
            if fused := _cell_of(state):
                return kinds.recurrent(name, fused, "flax", kernel, state, biases)
    return None


def _cell_of(state: Piece) -> str:
    gates, remainder = divmod(state.shape[-1], state.shape[0])
    return "" if remainder or len(state.shape) != 2 else _CELLS.get(gates, "")


def _haiku_cell(name: str, held: Held) -> WeightedLayer | None:
    """Its LSTM is one `linear` on the joined input and state, which only the module's name tells from any other."""
    module = name.rpartition(".")[2]
    if "lstm" in module and held.keys() == {"linear.w", "linear.b"}:
        joined = held["linear.w"]
        inputs, gates = joined.shape[0] - joined.shape[1] // 4, joined.shape[1]
        if inputs > 0 and gates % 4 == 0:
            kernel, state = Piece(joined, (slice(inputs),)), Piece(joined, (slice(inputs, None),))
            return kinds.recurrent(name, "lstm", "haiku", kernel, state, [Piece(held["linear.b"])], _HAIKU_LSTM)
    if "vanilla_rnn" in module and {"linear.w", "linear_1.w"} <= held.keys():
        biases = [Piece(held[key]) for key in ("linear.b", "linear_1.b") if key in held]
        return kinds.recurrent(name, "rnn", "haiku", Piece(held["linear.w"]), Piece(held["linear_1.w"]), biases)
    return None


def _equinox(name: str, held: Held, kind: str) -> list[WeightedLayer]:
    weight, bias = held.get("weight"), held.get("bias")
    if {"weight_ih", "weight_hh"} <= held.keys():
        return _equinox_cell(name or "cell", held)
    if kind.endswith("Norm"):
        return kinds.normalisation(name, weight, bias)
    if weight is None or not kind:
        return []
    if kind == "Embedding":
        return [kinds.embedding(name, weight)]
    if kind == "Linear":
        return [kinds.dense(name, Piece(weight, axes=TRANSPOSED), whole(bias))]
    window = range(2, len(weight.shape))
    return [kinds.convolution(name, Piece(weight, axes=(*window, 1, 0)), whole(bias))]


def _equinox_cell(name: str, held: Held) -> list[WeightedLayer]:
    kernel, state = Piece(held["weight_ih"], axes=TRANSPOSED), Piece(held["weight_hh"], axes=TRANSPOSED)
    if not (cell := _cell_of(state)):
        return []
    biases = [Piece(held["bias"])] if "bias" in held else []
    inner = {kinds.INNER_BIAS: whole(held.get("bias_n"))}
    return [kinds.recurrent(name, cell, "equinox", kernel, state, biases, CANONICAL, **inner)]


def _by_names(name: str, held: Held) -> list[WeightedLayer]:
    """Flax's layers, and Haiku's."""
    kernel = whole(held.get("kernel") or held.get("w"))
    bias = held.get("bias") or held.get("b") or held.get("offset")
    if {"w_i", "w_h", "b"} == held.keys() and _cell_of(Piece(held["w_h"])) == "gru":
        kernels = Piece(held["w_i"]), Piece(held["w_h"])
        return [kinds.recurrent(name, "gru", "haiku", *kernels, [Piece(held["b"])], _HAIKU_GRU)]
    if table := held.get("embedding") or held.get("embeddings"):
        return [kinds.embedding(name, table)]
    if held.keys() & {"scale", "var"} and held.keys() <= {"scale", "bias", "offset", "mean", "var"}:
        return kinds.normalisation(name, held.get("scale"), bias, held.get("mean"), held.get("var"))
    if kernel is None or len(kernel.shape) < 2 or len(held) > 1 + bool(bias):
        return []
    if len(kernel.shape) == 2:
        return [kinds.dense(name, kernel, whole(bias))]
    if input_axes := _ATTENTION.get(name.rpartition(".")[2]):
        return [kinds.dense(name, kernel, whole(bias), input_axes)]
    return [kinds.convolution(name, kernel, whole(bias))]
