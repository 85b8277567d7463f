"""Layers in cuDNN's opaque buffer, which records no sizes: they come from `--assume`."""

import itertools
import math
import re

import numpy as np

from ...cases.case import GATES
from ...cases.dtypes import DTYPES
from ..frameworks.record import Contents, Source
from ..layers.assumptions import SIZES, Assumptions
from ..layers.layer import Layer, Unreadable
from ..layers.tensors import BARE, Found, Tensor
from .buffer import Network, from_buffer

_KEY = re.compile(r"(.*/)?opaque_kernel(:0)?|.*cudnn[^/]*/(params|kernel)(:0)?", re.IGNORECASE)
_EXAMPLE = "--assume cell=lstm --assume hidden=128 --assume layers=2 --assume directions=1"


def open_raw(source: Source) -> Contents:
    dtype = DTYPES[source.assumptions.get("dtype", source.scope) or "float32"]
    shape = (source.path.stat().st_size // dtype.itemsize,)
    return Contents({BARE: Tensor(shape, dtype.name, lambda: np.fromfile(source.path, dtype))})


def find(source: Source, contents: Contents, found: Found) -> None:
    tensors, assumptions, file = contents.tensors, source.assumptions, source.scope
    flat = [key for key, tensor in tensors.items() if len(tensor.shape) == 1 and key not in found.taken]
    for key in flat:
        name = re.sub(r"/opaque_kernel(:0)?$", "", key)
        # A bare `params` may be anything, until the user says that it is a network.
        maybe = re.fullmatch(r"(.*/)?(\w*_)?params(:0)?|Variable(_\d+)?", key) or len(tensors) == 1
        if key == BARE:
            found.add("it", [key], layers_in, "rnn", tensors[key], assumptions, file)
        elif _KEY.fullmatch(key) or (maybe and assumptions.get("hidden", file, name)):
            found.add(name, [key], layers_in, name, tensors[key], assumptions, file)


def layers_in(name: str, tensor: Tensor, assumptions: Assumptions, file: str) -> list[Layer]:
    named = re.search(r"cudnn_?(lstm|gru|rnn_?tanh|rnn_?relu)", name.lower())
    cell = assumptions.get("cell", file, name) or (named and re.sub("rnn_?", "rnn-", named[1]))
    keys = ("cell", *(key for key in SIZES if key != "proj" or cell == "lstm"))
    given = {key: value for key in keys if (value := assumptions.get(key, file, name))}
    count = math.prod(tensor.shape)
    if not cell or "hidden" not in given:
        raise Unreadable(f"is a cuDNN buffer of {count:,} values, which records no sizes (give them: {_EXAMPLE})")
    sizes = {key: int(given.get(key, 1)) for key in ("hidden", "layers", "directions")}
    if sizes["layers"] > count:
        raise Unreadable(f"has {count:,} values, too few for {sizes['layers']:,} layers")
    # The count grows by G·H·D with each input, so the input size follows from the rest.
    proj = int(given.get("proj", 0))
    rest = Network(cell, 0, sizes["hidden"], sizes["layers"], sizes["directions"], proj).weight_count
    inputs = int(given.get("input") or (count - rest) // (len(GATES[cell]) * sizes["hidden"] * sizes["directions"]))
    network = Network(cell, max(inputs, 1), sizes["hidden"], sizes["layers"], sizes["directions"], proj)
    if network.weight_count != count:
        listed = ", ".join(f"{key}={value}" for key, value in ({"cell": cell} | sizes | given).items())
        raise Unreadable(f"has {count:,} values, and no cuDNN buffer with {listed} has (check each --assume)")
    weights = iter(from_buffer(tensor.values(), network))
    return [
        Layer(
            f"{name}.l{index}" if network.layers > 1 else name,
            cell,
            tuple(itertools.islice(weights, network.directions)),
            tensor.dtype,
            "reference",
            stack=name,
            remarks=(f"unpacked from a cuDNN buffer as layers={network.layers}, directions={network.directions}",),
        )
        for index in range(network.layers)
    ]
