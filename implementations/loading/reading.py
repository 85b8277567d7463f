"""From a path to the recurrent layers in the file. Nothing here runs code from it."""

import functools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...cases.dtypes import DTYPES, Array
from ...cases.errors import Unavailable, UsageError, unknown
from ..adapter import load
from ..frameworks.calling import plain
from ..frameworks.record import Contents, Format, Source
from ..layers.assumptions import Assumptions
from ..layers.layer import Model, Unreadable
from ..layers.tensors import Found, NoLayers, Oversized, Tensor, Tensors, check_claim, first_sentence
from ..registry import FORMATS, FRAMEWORKS, require
from .formats import READ, identify

_STATE = Format("state dict", (), open="")
_OPTIMISER = re.compile(r"(^|[./_])optimi[sz]er", re.IGNORECASE)
# What a checkpoint holds beside its model, and that differs between two checkpoints of the same weights.
_OF_TRAINING = re.compile(
    r"(^|[./])(opt|optim\w*|opt_state|(lr_)?schedulers?|(grad_)?scaler|callbacks|loops|metrics|history)[./]"
    r"|(^|[./])(exp_avg\w*|momentum_buffer|square_avg|Adam(_1)?|Momentum|RMSProp(_1)?|Adagrad|beta[12]_power)$"
    r"|^(\w+_)?(loss|losses|score|acc|accuracy|lr|epoch|step|history)$"
)


def split_selection(spec: str) -> tuple[Path, list[str]]:
    """`model.h5:lstm,lstm_1` as the path and the layers. Both may hold colons, so what exists decides."""
    for end in (len(spec), *(index for index in reversed(range(len(spec))) if spec[index] == ":")):
        if end and (Path(spec[:end]).exists() or Path(f"{spec[:end]}.index").exists()):
            return Path(spec[:end]), [name for name in spec[end + 1 :].split(",") if name]
    return Path(spec), []


def read_model(spec: str, assumptions: Assumptions | None = None, outside: bool = False) -> Model:
    """`spec` is a path, perhaps with layers selected. Raises `UsageError` unless there is a layer.

    With `outside`, the tensors outside its recurrent layers are read too.
    """
    assumptions = assumptions or Assumptions()
    path, kind = Path(spec), "model"
    try:
        path, selection = split_selection(spec)
        file, format = locate(path)
        kind = format.name
        require(format.needs, f"{path} cannot be read")
        with ExitStack() as opened:
            found = _find(Source(file, format, assumptions, str(path), opened))
            wanted = found.outside if outside and found.layers else {}
            found.outside = {name: Tensor.of(array) for name, array in _values(wanted).items()}
    except Oversized as claim:
        raise UsageError(f"{path} {claim}. It is damaged, or made to mislead: get it again from its source.") from None
    except (UsageError, Unavailable):
        raise
    except Exception as error:
        # Each library has errors of its own for a damaged file, and lets others through.
        if isinstance(error, OSError) and error.filename:
            raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        detail = first_sentence(error)
        raise UsageError(f"{path} is a truncated or damaged {kind} file: {detail}. Copy it again.") from None
    model = finished(found, spec, kind, assumptions, str(path))
    return replace(_selected(model, selection) if selection else model, argument=spec)


def read_state(state: Mapping[object, object], assumptions: Assumptions) -> Model:
    """A state dict in the caller's process, which may be nested in a checkpoint."""
    tensors = dict(_tensors_in(state, ""))
    contents = Contents(tensors, size=1 + sum(math.prod(tensor.shape) for tensor in tensors.values()))
    with ExitStack() as opened:
        found = _find_among(Source(Path(), _STATE, assumptions, _STATE.name, opened), contents)
    return finished(found, _STATE.name, _STATE.name, assumptions, _STATE.name)


def _tensors_in(state: Mapping[object, object], prefix: str) -> Iterator[tuple[str, Tensor]]:
    for key, value in state.items():
        if isinstance(value, Mapping):
            yield from _tensors_in(value, f"{prefix}{key}.")
        elif hasattr(value, "shape") and hasattr(value, "dtype"):
            dtype = str(getattr(value.dtype, "name", value.dtype)).removeprefix("torch.")
            yield f"{prefix}{key}", Tensor(tuple(value.shape), dtype, functools.partial(plain, value))


