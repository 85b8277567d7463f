"""What a side is: a cell that is given weights, a holder of weights, a bare layer, or a program. Decided once, here."""

import ast
import inspect
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeAlias

from ...cases.errors import UsageError
from ...implementations.layers.assumptions import Assumptions
from ...implementations.layers.tensors import Found
from ...implementations.loading import live
from ...implementations.loading.programs import find_program
from ...implementations.loading.reading import finished, read_model
from ...implementations.programs.calling import Request
from ...implementations.programs.program import Unloadable
from ...implementations.programs.python import parameters
from ...implementations.registry import RUNTIMES, framework_of_model
from ...implementations.user_code.hints import is_weight
from ..settings import Settings
from .detection import is_model
from .naming import is_function, source_of, split_function
from .programs import open_program
from .side import Side

Kind: TypeAlias = Literal["cell", "weights", "layer", "program"]
_RUN_WHOLE = "To run whole models, name two that can run, such as model.py:net and an export."
_BUILD_IT = "If it is a whole model, build it in a function without arguments, and name that: model.py:net."
_GIVE_DATA = "If it is no LSTM, GRU or plain RNN, give an example of its inputs with --data F.npz (data= in Python)."


@dataclass(frozen=True)
class Opened:
    spec: object
    kind: Kind
    side: Side | None = None  # of a program that could be started
    why_not_whole: str = ""
    if_no_cell: str = ""  # what to do if it was taken for a cell, and is none

    @property
    def is_live(self) -> bool:
        return not isinstance(self.spec, str) and callable(self.spec) and not isinstance(self.spec, type)

    @property
    def has_layers(self) -> bool:
        """Whether it is a model file, or holds a framework's recurrent layers."""
        return is_model(self.spec) or self.layers() is not self.spec

    def layers(self) -> object:
        """What a comparison of layers is given for it."""
        spec = self.spec
        file = find_program(spec) if isinstance(spec, str) and is_model(spec) else None
        if file and file.format.prefix and str(spec).startswith(f"{file.format.prefix}:"):
            if file.format.prefix not in RUNTIMES:
                raise UsageError(f"{file.format.name} runs only whole models, and not their layers alone.")
            model = read_model(str(spec).partition(":")[2], outside=True)
            layers = tuple(replace(one, runs_in=file.format.prefix * (one.runtime == "onnx")) for one in model.layers)
            return replace(model, label=str(spec), argument=str(spec), layers=layers)
        is_hidden = isinstance(spec, Side) or is_function(spec) or (file and file.hides_its_layers)
        found = self.side.run(Request("layers")).found if self.side and is_hidden else None
        if not (self.side and isinstance(found, Found) and found.layers):
            return spec
        label = self.side.label
        return replace(
            finished(replace(found, others=True), label, "model", Assumptions(), label), argument=self.side.argument
        )


def open_pair(specs: Sequence[object], settings: Settings, opened: ExitStack) -> list[Opened]:
    """With `--data`, or beside a program that takes as many inputs, code is a program whatever its names are."""
    is_whole = settings.data is not None or settings.scope == "whole"
    pair = [_without_starting(spec, is_whole) for spec in specs]
    if settings.data is not None:
        pair = [replace(one, kind="program", why_not_whole="") if one.if_no_cell else one for one in pair]
    may_run = all(one.kind == "program" or one.if_no_cell == _GIVE_DATA for one in pair)
    may_run &= any(one.kind == "program" for one in pair) and settings.scope != "layers"
    for k, one in enumerate(pair):
        # Some layers can be seen only once their model is loaded.
        if may_run or (one.kind == "program" and _hides_its_layers(one.spec)):
            pair[k] = open_one(one.spec, settings.for_side(k), opened)
    return [_as_started(one, pair[1 - k], settings, is_whole) for k, one in enumerate(pair)]


def open_one(spec: object, settings: Settings, opened: ExitStack) -> Opened:
    """As a program. It starts in the background."""
    if isinstance(spec, Side):
        return Opened(spec, "program", spec)
    try:
        return Opened(spec, "program", opened.enter_context(open_program(spec, settings)))
    except Unloadable as reason:
        return Opened(spec, "program", why_not_whole=str(reason))


