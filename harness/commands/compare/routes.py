"""Which plan two sides get, by their kinds. Two programs are run whole, and only `--scope layers` says otherwise."""

import contextlib
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from ....cases.case import MODEL
from ....cases.errors import Unavailable, UsageError
from ....cases.space import OF_WEIGHTS
from ....cases.traps import find_case
from ....implementations.layers.assumptions import Assumptions
from ....implementations.layers.tensors import NoLayers
from ....implementations.loading.live import read_any
from ...binding.probe import Obstacle
from ...opening.detection import is_model
from ...opening.kinds import Opened, open_one, open_pair
from ...opening.side import told_apart
from ...running.models.trial import ModelTrial
from ...settings import Settings
from .cells import plan_implementations
from .layers.plan import plan_models
from .layers.state_dict import beside_state_dict
from .models import agree, plan_whole
from .plan import Plan, WholeModels

_ONLY_LAYERS = "Only the recurrent layers were compared."
_OF_LAYERS = (*OF_WEIGHTS, "state")  # pins


def plan_programs(specs: Sequence[object], settings: Settings, opened: ExitStack) -> Plan:
    """For sides of which at least one is, or may be, a trained model."""
    pair = open_pair(specs, settings, opened)
    if all(one.kind == "program" for one in pair) and not _is_for_layers(settings):
        return _between_programs(pair, settings, opened)
    if settings.data is not None or settings.state or _replays(settings, whole=True):
        why = next((one.why_not_whole for one in pair if one.why_not_whole), "")
        raise UsageError(why or "--data and --state are for whole models. Drop --scope layers, or use --inputs.")
    plan = _of_layers(pair, settings, opened)
    if any(one.kind == "layer" for one in pair) and not _is_for_layers(settings):
        plan = _with_gradients(plan, pair, settings, opened)
    why = next((one.why_not_whole for one in pair if one.why_not_whole), "")
    if plan.partial and why:
        plan = replace(plan, partial=f"{_ONLY_LAYERS} {why}")
    elif plan.scope == "layers" and all(one.kind == "program" for one in pair):
        plan = replace(plan, partial=plan.partial or f"{_ONLY_LAYERS} Without --scope layers, they are run whole.")
    if settings.scope == "whole" and plan.scope == "layers":
        plan = replace(plan, doubt=plan.doubt or "The whole models were asked for, and only their layers ran.")
    return plan


def _replays(settings: Settings, whole: bool) -> bool:
    return bool(settings.case) and (find_case(str(settings.case)).cell == MODEL) == whole


def _is_for_layers(settings: Settings) -> bool:
    return settings.scope == "layers" or _replays(settings, whole=False)


def _for_whole(settings: Settings) -> Settings:
    pins = {name: size for name, size in settings.pins.items() if name not in _OF_LAYERS}
    return replace(settings, pins=pins, data=settings.inputs if settings.data is None else settings.data, inputs=None)


def _for_layers(settings: Settings) -> Settings:
    pins = {name: size for name, size in settings.pins.items() if name in _OF_LAYERS}
    return replace(
        settings,
        scope="layers",
        pins=pins,
        layout=None,
        data=None,
        inputs=None,
        bind=(),
        state=(),
        hop=None,
        frame=None,
    )


def _between_programs(pair: Sequence[Opened], settings: Settings, opened: ExitStack) -> Plan:
    whole = _for_whole(settings)
    plan = _whole(pair, whole)
    is_plain = whole.data is None and not settings.case and settings.scope != "whole"
    if is_plain and not (isinstance(plan, Plan) and _agrees(plan)) and not any(one.has_layers for one in pair):
        # Two instances of cells may be called in different ways, and a survey finds each one's.
        with contextlib.suppress(UsageError, Unavailable):
            return plan_implementations([one.spec for one in pair], settings, opened)
    if not isinstance(plan, Obstacle):
        return replace(plan, whole=WholeModels(pair, replace(settings, on_first_look=None), opened))
    if whole.data is not None or settings.case:
        raise UsageError(plan.reason)
    return _instead_of_whole(pair, plan.reason, _for_layers(settings), opened)