def read_tensors(spec: str, choose: Callable[[list[str]], dict[str, str]]) -> tuple[dict[str, Array], bool]:
    """The tensors that `choose` gives new names, and whether there are others. The file must have been read before."""
    file, format = locate(split_selection(spec)[0])
    with ExitStack() as opened:
        contents = load(format.open)(Source(file, format, Assumptions(), spec, opened))
        tensors = {} if isinstance(contents, Found) else contents.tensors
        keys = [key for key in tensors if not _OPTIMISER.search(key)]
        try:
            arrays = {name: tensors[key].values() for name, key in choose(keys).items()}
        except Unreadable as reason:
            raise UsageError(f"{spec} {reason}.") from None
    return arrays, len(keys) > len(arrays)


def locate(path: Path) -> tuple[Path, Format]:
    """The path to open, and its format."""
    for format in FORMATS:
        if file := format.locate(path):
            return file, format
    return path, identify(path)


def finished(found: Found, label: str, kind: str, assumptions: Assumptions, scope: str) -> Model:
    """The model of what was found, with unique names and the user's assumptions."""
    skipped = tuple(f"{name} {reason}" for name, reason in found.skipped)
    if not found.layers:
        if skipped:
            raise NoLayers(f"{label} has no recurrent layer that can be read: {'; '.join(skipped[:3])}.")
        hint = (
            "An export may have unrolled it"
            if kind in ("ONNX", "TFLite")
            else f"Is it the right file? The formats are {READ}"
        )
        raise NoLayers(f"{label} ({kind}) has no recurrent layer: no LSTM, GRU or plain RNN was found. {hint}.")
    seen: Counter[str] = Counter()
    layers = []
    for layer in found.layers:
        seen[layer.name] += 1
        if seen[layer.name] > 1:
            layer = replace(layer, name=f"{layer.name}#{seen[layer.name]}")
        layers.append(assumptions.settle(layer, scope))
    return Model(label, kind, tuple(layers), skipped, only_layers=not found.others, outside=_values(found.outside))


def _values(tensors: Tensors) -> dict[str, Array]:
    """Of those that may be weights, in float32 at least."""
    arrays = {}
    for name, tensor in tensors.items():
        if tensor.dtype in DTYPES and not _OF_TRAINING.search(name):
            DTYPES[tensor.dtype]  # NumPy knows bfloat16 only from here on
            arrays[name] = np.array(tensor.read(), np.float64 if tensor.dtype == "float64" else np.float32)
    return arrays


def _selected(model: Model, names: list[str]) -> Model:
    known = dict.fromkeys(name for layer in model.layers for name in (layer.stack, layer.name) if name)
    if wrong := [name for name in names if name not in known]:
        raise UsageError(f"{model.label}: {unknown('layer', wrong[0], known)}")
    chosen = (layer for name in names for layer in model.layers if name in (layer.name, layer.stack))
    return replace(model, layers=tuple(dict.fromkeys(chosen)), skipped=(), only_layers=False, selected=True)


def _find(source: Source) -> Found:
    contents: Contents | Found = load(source.format.open)(source)
    if isinstance(contents, Found):
        return contents
    return _find_among(source, contents)


def _find_among(source: Source, contents: Contents) -> Found:
    # An optimiser's moments have the names or the shapes of the weights.
    tensors = {name: tensor for name, tensor in contents.tensors.items() if not _OPTIMISER.search(name)}
    for name, tensor in tensors.items():
        check_claim(name, tensor.shape, contents.size or source.path.stat().st_size)
    found = Found()
    for framework in FRAMEWORKS:
        if framework.finder:
            load(framework.finder)(source, replace(contents, tensors=tensors), found)
    found.outside = {name: tensor for name, tensor in tensors.items() if name not in found.taken}
    found.others = bool(found.outside)
    return found
