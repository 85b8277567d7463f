"""A model against code: a function or an implementation that is given its weights, or a callable with its own."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from .....cases.case import Case
from .....cases.errors import UsageError
from .....cases.problem import Problem
from .....cases.space import Support
from .....implementations.layers.layer import Layer, Model, Stack, feeds, spelled, stack_name, stacks
from .....implementations.loading import live
from .....implementations.user_code.adapter import Function
from .....implementations.user_code.code import Code
from .....implementations.user_code.signature import read_signature
from ....opening.detection import is_model
from ....opening.hosting import Host, support_of, turned
from ....opening.opening import open_side
from ....opening.padding import repadded
from ....opening.recognition import observed, offered, signature_of
from ....opening.side import Side
from ....opening.workers.runner import InProcess, attempt
from ....running.calls import judge
from ....running.cells.trial import CellTrial
from ....settings import Settings
from .trials import choose_dtype, is_wanted, layer_trial

_PROBE = Case(steps=3, batch=3, seed=4099)


@contextlib.contextmanager
def open_code(spec: object, model: Model, settings: Settings) -> Iterator[Side]:
    """A function is taken for the model's cell. A torch module or a Keras model is called in inference mode."""
    cells = {layer.cell for layer in model.layers if settings.cell in (None, layer.cell)}
    projection = max(layer.proj for layer in model.layers)
    pins = {**({"proj": projection} if projection else {}), **settings.pins}
    own = replace(settings, cell=cells.pop() if len(cells) == 1 else None, pins=pins)
    if not is_model(spec) or not _takes_sequences(spec):
        with open_side(spec, own, beside_model=True) as side:
            if isinstance(spec, str) or side.surveyed or not side.own_weights:
                yield side
                return
    assert callable(spec)
    name, objects = getattr(spec, "__name__", type(spec).__name__), live.objects_like(spec)
    batch_major = settings.layout == "batch-major" or bool(objects and objects.BATCH_MAJOR)
    with objects.in_inference_mode(spec) if objects else contextlib.nullcontext(spec) as function:
        adapter, layer = Function(function, name, batch_major), model.layers[0]
        may_follow = bool(layer.live and layer.live.batch_major and not (settings.layout or batch_major))
        adapter.batch_major |= may_follow and hasattr(function, "forward")
        note = _choose_layout(adapter, _first_probe(layer, settings), name) if may_follow else ""
        yield Side(name, InProcess(adapter), {}, user_code=True, warning=note, own_weights=True)


def _takes_sequences(module: object) -> bool:
    """A module around a framework's layers needs no survey, unless it has parameters of unknown meaning."""
    return bool(read_signature(Code(module, "")).takes)


def _first_probe(layer: Layer, settings: Settings) -> Problem:
    x = np.zeros((settings.pins.get("steps", 2), settings.pins.get("batch", 2), layer.input_size))
    return Problem(layer.cell, layer.dtype, x, layer.weights, layer.directions)


def _choose_layout(adapter: Function, probe: Problem, name: str) -> str:
    """Beside a batch-major layer, code may follow it or be time-major. It is called so that it recurs in time."""

    def recurs() -> bool:
        changed = probe.x.copy()
        changed[0] = 1
        before, after = (attempt(adapter, replace(probe, x=x)).outputs.get("y") for x in (probe.x, changed))
        return before is not None and after is not None and not np.allclose(before[1:], after[1:], 0, 1e-4)

    if not recurs():
        adapter.batch_major = not adapter.batch_major
        if not recurs():
            adapter.batch_major = not adapter.batch_major
    if adapter.batch_major:
        return ""
    return f"{name} was given [steps, batch, features], though the layer takes the batch first (see --layout)."


def against_code(
    host: Host, code: Side, model_first: bool, settings: Settings
) -> tuple[dict[Stack, CellTrial], list[str]]:
    """A trial for each stack, and for each layer that has none, why."""
    planned, left_out = {}, []
    for stack in _stacks_for(host.model, code, settings):
        cell = stack[0].cell
        if code.own_weights and not code.surveyed:
            code = replace(code, support={cell: offered(signature_of(code.runner), cell, settings)})
        support = code.support.get(cell)
        if support is None:
            left_out.append(f"{stack_name(stack)} was not compared: {code.label} has no {cell}.")
        elif not code.own_weights and (lacking := _lacks(support, stack)):
            left_out.append(f"{stack_name(stack)} was not compared: {code.label} does not support {lacking}.")
        else:
            planned[stack] = _trial(host, stack, code, _shared(stack, support), model_first, settings)
    return planned, left_out


