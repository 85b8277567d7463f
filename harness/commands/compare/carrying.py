"""`--weights a`: B runs with A's weights, so that two definitions of a model can be compared before any conversion."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec import structs

from ....cases.errors import Unavailable, UsageError
from ....cases.problem import Outputs
from ....implementations.programs.calling import Request
from ....implementations.programs.driver import save_weights
from ....implementations.weights.likeness import are_unrelated
from ....implementations.weights.listing import mapping_lines, side_by_side
from ....implementations.weights.mapping import WeightMapping
from ....implementations.weights.pairing import pair_layers
from ....implementations.weights.record import WeightedLayer
from ....implementations.weights.written_cells import with_written_cells
from ....reports.result import CarriedWeights, Cause, Comparison, Section
from ...binding.abilities import usual_problem
from ...binding.probe import Obstacle
from ...examining.so_far import SoFar
from ...explaining.causes import plain_cause
from ...opening.kinds import open_pair
from ...opening.side import Side, told_apart
from ...opening.workers.runner import Through
from ...running.models.properties import holds
from ...running.models.trial import ModelTrial
from ...settings import Settings
from .models import plan_whole
from .plan import Plan
from .routes import plan_programs

Run = Callable[[Plan, Settings], Comparison]
_CAUSE = "different-weights"
_UNASKED_CASES = 30
_OFFERING = "a torch, Keras, Flax, Equinox or Haiku model, or an ONNX file"
_UNRELATED = "holds other weights altogether"
_NO_ORDER = (
    "Some of those have the sizes of a cell's gates, but in no order do the models agree. Compare that cell alone."
)
_FIXES = {
    "equivalent": "copy the original's weights as listed below: with those, the two agree. If only the "
    "architectures matter, add --weights a",
    "different": "the weights are not all: with the original's, the two still differ. Add --weights a to see why",
    "unpaired": "check its layers against the original's first: they cannot be paired, as listed below",
}


class Unpaired(UsageError):
    def __init__(self, mapping: WeightMapping, has_written_cell: bool) -> None:
        self.lines = side_by_side(mapping)
        if has_written_cell:
            self.lines.append(_NO_ORDER)
        listing = "\n".join(self.lines)
        super().__init__(
            f"--weights a cannot pair the layers of the two models:\n{listing}\n"
            "Give B a layer for each of A's; or load its weights yourself, and leave --weights out."
        )


@dataclass(frozen=True)
class _Carried:
    """Two sides, of which B has A's weights."""

    sides: tuple[Side, Side]
    mapping: WeightMapping

    def record(self, asked: bool, result: Comparison) -> CarriedWeights:
        return CarriedWeights(
            asked=asked,
            verdict=result.verdict,
            causes=[] if asked else result.causes,
            mapping=mapping_lines(self.mapping),
            tensors={name: list(sources) for name, sources in self.mapping.sources().items()},
        )


def with_weights_of_a(
    specs: Sequence[object], settings: Settings, opened: ExitStack, run: Run, so_far: SoFar
) -> Comparison:
    # Both first run as they are, which shows how they are called and in which order they use their layers.
    as_they_are = replace(settings, scope="whole", case=None, pins={})
    pair = open_pair(specs, as_they_are, opened)
    if why := next((one.why_not_whole for one in pair if one.kind != "program" or one.why_not_whole), None):
        raise UsageError(f"--weights a is for two models that can run. {why}")
    plan = plan_whole(told_apart([one.side for one in pair if one.side]), as_they_are)
    if isinstance(plan, Obstacle):
        raise UsageError(plan.reason)
    trial = plan.trials[0]
    assert isinstance(trial, ModelTrial)
    carried = _carried(trial, [trial.weights_of(0), trial.weights_of(1)], opened)

    def with_mapping(result: Comparison) -> Comparison:
        return structs.replace(result, weights=carried.record(True, result))

    so_far.within = with_mapping
    return with_mapping(run(plan_programs(carried.sides, settings, opened), settings))


