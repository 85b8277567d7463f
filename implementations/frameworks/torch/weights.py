"""The layers of a torch model that have weights, in the order in which a forward pass uses them."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from ...weights import kinds
from ...weights.flattening import Sizes, merged_axes
from ...weights.kinds import TRANSPOSED, whole
from ...weights.record import Piece, Stored, WeightedLayer

Held = Mapping[str, Stored]  # a module's own tensors, by attribute
_CELLS = {4: "lstm", 3: "gru", 1: "rnn"}  # by the number of gates
_TRANSPOSING = ("linear", "t", "T", "mT", "transpose")
_RESHAPING = ("flatten", "view", "reshape")
_NORMS = ("BatchNorm", "InstanceNorm", "LayerNorm", "GroupNorm", "RMSNorm")


def weighted_layers(model: Any, forward: Callable[[], object]) -> tuple[WeightedLayer, ...]:
    """`forward` is called once. Tensors have the names of `named_parameters` and `named_buffers`."""
    stored = {}
    for name, tensor in (*model.named_parameters(), *model.named_buffers()):
        stored[id(tensor)] = Stored(name, tuple(tensor.shape), tensor.requires_grad)
    with _Uses(stored) as uses:
        forward()

    known = []
    for name, module in model.named_modules():
        own = (*module.named_parameters(recurse=False), *module.named_buffers(recurse=False))
        held = {attribute: stored[id(tensor)] for attribute, tensor in own}
        known += _layers_of(name or type(module).__name__, module, held)
    parameters = []
    for parameter in model.parameters():
        tensor = stored[id(parameter)]
        transposed = len(tensor.shape) == 2 and uses.first.get(tensor.name) in _TRANSPOSING
        parameters.append(Piece(tensor, axes=TRANSPOSED if transposed else None))
    return kinds.in_order_of_use(known, parameters, uses.merged)


class _Uses(TorchFunctionMode):  # type: ignore[misc]
    """Watches functions and not modules, since `F.linear(x, self.head.weight)` uses a layer without calling it."""

    def __init__(self, stored: Mapping[int, Stored]) -> None:
        super().__init__()
        self._stored = stored
        self.first: dict[str, str] = {}  # by tensor, the function that first computed with it
        self.merged: dict[str, Sizes] = {}  # by tensor, the last axes that were flattened before that
        self._latest: Sizes = ()

    def __torch_function__(self, function: Any, types: object, args: Any = (), kwargs: Any = None) -> object:
        result = function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "")
        if name == "__get__":
            name = getattr(function.__self__, "__name__", "")
        if name in _RESHAPING and args and torch.is_tensor(result):
            self._latest = merged_axes(args[0].shape, result.shape) or self._latest
        only_looks = name in ("data", "new", "type_as") or name.startswith("new_") or name.endswith("_like")
        if _holds_tensor(result) and not only_looks:
            self._note([*args, *(kwargs or {}).values()], name)
        return result

    def _note(self, values: Any, function: str) -> None:
        for value in values:
            if isinstance(value, list | tuple):
                self._note(value, function)
            elif id(value) in self._stored:
                self.first.setdefault(self._stored[id(value)].name, function)
                self.merged.setdefault(self._stored[id(value)].name, self._latest)


def _holds_tensor(result: object) -> bool:
    if isinstance(result, list | tuple):
        return any(map(torch.is_tensor, result))
    return bool(torch.is_tensor(result))


def _layers_of(name: str, module: Any, held: Held) -> list[WeightedLayer]:
    """None where weights are computed from other tensors, as under weight norm. Those tensors are then loose."""
    weight, bias = held.get("weight"), held.get("bias")
    if isinstance(module, nn.MultiheadAttention):
        return _attention(name, held)
    if any(norm in base.__name__ for base in type(module).__mro__ for norm in _NORMS):
        return kinds.normalisation(name, weight, bias, held.get("running_mean"), held.get("running_var"))
    if weight is None:
        return _recurrent(name, held)
    if isinstance(module, nn.Linear):
        return [kinds.dense(name, Piece(weight, axes=TRANSPOSED), whole(bias))]
    if isinstance(module, nn.Embedding | nn.EmbeddingBag):
        return [kinds.embedding(name, weight)]
    if isinstance(module, nn.modules.conv._ConvNd):
        window = range(2, len(weight.shape))
        return [kinds.convolution(name, Piece(weight, axes=(*window, 1, 0)), whole(bias))]
    return []


def _recurrent(name: str, held: Held) -> list[WeightedLayer]:
    """One for each direction of each layer. A cell of the user's own counts too, if it has torch's tensors."""
    suffixes = [attribute.removeprefix("weight_ih") for attribute in held if attribute.startswith("weight_ih")]
    layers = []
    for suffix in suffixes:
        kernel, state = held[f"weight_ih{suffix}"], held.get(f"weight_hh{suffix}")
        if state is None or len(state.shape) != 2 or len(kernel.shape) != 2 or kernel.shape[0] != state.shape[0]:
            continue
        projection = held.get(f"weight_hr{suffix}")
        gates, remainder = divmod(state.shape[0], (projection or state).shape[1])
        if remainder or gates not in _CELLS:
            continue
        biases = [Piece(held[key]) for key in (f"bias_ih{suffix}", f"bias_hh{suffix}") if key in held]
        own_name = f"{name}.{suffix.lstrip('_')}" if len(suffixes) > 1 else name
        kernels = Piece(kernel, axes=TRANSPOSED), Piece(state, axes=TRANSPOSED)
        projected = whole(projection, TRANSPOSED)
        layers.append(kinds.recurrent(own_name, _CELLS[gates], "torch", *kernels, biases, projection=projected))
    return layers


def _attention(name: str, held: Held) -> list[WeightedLayer]:
    """The three projections of its inputs. That of its output is a module of its own."""
    if "in_proj_weight" in held:
        kernels = kinds.gate_blocks(Piece(held["in_proj_weight"], axes=TRANSPOSED), "qkv")
    else:
        kernels = {part: Piece(held[f"{part}_proj_weight"], axes=TRANSPOSED) for part in "qkv"}
    biases = {}
    if "in_proj_bias" in held:
        biases = kinds.gate_blocks(Piece(held["in_proj_bias"]), "qkv")
    return [kinds.dense(f"{name}.{part}", kernel, biases.get(part)) for part, kernel in kernels.items()]
