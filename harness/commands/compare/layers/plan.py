"""The plan where at least one side is a trained model: a file, a live layer or an ONNX model."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from .....cases.errors import UsageError
from .....implementations.layers.assumptions import Assumptions
from .....implementations.layers.layer import Layer, Model, Stack
from .....implementations.layers.tensors import NoLayers
from .....implementations.loading import live
from .....implementations.loading.live import read_any
from .....implementations.loading.runtimes import runtime_of
from .....implementations.registry import EXTRAS
from ....explaining.other_tensors import OtherTensors, compare_other_tensors, wants_other_tensors
from ....opening.detection import is_model
from ....opening.hosting import Host
from ....opening.naming import is_function
from ....opening.opening import check_spec, open_side
from ....opening.side import Side, told_apart
from ....opening.surveying import check_bound
from ....running.cells.trial import CellTrial
from ....running.trial import Trial
from ....settings import Settings
from ..plan import Plan
from .inputs import distributed, for_stack, read_inputs
from .model_and_code import against_code, open_code
from .pairing import crossed, pair_up
from .state_dict import read_state_dict
from .trials import is_wanted, on_inputs
from .two_models import between_layers, units


def plan_models(specs: Sequence[object], settings: Settings, opened: ExitStack) -> Plan:
    trained = [_is_trained(spec, specs[1 - k]) for k, spec in enumerate(specs)]
    assumptions, code = Assumptions(settings.assume), None
    by_value = all(trained) and wants_other_tensors(specs, settings)
    if all(trained):
        models = told_apart([read_any(spec, assumptions, by_value) for spec in specs])
    else:
        k = trained.index(False)
        model, code = _beside_code(specs[1 - k], specs[k], assumptions, settings.for_side(k), opened)
        models = [model]
    assumptions.check_used()
    places = [k for k in (0, 1) if trained[k]]
    hosts = [opened.enter_context(Host(model, settings.for_side(k))) for k, model in zip(places, models)]
    sides = [Side(host.model.label, host.runner, {}, host.model.argument, own_weights=True) for host in hosts]
    pairs = pair_up(*models) if code is None else []
    if code is None:
        planned, notes, open_question = _between_models(hosts, pairs, settings)
    else:
        sides.insert(trained.index(False), code)
        planned, notes = against_code(hosts[0], code, trained[0], settings)
        if not planned:
            raise UsageError(f"{notes[0]} Choose another side." if notes else _none_wanted(models[0], settings))
        open_question = False
    trials: Sequence[Trial] = list(planned.values())
    if settings.inputs:
        trials = _with_inputs(planned, settings.inputs, models[0], sides, settings, notes)
    doubt = ""
    if (open_question or any(model.skipped for model in models)) and not settings.case:
        way = "Select them as FILE:LAYER,LAYER" if any(model.argument for model in models) else "Pass them one by one"
        doubt = f"The layers that were compared agree, but that does not settle it. {way} to compare only those."
    more = not all(model.only_layers for model in models)
    caveats = [*_caveats(models), *_unlike_in_lengths(models, pairs)]
    partial = "Only the recurrent layers were compared, not the other layers or how they are connected." if more else ""
    others = compare_other_tensors(models[0], models[1], settings.allow) if by_value else OtherTensors()
    if caveats and not more:
        partial = (
            "The layers were not called just as their models call them. To run those as they are, add --scope whole."
        )
    notes = [*_about(models, specs, trained), *caveats, *notes, *others.notes]
    return Plan(sides, trials, notes, "layers", partial, pairs=pairs, doubt=doubt, findings=others.sections)


def _caveats(models: Sequence[Model]) -> list[str]:
    """What is done to the layers of one side to make them comparable, and not to those of the other."""
    each = [{caveat: layer.name for layer in model.layers for caveat in layer.caveats} for model in models]
    own = [(model, text, name) for model, found in zip(models, each) for text, name in found.items()]
    return [
        f"{name} of {model.label} {text}."
        for model, text, name in own
        if len(models) == 1 or not all(text in found for found in each)
    ]


def _unlike_in_lengths(models: Sequence[Model], pairs: Sequence[tuple[Layer, Layer]]) -> Iterator[str]:
    for pair in pairs:
        if {layer.given_lengths for layer in pair} == {True, False}:
            k = int(bool(pair[0].given_lengths))
            yield f"{models[k].label} passes no lengths to {pair[k].name}, and {models[1 - k].label} does."


def _is_trained(spec: object, other: object) -> bool:
    """A user's class beside a bare layer is a port of that layer: its code must run, not only the layers inside it."""
    container = type(spec).__module__.partition(".")[0] in EXTRAS
    is_port = live.is_layer(other) and is_model(other) and callable(spec) and not container and not live.is_layer(spec)
    return isinstance(spec, Mapping) or (is_model(spec) and not is_port)