def can_run_whole(spec: object, with_data: bool) -> bool:
    """For a side that stands alone."""
    one = _without_starting(spec, True)
    return one.kind == "program" or (with_data and bool(one.if_no_cell))


def _hides_its_layers(spec: object) -> bool:
    if not isinstance(spec, str) or is_function(spec):
        return isinstance(spec, str)
    file = find_program(spec)
    return file is not None and file.hides_its_layers


def _without_starting(spec: object, is_whole: bool) -> Opened:
    if isinstance(spec, Side):
        return Opened(spec, "program", spec)
    label = spec if isinstance(spec, str) else live.label_of(spec)
    cell = Opened(spec, "cell", why_not_whole=f"{label} computes only a cell. {_RUN_WHOLE}")
    if live.is_layer(spec) and not is_whole:
        return Opened(
            spec, "layer", why_not_whole="One side is a bare layer. To run both as they are, add --scope whole."
        )
    if live.framework_of(spec) or (isinstance(spec, str) and is_model(spec) and find_program(spec)):
        return Opened(spec, "program")
    if framework_of_model(spec) and (not callable(spec) or hasattr(spec, "create_infer_request")):
        return Opened(spec, "program")
    if is_model(spec) or not (is_function(spec) or callable(spec)):
        if isinstance(spec, str) and not is_model(spec):
            return cell
        return Opened(spec, "weights", why_not_whole=f"{label} holds only weights, or some layers. {_RUN_WHOLE}")
    names = _required_by(spec)
    if names is None:
        return replace(cell, if_no_cell=_BUILD_IT)
    return replace(cell, if_no_cell=_GIVE_DATA) if _may_be_weights(names) else Opened(spec, "program")


def _may_be_weights(names: Sequence[str]) -> bool:
    return len(names) > 1 and any(map(is_weight, names))


def _required_by(spec: object) -> list[str] | None:
    """The parameters of a function, as far as can be told without running its file. Nothing for a class."""
    if callable(spec):
        return None if inspect.isclass(spec) else [one.name for one in parameters(spec) if not one.optional]
    place, name = split_function(str(spec))
    try:
        tree = ast.parse(Path(source_of(place)).read_bytes())
    except (SyntaxError, ValueError, OSError):
        return []  # importing it will say what is wrong
    for node in tree.body:
        if isinstance(node, ast.ClassDef) and node.name == name:
            return None
        if isinstance(node, ast.FunctionDef) and node.name == name:
            required = [*node.args.posonlyargs, *node.args.args][: -len(node.args.defaults) or None]
            return [one.arg for one in (*required, *node.args.kwonlyargs)]
    return []


def _as_started(one: Opened, other: Opened, settings: Settings, is_whole: bool) -> Opened:
    if one.side is None:
        return one
    try:
        description = one.side.description
    except Unloadable as reason:
        if is_function(one.spec):  # a class under another name
            return Opened(one.spec, "cell", why_not_whole=str(reason), if_no_cell=_BUILD_IT)
        return Opened(one.spec, "program", why_not_whole=str(reason))
    if description.converted and not is_whole and not settings.case:
        why = f"{one.side.label} holds nothing else. To run both as they are, add --scope whole."
        return Opened(one.spec, "weights", why_not_whole=why)
    required = [spec.name for spec in description.inputs if not spec.optional]
    if description.has_signature or description.framework or settings.data is not None or not _may_be_weights(required):
        return one
    if other.side and _fills(other.side, len(required)):
        return one
    return Opened(
        one.spec, "cell", why_not_whole=f"{one.side.label} computes only a cell. {_RUN_WHOLE}", if_no_cell=_GIVE_DATA
    )


def _fills(side: Side, count: int) -> bool:
    """Whether the side is a model with at least so many inputs."""
    try:
        description = side.description
    except Unloadable:
        return False
    return bool(description.has_signature or description.framework) and len(description.inputs) >= count
