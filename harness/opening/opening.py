"""From what the user typed or passed to a running side."""

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from ...cases.errors import Unavailable, UsageError
from ...implementations import registry
from ...implementations.user_code.adapter import Function
from ...implementations.user_code.code import holder_type
from ...implementations.user_code.signature import Signature
from ..settings import Settings
from .devices import cell_environment, placement_of
from .naming import argument_for, is_function, split_function
from .recognition import NoCell, recognise, signature_of
from .side import Side
from .surveying import as_surveyed, keeping_its_weights, survey
from .workers.interpreter import find_interpreter
from .workers.pool import Pool
from .workers.runner import InProcess, Runner
from .workers.worker import Worker

FUNCTION_TIMEOUT = 30.0
FRAMEWORK_TIMEOUT = 120.0  # the first call of a shape may compile


def check_spec(spec: object) -> None:
    """Refuse a side that is wrongly named, without starting anything."""
    if isinstance(spec, str):
        split_function(spec) if is_function(spec) else registry.choose(spec)
    elif not callable(spec) and holder_type(spec) is None:
        hint = (
            " For a state dict, pass its module; or its class as the other side." if isinstance(spec, Mapping) else ""
        )
        raise UsageError(
            f"A side is a name, 'file.py:function', a model or a function, not {reprlib.repr(spec)}.{hint}"
        )


def check_specs(specs: Sequence[object], settings: Settings) -> None:
    for spec in specs:
        check_spec(spec)
    options = {
        "--layout": settings.layout == "batch-major",
        "--form": settings.form,
        "--padding": settings.padding == "left",
    }
    for option, given in options.items():
        if given and all(isinstance(s, str) and not is_function(s) for s in specs):
            raise UsageError(f"{option} describes a function, and neither side is one. Drop it; see `rnnparity list`.")


def open_side(spec: object, settings: Settings | None = None, beside_model: bool = False) -> Side:
    """Start a side; use it in `with`. A named one returns at once, and imports its framework meanwhile.

    `beside_model`, an instance keeps its own weights.
    """
    settings = settings or Settings()
    check_spec(spec)
    batch_major = settings.layout == "batch-major"
    placement = placement_of(spec, settings)
    if not isinstance(spec, str):
        argument = argument_for(spec)
        label = argument or str(getattr(spec, "__name__", type(spec).__name__))
        cell = InProcess(Function(spec, label, batch_major, placement))
        return replace(_function_side(label, argument, cell, settings, beside_model), on_gpu=placement.on_gpu)
    if is_function(spec):
        timeout = settings.timeout or FUNCTION_TIMEOUT
        factory, environment = ".user_code.loading:load_function", cell_environment(spec, settings)
        worker = code_worker(
            factory, spec, settings, timeout, environment, batch_major=batch_major, placement=placement
        )
        return replace(_function_side(spec, spec, worker, settings, beside_model), on_gpu=placement.on_gpu)
    choice = registry.choose(spec)
    entry = choice.entry
    python = find_interpreter(settings.interpreter).for_worker(entry.name)
    if reason := not python and entry.unavailable():
        raise Unavailable(f"{entry.name} cannot run here: {reason}")
    runner: Runner
    if entry.name == "reference":
        runner = InProcess(entry.make(choice.options))
    else:
        timeout = settings.timeout or FRAMEWORK_TIMEOUT
        start = partial(Worker, entry.factory, choice.options, entry.environment, timeout, python)
        runner = Pool(start, settings.workers) if entry.slow and settings.workers > 1 and not settings.case else start()
    roundoff = partial(entry.roundoff, choice.options)
    return Side(spec, runner, choice.support, spec, entry.declares, entry.form, roundoff, on_gpu=entry.gpu)


def code_worker(
    factory: str, spec: str, settings: Settings, timeout: float, environment: Mapping[str, str], **options: object
) -> Worker:
    """For `file.py:name`. An interpreter that is too old for a worker gets only the user's code."""
    (path, name), interpreter = split_function(spec), find_interpreter(settings.interpreter)
    python, guest = (interpreter.path, "") if interpreter.hosts_workers else ("", interpreter.path)
    return Worker(factory, {"path": path, "name": name, "guest": guest, **options}, environment, timeout, python)


def _function_side(label: str, argument: str, runner: Runner, settings: Settings, beside_model: bool) -> Side:
    try:
        signature = signature_of(runner)
        form = signature.form if signature.form in ("keras", "onnx") else "torch"
        side = Side(label, runner, {}, argument, form=form, user_code=True, own_weights=not signature.form)
        bound = any(name in signature.parameters for name, _ in settings.pairs("bind"))
        if signature.form and settings.form in (None, form) and not bound:
            return _as_named(side, signature, settings)
        if signature.takes and not signature.form and not signature.holds:
            return side
        surveyed = survey(side, signature, settings)
        usage = surveyed.usage
        if (
            beside_model
            and signature.takes
            and not bound
            and (usage is None or ("y" in (usage.returns or ()) and not usage.is_step))
        ):
            return side  # it takes a sequence and returns one, so it is called as the layer is
        if usage and beside_model and surveyed.is_built:
            return keeping_its_weights(as_surveyed(side, surveyed, settings))
        if surveyed.trouble:
            raise UsageError(f"{label} {surveyed.trouble}")
        return as_surveyed(side, surveyed, settings)
    except BaseException:
        runner.close()
        raise


def _as_named(side: Side, signature: Signature, settings: Settings) -> Side:
    """Where it does not answer as its names promise, a survey may know better. If not, that is its fault."""
    refusal = None
    try:
        support, as_promised = recognise(side, signature, settings)
    except NoCell as error:
        support, as_promised, refusal = {}, False, error
    if not as_promised and not (surveyed := survey(side, signature, settings)).trouble:
        return as_surveyed(side, surveyed, replace(settings, form=side.form))
    if refusal:
        raise refusal
    detached = signature.library and not any(one.gradients for one in support.values())
    warning = f"{side.label} takes {signature.library} arrays, but no gradient flows through it. Is it detached?"
    return replace(side, support=support, warning=warning if detached else "")
