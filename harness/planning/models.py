"""The plan for two whole models; or for their layers, where they cannot be run whole."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from ...cases.case import MODEL
from ...cases.errors import UsageError
from ...cases.space import OF_WEIGHTS
from ...cases.traps import find_case
from ...implementations.layers.assumptions import Assumptions
from ...implementations.layers.tensors import Found, NoLayers
from ...implementations.loading import live
from ...implementations.loading.programs import find_program
from ...implementations.loading.reading import finished
from ...implementations.programs.calling import Request
from ...implementations.programs.program import NotWhole
from ..binding.binding import Binding, bind
from ..binding.streaming import with_optional_state
from ..settings import Settings
from ..sides.detection import is_model
from ..sides.naming import is_function
from ..sides.programs import is_program, open_program
from ..sides.side import Side, told_apart
from .cells import plan_implementations
from .layers.plan import plan_models
from .layers.state_dict import beside_state_dict
from .plan import Plan, whole_replay_line


def plan_programs(specs: Sequence[object], settings: Settings, opened: ExitStack) -> Plan:
    """For sides of which at least one is, or may be, a trained model."""
    sides: list[Side] = []
    try:
        _check_wanted(specs, settings)
        for k, spec in enumerate(specs):
            sides.append(opened.enter_context(open_program(spec, settings.for_side(k))))
        return _whole(specs, told_apart(sides), settings, opened)
    except NotWhole as reason:
        why = str(reason)
    binds_models = settings.bind and all(map(is_model, specs))
    if settings.data is not None or binds_models or settings.state or (settings.case and _is_of_whole(settings.case)):
        raise UsageError(why or "--data, --bind and --state are for whole models. Add --scope whole, or use --inputs.")
    try:
        plan = _layers(specs, sides, settings, opened)
    except UsageError as error:
        if not all(map(is_program, specs)) or not why or _asks_for_layers(settings):
            raise
        raise UsageError(why if isinstance(error, NoLayers) else f"{why} As for their layers: {error}") from None
    if not why or plan.scope == "cell" or not (plan.partial or all(map(is_program, specs))):
        return plan
    doubt = "The whole models were asked for, and only their layers ran." if settings.scope == "whole" else ""
    wanted_whole = all(map(is_program, specs)) and not _asks_for_layers(settings)
    return replace(
        plan,
        partial=f"Only the recurrent layers were compared. {why}",
        doubt=plan.doubt or doubt,
        fell_back=wanted_whole,
    )


def _is_of_whole(case: str) -> bool:
    return find_case(case).cell == MODEL


def _asks_for_layers(settings: Settings) -> str:
    """The option that does."""
    given = {
        "--scope layers": settings.scope == "layers",
        "--inputs": settings.inputs,
        "--assume": settings.assume,
        "--cell": settings.cell,
        "--form": settings.form,
        "--padding": settings.padding,
        "--dtype": settings.dtype,
        "A pin on the sizes of a layer": settings.pins.keys() & {*OF_WEIGHTS, "state"},
        "That case": settings.case and not _is_of_whole(settings.case),
    }
    return next((option for option, value in given.items() if value), "")


def _check_wanted(specs: Sequence[object], settings: Settings) -> None:
    """An empty reason means that nothing is missing."""
    if option := _asks_for_layers(settings):
        raise NotWhole(f"{option} is for layers; without it, two whole models are run whole.")
    for spec in specs:
        if not is_program(spec):
            name = spec if isinstance(spec, str) else live.label_of(spec)
            what = "holds only weights, or some layers" if is_model(spec) else "computes only a cell"
            raise NotWhole(
                f"{name} {what}. To run whole models, name two that can run, such as model.py:net and an export."
            )
    if settings.scope != "whole" and settings.data is None and any(map(live.is_layer, specs)):
        both = all(live.is_layer(spec) or not (is_model(spec) or isinstance(spec, str)) for spec in specs)
        raise NotWhole("" if both else "One side is a bare layer. To run both as they are, add --scope whole.")


def _whole(specs: Sequence[object], sides: list[Side], settings: Settings, opened: ExitStack) -> Plan:
    described = [side.description for side in sides]
    if settings.scope != "whole" and settings.data is None and not settings.case:
        if all(one.only_layers for one in described):
            raise NotWhole("")
        if converted := [side.label for side in sides if side.description.converted]:
            raise NotWhole(f"{converted[0]} holds nothing else. To run both as they are, add --scope whole.")
    return plan_bound(specs, sides, bind(sides, settings), settings, opened)


def plan_bound(
    specs: Sequence[object], sides: list[Side], binding: Binding, settings: Settings, opened: ExitStack
) -> Plan:
    trial = replace(binding.trial, replay=whole_replay_line(sides, settings))
    if settings.case:
        trial = replace(trial, cases=(find_case(settings.case),), explains=False)

    def inside() -> Plan | None:
        layers = replace(settings, scope="layers", pins={}, layout=None, data=None, bind=(), state=())
        try:
            models = [_with_layers(spec, side, True) for spec, side in zip(specs, sides)]
            return plan_models(models, layers, opened) if all(map(is_model, models)) else None
        except UsageError:
            return None

    return Plan(
        sides,
        list(filter(None, (trial, with_optional_state(trial)))),
        scope="whole",
        binding=binding.links,
        inside=inside,
    )


def _layers(specs: Sequence[object], sides: list[Side], settings: Settings, opened: ExitStack) -> Plan:
    started = dict(enumerate(sides))
    for k, spec in enumerate(specs):
        if k not in started and _hides_layers(spec, settings) and is_program(spec):
            try:
                started[k] = opened.enter_context(open_program(spec, settings.for_side(k)))
            except NotWhole:
                continue
    specs = [
        _with_layers(spec, started[k], False) if k in started and _hides_layers(spec, settings) else spec
        for k, spec in enumerate(specs)
    ]
    return (plan_models if any(map(is_model, specs)) or beside_state_dict(specs) else plan_implementations)(
        specs, settings, opened
    )


def _hides_layers(spec: object, settings: Settings) -> bool:
    """Whether its layers can be seen only once it is loaded."""
    if not isinstance(spec, str) or is_function(spec):
        return isinstance(spec, str)
    file = find_program(spec) if is_model(spec) else None
    return file is not None and settings.trust and file.format.runs_code(file.path)


def _with_layers(spec: object, side: Side, always: bool) -> object:
    """The layers that the running side finds in itself, or else `spec` as it is."""
    if not isinstance(spec, str):
        return spec
    if always and not is_function(spec) and (file := find_program(spec)) and not file.format.runs_code(file.path):
        return spec.removeprefix(f"{file.format.prefix}:")
    try:
        found = side.run(Request("layers")).found
    except NotWhole:
        return spec
    if not isinstance(found, Found) or not found.layers:
        return spec
    return replace(finished(replace(found, others=True), spec, "model", Assumptions(), spec), argument=spec)
