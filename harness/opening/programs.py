"""Whole models as sides."""

from ...cases.errors import Unavailable
from ...implementations.frameworks.gpus import WITHOUT_TF32, placing
from ...implementations.frameworks.record import ON_CPU
from ...implementations.loading import live
from ...implementations.loading.programs import find_program, open_object
from ...implementations.programs.program import Unloadable
from ...implementations.registry import require
from ..settings import Settings
from .devices import placement_of
from .naming import argument_for, is_function
from .opening import FRAMEWORK_TIMEOUT, code_worker
from .side import Side
from .workers.interpreter import find_interpreter
from .workers.runner import InProcess
from .workers.worker import Worker

_ENVIRONMENT = ON_CPU | {"KERAS_X64_MODE": "explicit_x64"}


def open_program(spec: object, settings: Settings, inference: bool = True) -> Side:
    """Start a side that can run whole; use it in `with`."""
    timeout = settings.timeout or FRAMEWORK_TIMEOUT
    placement = placement_of(spec, settings)
    if not isinstance(spec, str):
        argument = argument_for(spec) if callable(spec) else ""
        label = argument or live.label_of(spec)
        with placing(placement):
            driver = open_object(spec, inference)
        on_gpu = placement.on_gpu or driver.about().get("device", "cpu") != "cpu"
        return Side(label, InProcess(driver), {}, argument, user_code=True, own_weights=True, on_gpu=on_gpu)
    if is_function(spec):
        environment = ON_CPU
        if placement.on_gpu:
            # With `cuda:`, it runs as its user runs it. Otherwise the GPU was our choice, which must cost no digits.
            environment = {} if placement.insists else WITHOUT_TF32
        options = {"inference": inference, "placement": placement}
        worker = code_worker(".loading.programs:open_code", spec, settings, timeout, environment, **options)
        return Side(spec, worker, {}, spec, user_code=True, own_weights=True, on_gpu=placement.on_gpu)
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
    environment = {} if file.format.gpu else _ENVIRONMENT
    options = {"opener": opener, "path": file.path, "part": file.part, "label": spec}
    worker = Worker(".loading.programs:open_file", options, environment, timeout, python)
    return Side(spec, worker, {}, spec, own_weights=True)