def _beside_code(
    saved: object, spec: object, assumptions: Assumptions, settings: Settings, opened: ExitStack
) -> tuple[Model, Side]:
    """The model and the code. What is saved may be that code's own state dict, which only the code can explain."""
    check_spec(spec)
    try:
        if isinstance(saved, Mapping):
            raise NoLayers(f"The state dict has other keys than {live.label_of(spec)} has parameters. Pass its module.")
        model = read_any(saved, assumptions)
    except NoLayers as refusal:
        if isinstance(spec, str) and not is_function(spec):
            raise
        code = opened.enter_context(open_side(spec, settings, beside_model=True))
        if own := read_state_dict(saved, code):
            return own, code
        raise refusal from None
    code = opened.enter_context(open_code(spec, model, settings))
    check_bound([code], settings)
    by_names = not any("gate-order" in layer.assumed for layer in model.layers)
    own = read_state_dict(saved, code)
    if own and by_names and model.layers[0].form in ("torch", "keras") and not settings.form:
        # Under a framework's own names, loading it means the framework's order of gates.
        return model, opened.enter_context(open_code(spec, model, replace(settings, form=model.layers[0].form)))
    return own or model, code


def _none_wanted(model: Model, settings: Settings) -> str:
    asked = f"the case {settings.case}" if settings.case else "--cell and the pins"
    return f"No layer that could be compared fits {asked}. {model.label} has {_listed(model.layers)}."


def _listed(layers: Sequence[Layer]) -> str:
    return ", ".join(f"{layer.name} ({layer})" for layer in layers)


def _between_models(
    hosts: Sequence[Host], pairs: list[tuple[Layer, Layer]], settings: Settings
) -> tuple[dict[Stack, CellTrial], list[str], bool]:
    """A trial for each stack of A, notes, and whether what is left over keeps the models from being equivalent."""
    a, b = (host.model for host in hosts)
    if not pairs:
        raise UsageError(
            f"No layer has a counterpart of the same cell and sizes: {a.label} has {_listed(a.layers)}; "
            f"{b.label} has {_listed(b.layers)}. Are they the same model?"
        )
    wanted = [unit for unit in units(pairs) if is_wanted(unit[0], settings)]
    if not wanted:
        raise UsageError(_none_wanted(a, settings))
    left = [[n for n in model.layers if n not in {pair[k] for pair in pairs}] for k, model in enumerate((a, b))]
    notes = [f"Unpaired in {model.label}: {_listed(layers)}." for model, layers in zip((a, b), left) if layers]
    # One model may be a part of the other, but not if each has layers that the other lacks, or a stack is cut short.
    doubtful = all(any(is_wanted([layer], settings) for layer in layers) for layers in left)
    for first, second in crossed(pairs, b.layers):
        notes.append(
            f"{first.name} comes before {second.name} in {a.label}; {b.label} has their weights the other way."
        )
        doubtful |= is_wanted([first], settings)
    for k, layers in enumerate(left):
        paired = set() if a.selected or b.selected else {pair[k].stack for pair in pairs}
        doubtful |= any(layer.stack and layer.stack in paired and is_wanted([layer], settings) for layer in layers)
    return {unit[0]: between_layers(hosts, unit, settings) for unit in wanted}, notes, doubtful


def _with_inputs(
    planned: dict[Stack, CellTrial], path: Path, model: Model, sides: list[Side], settings: Settings, notes: list[str]
) -> Sequence[Trial]:
    given, notes_on_inputs = read_inputs(path, settings.layout == "batch-major", settings.padding)
    compared = [layer for stack in planned for layer in stack]
    fed = distributed(given, model.layers if set(compared) <= set(model.layers) else compared, path)
    trials = []
    for stack, trial in planned.items():
        inputs = for_stack(fed, stack)
        trials.append(replace(trial, first=tuple(on_inputs(trial, inputs, sides, settings))) if inputs else trial)
    if settings.case:
        if not any(trial.first for trial in trials):
            raise UsageError(f"{settings.case} is no case of {path}. Copy the whole replay command.")
        return [one for trial in trials for one in trial.first]
    if without := [trial.name for trial in trials if not trial.first]:
        notes.append(f"x in {path} does not reach {', '.join(without)}, which ran on generated inputs.")
    notes.extend(notes_on_inputs)
    return trials


def _about(models: Sequence[Model], specs: Sequence[object], trained: Sequence[bool]) -> Iterator[str]:
    for spec, is_trained in zip(specs, trained):
        if not is_trained and is_model(spec):
            yield f"{type(spec).__name__} was called as a port of the layer. To compare a layer inside it, pass that."
    for model in models:
        yield from (f"Not read in {model.label}: {reason}." for reason in model.skipped)
        yield from model.notes()
        if names := [layer.name for layer in model.layers if runtime_of(layer) == "reference"]:
            yield f"No framework runs {', '.join(names)} of {model.label} as stored, so the reference did."
