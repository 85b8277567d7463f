"""Whole models as sides."""

from ...cases.errors import Unavailable
from ...implementations.cudnn.obstacles import obstacle
from ...implementations.frameworks.gpus import SHARING_THE_GPU
from ...implementations.frameworks.record import ON_CPU
from ...implementations.loading import live
from ...implementations.loading.programs import find_program, open_object
from ...implementations.programs.program import Unloadable
from ...implementations.registry import require
from ..settings import Settings
from .naming import ON_GPU, argument_for, is_function
from .opening import FRAMEWORK_TIMEOUT, code_worker
from .side import Side
from .workers.interpreter import find_interpreter
from .workers.runner import InProcess
from .workers.worker import Worker

_ENVIRONMENT = ON_CPU | {"KERAS_X64_MODE": "explicit_x64"}


def open_program(spec: object, settings: Settings, inference: bool = True) -> Side:
    """Start a side that can run whole; use it in `with`."""
    timeout = settings.timeout or FRAMEWORK_TIMEOUT
    if not isinstance(spec, str):
        argument = argument_for(spec) if callable(spec) else ""
        label = argument or live.label_of(spec)
        return Side(label, InProcess(open_object(spec, inference)), {}, argument, user_code=True, own_weights=True)
    if is_function(spec):
        device = "cuda" if spec.startswith(ON_GPU) else ""
        if device and (reason := obstacle()()):
            raise Unavailable(f"{spec} cannot run here: {reason}")
        factory, environment = ".loading.programs:open_code", SHARING_THE_GPU if device else ON_CPU
        worker = code_worker(factory, spec, settings, timeout, environment, inference=inference, device=device)
        return Side(spec, worker, {}, spec, user_code=True, own_weights=True, on_gpu=bool(device))
    file = find_program(spec)
    assert file is not None
    if file.format.broken:
        raise Unavailable(file.format.broken)
    if not (python := find_interpreter(settings.interpreter).for_worker(spec)):
        require(file.format.needs, f"{spec} cannot run here")
    if not settings.trust and file.format.runs_code(file.path):
        raise Unloadable(
            f"Loading {spec} can run code from the file, or read files that it names. "
            "Where you trust it, compare it with --trust."
        )
    opener = (settings.trust and file.format.open_trusted) or file.format.open
    environment = SHARING_THE_GPU if file.format.gpu else _ENVIRONMENT
    options = {"opener": opener, "path": file.path, "part": file.part, "label": spec}
    worker = Worker(".loading.programs:open_file", options, environment, timeout, python)
    return Side(spec, worker, {}, spec, own_weights=True)
