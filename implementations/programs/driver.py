"""The adapter that answers requests with a program."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...cases.dtypes import rounded
from ...cases.models.problem import ModelProblem
from ...cases.problem import Gradient, Outputs
from ...cases.thresholds import RANGE_FACTOR
from ..adapter import Misbehaved
from ..layers.tensors import Found
from .calling import Calling, Planted, Request, Variant
from .chance import seeded
from .departing import Departing
from .experiments import carried_out
from .forcing import forcing
from .planting import changed, recurrent_weights
from .precision import FOUR_BIT_STEP, Shake
from .program import Program, Tap
from .stepping import step_forms
from .streaming import pieces, read, streamed
from .work import work_of

_KEY = "weight "  # before each name, which NumPy might otherwise take for an option
_TWIN_BYTES = 250_000_000  # past this, fewer twins are kept, and each meets several shakes of the inputs
_LENT_BYTES = 16_000_000  # other weights of this size are made anew for each call, if that takes no new program


class Driver:
    def __init__(self, program: Program) -> None:
        self.program, self.description = program, program.describe()
        self._most_twins = max(2, _TWIN_BYTES // max(self.description.weight_bytes, 1))
        self._versions: dict[tuple[Variant, Shake | None], Program] = {}
        self._departing: dict[tuple[Program, bool], Departing] = {}
        self._settled = False
        self._with_weights: dict[str, Driver] = {}  # the latest, by its file

    def about(self) -> dict[str, str]:
        return self.program.about()

    def run(self, request: Request) -> object:
        problem, calling = request.problem, request.calling
        if not self._settled and request.verb not in ("describe", "weights", "layers", "recurrent-weights"):
            with seeded(calling.seed):
                values = pieces(problem, calling)[0].values if problem else request.values
                self.program = self.program.settled(calling.fed(values))
            self._settled, self._versions = True, {}
        if request.weights:
            return self._holding(request.weights).run(replace(request, weights=""))
        variant = replace(calling.variant, departures=(), only_weights=False)
        # A stand-in holds on to the version that it was made for, so that version has to be the same each time.
        program = self._version(variant, request.shake, must_last=bool(calling.variant.departures))
        match request.verb:
            case "describe":
                with seeded(calling.seed):
                    return program.describe(), program.about()
            case "weights":
                return program.weights()
            case "layers":
                with program.fresh():
                    return program.find_layers() or Found()
            case "recurrent-weights":
                with program.fresh():
                    return recurrent_weights(program)
            case "call":
                with program.fresh(), seeded(calling.seed):
                    return program.run(calling.fed(request.values))
        assert problem is not None
        if request.verb == "step-forms":
            with seeded(calling.seed):
                return step_forms(program, problem, calling, request.step)
        if request.verb == "work":
            with seeded(calling.seed):
                return work_of(program, calling.fed(problem.values))
        if request.verb == "products":
            first, *others = pieces(problem, calling)
            with program.fresh(), seeded(calling.seed):
                return program.products(calling.fed(first.values)) * (1 + len(others))
        if request.verb == "weighted-layers":
            with program.fresh(), seeded(calling.seed):
                return program.weighted_layers(calling.fed(pieces(problem, calling)[0].values))
        if request.verb == "tap":
            with forcing(request.values):
                return _taps(program, problem, calling)
        if request.verb == "sites":
            return self._departing_from(program, calling).sites(problem, calling)
        if request.verb == "suspects":
            return self._departing_from(program, calling).run_each(problem, calling, request.suspects, request.in_rows)
        if request.shake and request.shake.inputs:
            problem = _shaken(problem, request.shake)
        if request.gradients:
            return _with_gradients(program, problem, request)
        if calling.variant.departures:
            return self._departing_from(program, calling).run(problem, calling, calling.variant.departures)
        return carried_out(program, problem, calling)

    def _departing_from(self, program: Program, calling: Calling) -> Departing:
        key = program, calling.variant.only_weights
        if key not in self._departing:
            self._departing[key] = Departing(*key)
        return self._departing[key]

    def _holding(self, path: str) -> "Driver":
        if path not in self._with_weights:
            with np.load(path) as archive:
                weights = {key.removeprefix(_KEY): archive[key] for key in archive}
            self._with_weights = {path: Driver(self.program.with_weights(weights))}
        return self._with_weights[path]

    def _version(self, variant: Variant, shake: Shake | None, must_last: bool = False) -> Program:
        if shake:
            shake = None if shake.weights == frozenset() else replace(shake, seed=shake.seed % self._most_twins)
        is_lent_much = self.program.borrows_weights and self.description.weight_bytes > _LENT_BYTES
        is_made_anew = is_lent_much and (shake or variant.planted) and not must_last
        if variant.softened or is_made_anew:  # a softened one runs only once
            return self._made(variant, shake)
        if (variant, shake) not in self._versions:
            if len(self._versions) > 2 * self._most_twins:
                self._versions.clear()
                self._departing.clear()
            self._versions[variant, shake] = self._made(variant, shake)
        return self._versions[variant, shake]

    def _made(self, variant: Variant, shake: Shake | None) -> Program:
        if variant.wide or variant.unsaturated:
            plain = self._version(replace(variant, wide=False, unsaturated=False), shake)
            program = plain.widened() if variant.wide else plain.unsaturated()
            if program is None:
                raise Misbehaved("has no such version")
            return program
        program = self.program.entry_point(variant.entry_point) if variant.entry_point else self.program
        planted = variant.planted or Planted(0.0, frozenset())
        if not (shake or variant.softened or variant.rounded or variant.lent or planted.weights):
            return program
        stream, weights = np.random.default_rng(shake.seed if shake else 0), {}
        own = program.weights()
        for name, weight in (own | dict(variant.lent.arrays if variant.lent else {})).items():
            if variant.softened and weight.ndim:
                weight = weight / RANGE_FACTOR
            if name in planted.weights:
                weight = changed(weight, planted.share, stream)
            if name in variant.rounded:
                weight = rounded(weight, variant.rounded_to).astype(weight.dtype)
            if shake and (shake.weights is None or name in shake.weights):
                times = FOUR_BIT_STEP if variant.four_bits and weight.ndim > 1 else 1
                weight = replace(shake, times=times * shake.times)(weight, stream)
            if weight is not own.get(name):
                weights[name] = weight
        return program.with_weights(weights) if weights else program


def save_weights(path: Path, weights: Outputs) -> None:
    """For `Request.weights`."""
    arrays: dict[str, Any] = {_KEY + name: array for name, array in weights.items()}
    np.savez(path, **arrays)


def _shaken(problem: ModelProblem, shake: Shake) -> ModelProblem:
    stream = np.random.default_rng((1, shake.seed))
    moved = {}
    for name in (one.name for one in problem.inputs if one.is_drawn):
        array = problem.values[name]
        # A whole number among the values is exact, and may mark padding.
        is_exact = (array == np.rint(array)) & (not shake.offset)
        moved[name] = np.where(is_exact, array, shake(array, stream))
    return replace(problem, values=problem.values | moved)


def _taps(program: Program, problem: ModelProblem, calling: Calling) -> list[Tap]:
    taps: list[Tap] = []
    with program.fresh():
        streamed(program, problem, calling, taps)
    return taps


def _with_gradients(program: Program, problem: ModelProblem, request: Request) -> Outputs:
    """Of a fixed random sum of the outputs, which is the same on both sides whatever their layouts."""
    calling, stream = request.calling, np.random.RandomState(0)
    inputs, cotangents = calling.fed(problem.values), {}
    with program.fresh(), seeded(calling.seed):
        outputs = program.run(inputs)
    for reading in calling.readings:
        output = outputs.get(reading.name)
        if output is not None and output.dtype.kind == "f" and output.size and reading.axes.fits(output):
            drawn = stream.uniform(-1, 1, reading.axes.to_front(output).shape)
            cotangents[reading.name] = reading.axes.from_front(drawn.astype(np.float32))
    drawn_inputs = {one.name: one for one in problem.inputs if one.is_drawn}
    feeds = [feed for feed in calling.feeds if feed.source in drawn_inputs]
    weights = list(dict.fromkeys(pick.name for pick in request.picks))
    with program.fresh(), seeded(calling.seed):
        found = program.gradients(inputs, [feed.name for feed in feeds], weights, cotangents) if cotangents else {}
    gradients = read(outputs, calling) if calling.experiment == "plain" else carried_out(program, problem, calling)
    for feed in (feed for feed in feeds if feed.name in found):
        one = drawn_inputs[feed.source]
        front = one.axes.to_front(feed.returned(found[feed.name], len(one.shape)))
        front = np.concatenate([front.real, front.imag], axis=-1) if front.dtype.kind == "c" else front
        gradients[Gradient.of(feed.source)] = front.reshape(*front.shape[:2], -1)
    for pick in (pick for pick in request.picks if pick.name in found):
        gradients[Gradient.of(pick.label)] = found[pick.name].ravel()[pick.places][None, None]
    return gradients