def asks_for_layers(plan: Plan) -> bool:
    """Whether two whole models have their layers compared too, even if they agree."""
    assert plan.whole
    settings = plan.whole.settings
    has_other_dtype = settings.dtype not in (None, plan.trials[0].space.dtype)
    # The weights and attributes of a graph with one layer are all of it.
    is_one_layer = all(side.description.one_layer for side in plan.sides)
    return _has_layer_options(settings) or has_other_dtype or is_one_layer


def _has_layer_options(settings: Settings) -> bool:
    return bool(_for_layers(settings).pins or settings.assume or settings.cell)


def plan_inside(models: WholeModels) -> Plan | None:
    """The plan for their recurrent layers. Nothing if those cannot be read, unless an option has asked for them."""
    try:
        layers = [model.layers() for model in models.pair]
        return plan_models(layers, _for_layers(models.settings), models.opened) if all(map(is_model, layers)) else None
    except UsageError:
        if _has_layer_options(models.settings):
            raise
        return None


def _whole(pair: Sequence[Opened], settings: Settings) -> Plan | Obstacle:
    if why := next((one.why_not_whole for one in pair if one.side is None), ""):
        return Obstacle(why)
    return plan_whole(told_apart([one.side for one in pair if one.side]), settings)


def plan_with_other_b(models: WholeModels, spec: str) -> Plan | None:
    settings = _for_whole(models.settings)
    plan = _whole([models.pair[0], open_one(spec, settings.for_side(1), models.opened)], settings)
    return plan if isinstance(plan, Plan) else None


def _agrees(plan: Plan) -> bool:
    first = plan.trials[0]
    return isinstance(first, ModelTrial) and not first.doubt and agree(first)


def _instead_of_whole(pair: Sequence[Opened], why: str, settings: Settings, opened: ExitStack) -> Plan:
    """What their layers show is worth knowing, and is no verdict on the models."""
    try:
        plan = _of_layers(pair, settings, opened)
    except UsageError as error:
        has_none = isinstance(error, NoLayers) or not any(one.has_layers for one in pair)
        raise UsageError(why if has_none else f"{why} As for their layers: {error}") from None
    doubt = "The models could not be run whole. If their recurrent layers are all that matters, add --scope layers."
    return replace(plan, partial=f"{_ONLY_LAYERS} {why}", doubt=doubt, fell_back=True)


def _of_layers(pair: Sequence[Opened], settings: Settings, opened: ExitStack) -> Plan:
    specs = [one.layers() for one in pair]
    if any(map(is_model, specs)) or beside_state_dict(specs):
        return plan_models(specs, settings, opened)
    try:
        return plan_implementations([one.spec for one in pair], settings, opened)
    except (UsageError, Unavailable) as error:
        hint = next((one.if_no_cell for one in pair if one.if_no_cell), "")
        raise type(error)(f"{error} {hint}".strip()) from None


def _with_gradients(plan: Plan, pair: Sequence[Opened], settings: Settings, opened: ExitStack) -> Plan:
    """A live layer and its port are compared forwards. If they can be called alike, their gradients are too."""
    programs = [open_one(one.spec, settings, opened) for one in pair if one.is_live]
    if len(programs) < 2 or all(one.kind == "layer" for one in pair) or settings.case or settings.inputs:
        return plan
    settings = replace(_for_whole(settings), bind=())
    if settings.pins.keys() & {"steps", "batch"}:
        settings = _with_pinned_example(next(one.spec for one in pair if one.kind == "layer"), settings)
    try:
        whole = _whole(programs, settings)
    except (UsageError, Unavailable):
        return plan
    trial = whole.trials[0] if isinstance(whole, Plan) else None
    if isinstance(trial, ModelTrial) and trial.judged.gradients and agree(trial):
        return replace(plan, trials=[*plan.trials, replace(trial, name="as they are called", doubt="")])
    return plan


def _with_pinned_example(live_layer: object, settings: Settings) -> Settings:
    """Without one, finding out how to call the sides would try other sizes."""
    layer = read_any(live_layer, Assumptions()).layers[0]
    steps, batch = settings.pins.get("steps", 5), settings.pins.get("batch", 3)
    is_batch_major = bool(layer.live and layer.live.batch_major)
    sizes = (batch, steps) if is_batch_major else (steps, batch)
    x = np.random.RandomState(0).standard_normal((*sizes, layer.input_size))
    return replace(settings, data={"x": x}, layout="batch-major" if is_batch_major else "time-major")
