"""The layers of a Keras 2 or Keras 3 model that have weights, in the order in which a forward pass uses them."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ...weights import kinds
from ...weights.flattening import Sizes, merged_axes
from ...weights.kinds import whole
from ...weights.record import Piece, Stored, WeightedLayer
from ..record import is_instance
from . import live
from .variables import named_variables

_CELLS = {"LSTMCell": "lstm", "GRUCell": "gru", "SimpleRNNCell": "rnn"}
_CONVOLUTIONS = ("Conv", "BaseConv", "BaseConvTranspose")
_DEPTHWISE = ("DepthwiseConv", "BaseDepthwiseConv")
_SEPARABLE = ("SeparableConv", "BaseSeparableConv")
_NORMS = ("BatchNormalization", "BatchNormalizationBase", "LayerNormalization", "GroupNormalization")


def weighted_layers(
    model: Any, forward: Callable[[], object], names: Mapping[int, str] | None = None
) -> tuple[WeightedLayer, ...]:
    """`forward` is called once, and has to call the model itself: a graph that was traced before calls no layer.

    Tensors have the names of `named_variables`, unless `names` has others by their ids.
    """
    trainable = {id(variable) for variable in model.trainable_weights}
    stored = {}
    for name, variable in named_variables(model).items():
        stored[id(variable)] = Stored(
            (names or {}).get(id(variable), name), tuple(variable.shape), id(variable) in trainable
        )
    parts = {id(layer): (name, layer) for name, layer in _named_parts(model, "")}.values()
    with _noting_calls([layer for _, layer in parts]) as called:
        forward()

    known = []
    parameters = []
    for name, layer in parts:
        known += _layers_of(name, layer, stored)
        # The statistics of the data and the state of a stateful layer are not learnt.
        if not live.is_loop(layer) and not _is(layer, "Normalization"):
            parameters += [Piece(stored[key]) for key in _own_variables(layer) if key in stored]
    first_uses: dict[str, Sizes] = {}
    for layer, merged in called:
        for key in filter(stored.__contains__, _used_variables(layer)):
            first_uses.setdefault(stored[key].name, merged)
    return kinds.in_order_of_use(known, {piece.tensor: piece for piece in parameters}.values(), first_uses)


def _is(layer: Any, *classes: str) -> bool:
    return is_instance(layer, live.package_of(layer), *classes)


def _children(layer: Any) -> list[Any]:
    return list(layer._flatten_layers(include_self=False, recursive=False))


def _named_parts(layer: Any, name: str) -> Iterator[tuple[str, Any]]:
    """The layer and all in it. The only cell of a loop goes by the loop's name."""
    children = _children(layer)
    is_loop_of_one = _is(layer, "RNN") and len(children) == 1
    yield name or layer.name, layer
    for child in children:
        if is_loop_of_one:
            yield from _named_parts(child, name or layer.name)
        else:
            yield from _named_parts(child, f"{name}/{child.name}".lstrip("/"))


def _own_variables(layer: Any) -> list[int]:
    inherited = {id(variable) for child in _children(layer) for variable in child.weights}
    return [id(variable) for variable in layer.weights if id(variable) not in inherited]


def _used_variables(layer: Any) -> list[int]:
    """A loop may run a fused kernel, without ever calling its cell."""
    if not _is(layer, "RNN"):
        return _own_variables(layer)
    return [key for cell in live.cells_of(layer.cell) if _is(cell, *_CELLS) for key in _own_variables(cell)]


@contextlib.contextmanager
def _noting_calls(layers: list[Any]) -> Iterator[Iterable[tuple[Any, Sizes]]]:
    """The layers in the order of their first calls, each with the last axes that were flattened before that."""
    called: dict[int, tuple[Any, Sizes]] = {}
    latest: Sizes = ()

    def note(layer: Any, call: Any, /, *arguments: Any, **options: Any) -> Any:
        nonlocal latest
        called.setdefault(id(layer), (layer, latest))
        result = call(*arguments, **options)
        if _is(layer, "Flatten", "Reshape") and arguments and getattr(layer, "data_format", "") != "channels_first":
            latest = merged_axes(tuple(arguments[0].shape), tuple(result.shape)) or latest
        return result

    with contextlib.ExitStack() as undo:
        for layer in layers:
            attributes = vars(layer)
            if "call" in attributes:
                undo.callback(attributes.__setitem__, "call", attributes["call"])
            else:
                undo.callback(attributes.pop, "call")
            attributes["call"] = functools.update_wrapper(functools.partial(note, layer, layer.call), layer.call)
        yield called.values()


def _layers_of(name: str, layer: Any, stored: Mapping[int, Stored]) -> list[WeightedLayer]:
    def held(*attributes: str) -> Stored | None:
        """Keras 3 has `_kernel` behind a property that may compute."""
        for attribute in attributes:
            if tensor := stored.get(id(getattr(layer, attribute, None))):
                return tensor
        return None

    if not layer.built:
        return []
    kernel, bias = whole(held("_kernel", "kernel")), whole(held("bias"))
    depthwise, pointwise = whole(held("depthwise_kernel")), whole(held("pointwise_kernel"))
    if _is(layer, "Embedding") and (table := held("_embeddings", "embeddings")):
        return [kinds.embedding(name, table)]
    if _is(layer, *_NORMS, "RMSNormalization"):
        return kinds.normalisation(
            name, held("gamma", "scale"), held("beta"), held("moving_mean"), held("moving_variance")
        )
    if _is(layer, *_SEPARABLE) and depthwise and pointwise:
        first = kinds.convolution(f"{name}/depthwise", depthwise, None, depthwise=True)
        return [first, kinds.convolution(f"{name}/pointwise", pointwise, bias)]
    if _is(layer, *_DEPTHWISE) and (kernel := depthwise or kernel):
        return [kinds.convolution(name, kernel, bias, depthwise=True)]
    if kernel is None:
        return []
    if _is(layer, *_CONVOLUTIONS):
        return [kinds.convolution(name, kernel, bias)]
    if _is(layer, "Dense"):
        return [kinds.dense(name, kernel, bias)]
    if _is(layer, "EinsumDense"):
        return _einsum(name, layer.equation, kernel, bias)
    for class_name, cell in _CELLS.items():
        if _is(layer, class_name) and (state := held("recurrent_kernel")):
            return [kinds.recurrent(name, cell, "keras", kernel, Piece(state), _biases(bias))]
    return []


def _biases(bias: Piece | None) -> list[Piece]:
    """A GRU that resets after the product has two, in the rows of one tensor."""
    if bias is None:
        return []
    if len(bias.shape) == 1:
        return [bias]
    return [Piece(bias.tensor, (0,)), Piece(bias.tensor, (1,))]


def _einsum(name: str, equation: str, kernel: Piece, bias: Piece | None) -> list[WeightedLayer]:
    """It is dense if its kernel's leading axes are summed over, as in attention."""
    operands, output = equation.split("->")
    summed = [axis not in output for axis in operands.split(",")[1]]
    if summed != sorted(summed, reverse=True):
        return []
    return [kinds.dense(name, kernel, bias, input_axes=sum(summed))]
