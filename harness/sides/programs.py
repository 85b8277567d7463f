"""Whole models as sides."""

import ast
from pathlib import Path

from ...cases.errors import Unavailable
from ...implementations.cudnn.obstacles import obstacle
from ...implementations.frameworks.record import ON_CPU
from ...implementations.loading import live
from ...implementations.loading.programs import find_program, open_object, takes_weights
from ...implementations.programs.program import NotWhole
from ...implementations.registry import require
from ...implementations.user_code.hints import is_weight
from ..settings import Settings
from ..workers.interpreter import find_interpreter
from ..workers.runner import InProcess
from ..workers.worker import Worker
from .detection import is_model
from .naming import ON_GPU, argument_for, is_function, source_of, split_function
from .opening import FRAMEWORK_TIMEOUT, code_worker
from .side import Side

_ENVIRONMENT = ON_CPU | {"KERAS_X64_MODE": "explicit_x64"}


def is_program(spec: object) -> bool:
    """Whether the side may be a whole model, as far as can be told without running any of it."""
    if not isinstance(spec, str):
        return live.framework_of(spec) is not None or (callable(spec) and not takes_weights(spec))
    if is_function(spec):
        return not _defines_a_cell(*split_function(spec))
    return is_model(spec) and find_program(spec) is not None


def _defines_a_cell(place: str, name: str) -> bool:
    """A class, or a function that takes weights."""
    try:
        tree = ast.parse(Path(source_of(place)).read_bytes())
    except (SyntaxError, ValueError, OSError):
        return False  # importing it will say what is wrong
    for node in tree.body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name:
            return isinstance(node, ast.ClassDef) or any(
                is_weight(one.arg) for one in ast.walk(node.args) if isinstance(one, ast.arg)
            )
    return False


def open_program(spec: object, settings: Settings, inference: bool = True) -> Side:
    """Start a side for which `is_program` holds; use it in `with`."""
    timeout = settings.timeout or FRAMEWORK_TIMEOUT
    if not isinstance(spec, str):
        argument = argument_for(spec) if callable(spec) else ""
        label = argument or live.label_of(spec)
        return Side(label, InProcess(open_object(spec, inference)), {}, argument, user_code=True, own_weights=True)
    if is_function(spec):
        device = "cuda" if spec.startswith(ON_GPU) else ""
        if device and (reason := obstacle()()):
            raise Unavailable(f"{spec} cannot run here: {reason}")
        worker = code_worker(".loading.programs:open_code", spec, settings, timeout, inference=inference, device=device)
        return Side(spec, worker, {}, spec, user_code=True, own_weights=True, on_gpu=bool(device))
    file = find_program(spec)
    assert file is not None
    if not (python := find_interpreter(settings.interpreter).for_worker(spec)):
        require(file.format.needs, f"{spec} cannot run here")
    if not settings.trust and file.format.runs_code(file.path):
        raise NotWhole(f"Loading {spec} can run code from the file. Where you trust it, compare it with --trust.")
    options = {"opener": file.format.open, "path": file.path, "part": file.part}
    worker = Worker(".loading.programs:open_file", options, _ENVIRONMENT, timeout, python)
    return Side(spec, worker, {}, spec, own_weights=True)
