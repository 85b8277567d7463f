"""The layers among a TensorFlow 1 graph's variables, known by the names that its cells and layers give them."""

from collections.abc import Mapping, Sequence

from ...conventions.switches import Conventions
from ...weights import kinds
from ...weights.kinds import whole
from ...weights.record import Piece, Stored, WeightedLayer

Held = Mapping[str, Stored]  # by the name inside a scope
_GRU = Conventions(reset_before=True)


def layers_among(tensors: Sequence[Stored], forget_biases: Mapping[str, float]) -> tuple[WeightedLayer, ...]:
    """`tensors` are in the order of use. `forget_biases` has what each LSTM cell adds, by the name of its bias."""
    scopes: dict[str, dict[str, Stored]] = {}
    for tensor in tensors:
        scope, _, leaf = tensor.name.rpartition("/")
        if scope.endswith(("/gates", "/candidate", "/projection")):
            scope, _, part = scope.rpartition("/")
            leaf = f"{part}/{leaf}"
        scopes.setdefault(scope, {})[leaf] = tensor
    known = [layer for scope, held in scopes.items() for layer in _layers_of(scope, held, forget_biases)]
    return kinds.in_order_of_use(known, map(Piece, tensors), {tensor.name: () for tensor in tensors})


def _layers_of(scope: str, held: Held, forget_biases: Mapping[str, float]) -> list[WeightedLayer]:
    kernel, bias = held.get("kernel") or held.get("weights"), held.get("bias") or held.get("biases")
    if {"gates/kernel", "candidate/kernel"} <= held.keys():
        return [_gru(scope, held)]
    if "gamma" in held or "moving_mean" in held:
        return kinds.normalisation(scope, *map(held.get, ("gamma", "beta", "moving_mean", "moving_variance")))
    if kernel is None or len(kernel.shape) < 2:
        return []
    if bias and bias.name in forget_biases:
        projection = held.get("projection/kernel")
        width = projection.shape[1] if projection else kernel.shape[1] // 4
        conventions = Conventions(forget_bias=forget_biases[bias.name])
        halves = _halves(kernel, width)
        return [
            kinds.recurrent(scope, "lstm", "tf1", *halves, [Piece(bias)], conventions, projection=whole(projection))
        ]
    if bias and "rnn_cell" in scope.rpartition("/")[2]:
        return [kinds.recurrent(scope, "rnn", "tf1", *_halves(kernel, kernel.shape[1]), [Piece(bias)])]
    if len(kernel.shape) > 2:
        return [kinds.convolution(scope, Piece(kernel), whole(bias))]
    return [kinds.dense(scope, Piece(kernel), whole(bias))]


def _halves(joined: Stored, width: int) -> tuple[Piece, Piece]:
    """A cell has one kernel, with the rows of its input above those of its state."""
    inputs = joined.shape[0] - width
    return Piece(joined, (slice(inputs),)), Piece(joined, (slice(inputs, None),))


def _gru(scope: str, held: Held) -> WeightedLayer:
    width = held["candidate/kernel"].shape[1]
    gates = [
        kinds.gate_blocks(piece, "rz") for piece in (*_halves(held["gates/kernel"], width), Piece(held["gates/bias"]))
    ]
    by_gate = {gate: [blocks[gate] for blocks in gates] for gate in "rz"}
    by_gate["n"] = [*_halves(held["candidate/kernel"], width), Piece(held["candidate/bias"])]
    return kinds.recurrent_by_gate(scope, "gru", by_gate, _GRU)