def with_architectures(result: Comparison, plan: Plan, settings: Settings, opened: ExitStack, run: Run) -> Comparison:
    """Two models with unrelated weights differ, and the report says whether anything else does. The verdict stays."""
    trial = plan.trials[0]
    if not isinstance(trial, ModelTrial) or settings.case or not any(map(_may_be_weights, result.sections)):
        return result
    weights = [trial.weights_of(0), trial.weights_of(1)]
    if not are_unrelated(*weights):
        return result
    brief = replace(settings, cases=min(settings.cases, _UNASKED_CASES), corpus=None, weights="a")
    try:
        carried = _carried(trial, weights, opened)
        again = run(plan_programs(carried.sides, brief, opened), brief)
    except Unpaired as unpaired:
        record = CarriedWeights(asked=False, verdict="unpaired", mapping=unpaired.lines)
    except (UsageError, Unavailable):
        return result
    else:
        record = carried.record(False, again)
    if record.verdict not in _FIXES:
        return result
    return _with_advice(structs.replace(result, weights=record), record.verdict)


def _may_be_weights(section: Section) -> bool:
    return section.unexplained is not None or any(cause.id == _CAUSE for cause in section.causes)


def _with_advice(result: Comparison, verdict: str) -> Comparison:
    """One cause stands for all that said, tensor by tensor, that the weights differ."""
    names = [section.name for section in result.sections if _may_be_weights(section)]
    cause = plain_cause(_CAUSE, result.sides[1].name, "", summary=_UNRELATED, fix=_FIXES[verdict], sections=names)

    def others(causes: list[Cause]) -> list[Cause]:
        return [one for one in causes if one.id != _CAUSE]

    sections = []
    for section in result.sections:
        if _may_be_weights(section):
            unexplained = None if verdict == "equivalent" else section.unexplained
            section = structs.replace(section, causes=[cause, *others(section.causes)], unexplained=unexplained)
        sections.append(section)
    return structs.replace(result, sections=sections, causes=[cause, *others(result.causes)])


def _carried(trial: ModelTrial, weights: Sequence[Outputs], opened: ExitStack) -> _Carried:
    mapping = pair_layers(_layers_of(trial, 0), _layers_of(trial, 1))
    if mapping.complete:
        return _loaded(trial, mapping, weights, opened)
    guesses = list(with_written_cells(mapping))
    for guess in guesses:
        carried = _loaded(trial, guess, weights, opened)
        if holds(replace(trial.forward().judging(wide=False), sides=carried.sides)):
            return carried
    raise Unpaired(mapping, has_written_cell=bool(guesses))


def _loaded(trial: ModelTrial, mapping: WeightMapping, weights: Sequence[Outputs], opened: ExitStack) -> _Carried:
    a, b = trial.sides
    if shared := mapping.shared_in_b():
        raise UsageError(
            f"--weights a cannot fill {shared[0]} of {b.label}: several layers share it, as an export's do where "
            "their values are equal. Exchange A and B, or name the model that it was exported from."
        )
    path = Path(opened.enter_context(tempfile.TemporaryDirectory()), "weights.npz")
    values = mapping.weights(weights[0])
    if missing := [name for name in mapping.sources() if name not in values or name not in weights[1]]:
        raise UsageError(f"--weights a cannot fill {missing[0]} of {b.label}: it or its counterpart holds no floats.")
    save_weights(path, {name: np.asarray(array, weights[1][name].dtype) for name, array in values.items()})
    runner = Through(b.runner, lambda request: replace(request, weights=str(path)))
    return _Carried((a, replace(b, runner=runner)), mapping)


def _layers_of(trial: ModelTrial, index: int) -> tuple[WeightedLayer, ...]:
    side = trial.sides[index]
    reply = side.run(Request("weighted-layers", trial.callings[index], usual_problem(trial)))
    if reply.failure:
        raise UsageError(f"--weights a cannot follow the layers of {side.label}: it {reply.failure.text}")
    if not isinstance(reply.found, tuple) or not any(layer.used for layer in reply.found):
        raise UsageError(f"--weights a finds no layers with weights in {side.label}. Name {_OFFERING}.")
    return reply.found