def _shared(stack: Stack, support: Support) -> Support:
    """The layers follow the code's padding, and keep the biases that they have."""
    own = support_of(stack)
    return replace(own & support, padded=support.padded, candidate_biases=own.candidate_biases)


def _lacks(support: Support, stack: Stack) -> str:
    first = stack[0]
    like = Case(first.cell, hidden=2, layers=len(stack), directions=first.directions, bias=first.bias, state=False)
    return support.lacks(replace(like, dtype=support.dtypes[0], proj=first.proj and 1 + (first.proj == first.hidden)))


def _stacks_for(model: Model, code: Side, settings: Settings) -> list[Stack]:
    if code.own_weights:
        return [_whole(model, code, settings)]
    found: list[Stack] = []
    for stack in stacks(model.layers):
        support, own_code = code.support.get(stack[0].cell, Support()), stack[0].live and not stack[0].live.plain
        # A function that takes a whole stack may be written for this very one.
        whole = own_code or (code.user_code and support.stacked)
        for part in [stack] if whole else [(layer,) for layer in stack]:
            apart = part[0].directions == 2 and not support.bidirectional and not own_code
            found += [(half,) for layer in part for half in _halves(layer)] if apart else [part]
    return [stack for stack in found if is_wanted(stack, settings)]


def _halves(layer: Layer) -> Iterator[Layer]:
    """For code that has one direction: each set of weights, run forwards."""
    native = {key: value for key, value in layer.native.items() if key != "direction"}
    for k, name in enumerate(("forward", "reverse")):
        lists = {key: v[k * len(v) // 2 :][: len(v) // 2] for key, v in native.items() if isinstance(v, list)}
        yield replace(
            layer,
            name=f"{layer.name} ({name} weights)",
            weights=layer.weights[k : k + 1],
            declared=replace(layer.declared, merge=""),
            extras={key: value for key, value in layer.extras.items() if key != "merge_mode"},
            native=native | lists,
            stack="",
            live=None,
        )


def _whole(model: Model, code: Side, settings: Settings) -> Stack:
    """The layers that a callable with its own weights stands for."""
    chains: list[Stack] = []
    for layer in model.layers:
        if chains and feeds(chains[-1][-1], layer):
            chains[-1] += (layer,)
        else:
            chains.append((layer,))
    if len(wanted := [chain for chain in chains if is_wanted(chain, settings)]) != 1:
        options = " or ".join(",".join(layer.name for layer in chain) for chain in chains)
        raise UsageError(
            f"{code.label} holds its own weights, so it must stand for one stack of {model.label}: {options}. "
            "Choose it as FILE:LAYER,LAYER, or pass that layer alone."
        )
    return wanted[0]


def _trial(host: Host, stack: Stack, code: Side, support: Support, model_first: bool, settings: Settings) -> CellTrial:
    first = stack[0]
    support = support if code.user_code else replace(support, padded=("right",))
    dtype = choose_dtype(stack, support, settings, as_stored=code.own_weights)
    model = host.side(stack, dtype)
    notes = []
    if first.backwards:
        model = turned(model)
        if code.own_weights:
            code = turned(code, in_time_order=first.runtime == "onnx")
        else:
            notes.append(f"The layer runs in reverse; {code.label} was given the steps in that order.")
    model = repadded(model, support.padded)
    if code.own_weights and len(stack) > 1 and not first.stack:
        notes.append(f"{code.label} was taken for {' feeding '.join(layer.name for layer in stack)}.")

    def trial_with(code: Side, support: Support) -> CellTrial:
        return layer_trial(stack, dtype, support, (model, code) if model_first else (code, model), settings)

    if code.user_code:
        code, support = _probed(code, support, first, trial_with)
    unmodelled = spelled({key: value for layer in stack for key, value in layer.unmodelled.items()})
    doubt = unmodelled and f"{host.model.label} uses {unmodelled}, for which the reference has no switch"
    return replace(trial_with(code, support), doubt=doubt, notes=tuple(notes))


def _probed(
    code: Side, support: Support, layer: Layer, trial_with: Callable[[Side, Support], CellTrial]
) -> tuple[Side, Support]:
    """What the function returns at the layer's sizes, and whether it follows the layer's own conventions."""
    trial = trial_with(code, support)
    case = trial.space.fit(_PROBE)
    support = replace(observed(support, code.run(trial.problem(case))), gradients=False)
    following = replace(code, declares={layer.cell: layer.conventions})
    if layer.conventions.changes() and judge(trial_with(following, support), case).status == "agreed":
        return following, support
    return code, support
