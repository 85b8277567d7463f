"""Layers among tensors that are named as torch names them: `…weight_ih_l0_reverse`, or `…weight_ih` in a cell."""

import re
from collections import defaultdict
from collections.abc import Mapping

from ....cases.dtypes import DTYPES
from ....cases.problem import TORCH_NAMES, Weights
from ...layers.layer import Layer, Unreadable
from ...layers.tensors import Found, Tensor, Tensors, cell_of, check_alone, check_shapes, coarsest
from ..record import Contents, Source

_KEY = re.compile(
    r"(?P<module>.*?)(\.?parametrizations)?(^|[./_])(?P<kind>weight|bias|w|b)_(?P<role>ih|hh|hr)"
    r"(_l(?P<layer>\d+))?(?P<reverse>_reverse)?(?P<raw>_(orig|mask|raw|[guv])|\.original\d*)?",
    re.IGNORECASE,
)
_NORM = re.compile(r"(norm|(?<![a-z])[bl]n(?![a-z]))[^.]*\.weight$", re.IGNORECASE)
_WRAPPERS = re.compile(r"^((model_)?state(_dict)?|model|net|module|_orig_mod)(\.|$)|(?<=\.)(module|_orig_mod)(\.|$)")


def find(source: Source, contents: Contents, found: Found) -> None:
    find_among(contents.tensors, found, source.format.runtime or "torch")


def find_among(tensors: Tensors, found: Found, runtime: str) -> None:
    modules: dict[str, dict[int, dict[bool, dict[str, str]]]] = defaultdict(lambda: defaultdict(dict))
    for key in tensors:
        if match := _KEY.fullmatch(key):
            direction = modules[match["module"]][int(match["layer"] or 0)].setdefault(bool(match["reverse"]), {})
            direction[f"{match['kind'][0]}_{match['role']}{match['raw'] or ''}".lower()] = key
    rest = [key for key, tensor in tensors.items() if tensor.dtype in DTYPES and not _KEY.fullmatch(key)]
    short = {module: _unwrapped(module) for module in modules}
    for module, layers in modules.items():
        stack = short[module] if list(short.values()).count(short[module]) == 1 else module
        stack = stack or "rnn"
        # The top level of a file holds much that is not the layer's, so only a cell's own norms count there.
        inside = [key for key in rest if key.startswith(f"{module}.") or not module]
        others = inside if short[module] else list(filter(_NORM.search, inside))
        for index, directions in sorted(layers.items()):
            name = f"{stack}.l{index}" if len(layers) > 1 else stack
            keys = [key for direction in directions.values() for key in direction.values()]
            found.add(name, keys, _layer, name, stack, directions, tensors, others, runtime)


def _unwrapped(module: str) -> str:
    while (shorter := _WRAPPERS.sub("", module).rstrip(".")) != module:
        module = shorter
    return module


def _layer(
    name: str, stack: str, named: Mapping[bool, Mapping[str, str]], held: Tensors, others: list[str], runtime: str
) -> Layer:
    keys = tuple(named.get(reverse, {}) for reverse in ((False, True) if True in named else (False,)))
    directions = [{role: held[key] for role, key in own.items()} for own in keys]
    for tensors in directions:
        if tensors.keys() - {*TORCH_NAMES, "b_hr"}:
            raise Unreadable("computes weights from others (remove weight norm, pruning or weight drop before saving)")
        for role in ("w_ih", "w_hh"):
            if role not in tensors or len(tensors[role].shape) != 2:
                raise Unreadable(f"has no {TORCH_NAMES[role]} matrix")
    check_alone(others)
    first = directions[0]
    cell = cell_of(first["w_hh"].shape[0], first.get("w_hr", first["w_hh"]).shape[-1])
    weights = tuple(_weights(tensors) for tensors in directions)
    check_shapes(weights, cell)
    dtype = coarsest(tensor.dtype for tensors in directions for tensor in tensors.values())
    assumed = ("cell-activation",) if cell == "rnn-tanh" else ()
    return Layer(name, cell, weights, dtype, runtime, assumed=assumed, stack=stack, keys=keys)


def _weights(tensors: Mapping[str, Tensor]) -> Weights:
    weights = Weights(**{role: tensor.values() for role, tensor in tensors.items() if role in TORCH_NAMES})
    return weights.biased() if tensors.keys() & {"b_ih", "b_hh"} else weights
