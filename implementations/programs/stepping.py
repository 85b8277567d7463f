"""Python code that can run a piece at a time: by an optional state or cache, or by a method such as `step`.

The state is whatever the code makes it, so it never leaves the code's process. Each run has its own.
"""

import inspect
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...cases.models.problem import ModelProblem
from ...cases.problem import Outputs
from ..names import named_as_position, named_as_state
from .calling import Calling, StepForm
from .program import Program, Tap
from .python import PythonProgram, named_parameters
from .trees import Inputs, as_outputs, flattened, mapped

# Only a method that is named so is called: any other might well save, train or reset the model.
_STEP = re.compile(r"(forward_|decode_|recurrent_|inference_|single_)?step|step_forward|forward_(one|single)(_step)?")
_START = re.compile(r"(get_|make_|new_|allocate_)?(init(ial)?_|zero_|empty_|inference_)+(state|cache|carry|hidden)s?")
_FLAG = re.compile(r".*(return|output|use).*(state|cache|hidden|carry).*")


NO_METHOD = "none"  # as the name of the method: the model has none for steps


@dataclass(frozen=True)
class Stepping:
    """What trying has shown of a program's ways to run a piece at a time."""

    forms: list[StepForm] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)  # why a method for steps could not be called, by its name
    methods: list[str] = field(default_factory=list)  # all that its author wrote


class Stepper(Program):
    """Each call goes on from the one before."""

    def __init__(self, program: Program, problem: ModelProblem, calling: Calling) -> None:
        assert isinstance(program, PythonProgram) and calling.form
        self._program, self._calling, self._form = program, calling, calling.form
        self._batch = len(problem.lengths)
        axes = {one.name: one.axes for one in problem.inputs}
        self._time_axes = {feed.name: feed.own(axes[feed.source]).time for feed in calling.feeds}
        self._state: Any = None
        self._started = False
        self._position = 0

    def run(self, inputs: Inputs) -> Outputs:
        return self._step(inputs, None)

    def tap(self, inputs: Inputs) -> tuple[Outputs, list[Tap]]:
        taps: list[Tap] = []
        return self._step(inputs, taps), taps

    def _step(self, inputs: Inputs, taps: list[Tap] | None) -> Outputs:
        form = self._form if self._started else self._form.prefix or self._form
        if not self._started or self._calling.forgets:
            self._state, self._position = self._first_state(form), 0
        elif form.blanked is not None:
            _blank(self._state, form.blanked)
        self._started = True
        self.result = self._program.returned(
            self._arguments(inputs, form), form.method, taps, **{form.state: self._state}
        )
        time_axis = self._time_axes[self._calling.feeds[0].name]
        self._position += 1 if time_axis is None else next(flattened(inputs))[1].shape[time_axis]
        self._state = _picked(self.result, form, self._state)
        return self._outputs(form)

    def _first_state(self, form: StepForm) -> Any:
        if form.windows:
            # As the ports of Mamba have it, which leave the first cache to their callers.
            return [(None, window) for window in self._program.empty_windows(self._batch)]
        if not form.start:
            return None
        required = _required(getattr(self._program.function, form.start))
        # After the batch size, such a method may ask for the longest sequence.
        return self._program.returned(dict(zip(required, (self._batch, 4096))), form.start)

    def _arguments(self, inputs: Inputs, form: StepForm) -> Inputs:
        def without_time_axis(name: str, array: Any) -> Any:
            axis = self._time_axes.get(name)
            return array if axis is None else array.squeeze(axis)

        if form.without_time_axis:
            inputs = mapped(without_time_axis, inputs)
        if form.method:
            names = [one.name for one in named_parameters(getattr(self._program.function, form.method))]
            spare = (name for name in names if name not in (*inputs, form.state, form.position))
            inputs = {name if name in names else next(spare): value for name, value in inputs.items()}
        flags = {form.flag: True} if form.flag else {}
        position = {form.position: self._position} if form.position else {}
        return inputs | flags | position

    def _outputs(self, form: StepForm) -> Outputs:
        """The first is the model's main output, whatever it is called here."""
        outputs, main = as_outputs(self.result), self._calling.readings[0]
        if main.name not in outputs or form.method:
            outputs[main.name] = next(iter(outputs.values()))
        if form.without_time_axis and main.axes.time is not None:
            outputs[main.name] = np.expand_dims(outputs[main.name], main.axes.time)
        return outputs


def _blank(state: Any, place: int) -> None:
    """In place, since the state may be any object."""
    arrays = [leaf for _, leaf in flattened(state) if "float" in str(getattr(leaf, "dtype", ""))]
    arrays[place] *= 0


def _required(method: Any) -> list[str]:
    return [one.name for one in named_parameters(method) if one.default is one.empty]


def _part(result: Any, key: Any) -> Any:
    return result[key] if isinstance(result, Mapping | tuple | list) else getattr(result, key)


def _picked(result: Any, form: StepForm, given: Any) -> Any:
    if not form.pick:
        return given
    parts = [_part(result, key) for key in form.pick]
    state = parts[0] if len(parts) == 1 else tuple(parts)
    return state[::-1] if form.crossed else state


def step_forms(program: Program, problem: ModelProblem, calling: Calling, named: str = "") -> Stepping:
    """Each way in which the code runs on two pieces of the problem in turn. A piece is `calling.frame` long.

    If the user has `named` a method, no other is tried.
    """
    if not isinstance(program, PythonProgram):
        return Stepping()
    errors: dict[str, list[str]] = {}
    pieces = [problem.part(np.arange(k * calling.frame, (k + 1) * calling.frame)) for k in (0, 1)]
    inputs = [calling.fed(piece.values) for piece in pieces]

    def attempt(form: StepForm, calls: int) -> Stepper | None:
        stepper = Stepper(program, problem, replace(calling, form=form))
        try:
            with program.fresh():
                main = calling.readings[0]
                like = program.run(inputs[0])[main.name].shape
                shapes = [stepper.run(one)[main.name].shape for one in inputs[:calls]]
        except Exception as error:  # whatever code raises when it is called in a way that it was not made for
            # The error of a later call says more, since the first one has run.
            noted = errors.setdefault(form.method, [])
            noted.insert(0 if calls > 1 else len(noted), f"it raised {type(error).__name__}: {str(error)[:200]}")
            return None
        if set(shapes) != {like}:
            errors.setdefault(form.method, []).append(f"it returned the shape {list(shapes[-1])}, not {list(like)}")
            return None
        return stepper

    def working(method: str) -> Iterator[StepForm]:
        for form in _candidates(program, method, inputs[0]):
            if first := attempt(form, 1):
                forms = (replace(form, pick=pick) for pick in _picks(first.result, form))
                yield from (one for one in forms if attempt(one, 2))

    written = _methods_of(program.function)
    methods = [name for name in written if (name == named if named else _STEP.fullmatch(name))]
    found = [form for method in ("", *methods) if (form := next(working(method), None))]
    if len(found) > 1 and not found[0].method and attempt(after_prefix := replace(found[1], prefix=found[0]), 2):
        found.append(after_prefix)
    failing = [method for method in methods if all(form.method != method for form in found)]
    failures = {
        method: errors.get(method, ["nothing shows where it takes and returns its state"])[0] for method in failing
    }
    return Stepping(found, failures, written)


def _methods_of(function: object) -> list[str]:
    """The methods of the user's own classes, without those that a framework's base class brings."""
    names = []
    for kind in type(function).__mro__:
        if kind.__module__.partition(".")[0] not in ("builtins", "functools", "torch", "keras", "flax", "equinox"):
            names += [name for name, value in vars(kind).items() if callable(value) and not name.startswith("__")]
    return sorted(set(names))


def _candidates(program: PythonProgram, method: str, inputs: Inputs) -> Iterator[StepForm]:
    function = program.function
    listed = named_parameters(getattr(function, method or "forward", function))
    positions = [one.name for one in listed[1:] if method and one.name not in inputs and named_as_position(one.name)]
    position = next(iter(positions), "")
    listed = [one for one in listed if one.name != position]
    spare = listed[len(inputs) :] if method else [one for one in listed if one.name not in inputs]
    takes_state = [one for one in spare if one.default is None or one.default is inspect.Parameter.empty]
    states = [one.name for one in takes_state if named_as_state(one.name)]
    if len(takes_state) == 1 and not re.search("len|mask|train|target|label|^y$", takes_state[0].name):
        states = [takes_state[0].name]
    flags = [
        one.name for one in spare if not one.default and _FLAG.fullmatch(one.name) and "hidden_states" not in one.name
    ]
    starts = [name for name in dir(type(function)) if _START.fullmatch(name)]
    squeezes = (True, False) if method else (False,)
    for state, flag, start, squeeze in itertools.product(states, (*flags, ""), ("", *starts), squeezes):
        if state != flag:
            yield StepForm(method, state, (), flag, start, squeeze, position=position)
    if method and program.empty_windows(1):
        for state, squeeze in itertools.product(states, squeezes):
            yield StepForm(method, state, (), without_time_axis=squeeze, windows=True, position=position)


def _picks(result: Any, form: StepForm) -> Iterator[tuple[str | int, ...]]:
    """Where in a result the next state may be."""
    if isinstance(result, tuple | list):
        later = [place for place in range(1, len(result)) if any(flattened(result[place]))]
        yield from ((place,) for place in reversed(later))
        if len(later) > 1:
            yield tuple(later)
    elif not hasattr(result, "shape"):
        keys = list(result if isinstance(result, Mapping) else getattr(result, "__dict__", ()))[1:]
        yield from ((key,) for key in sorted(keys, key=form.state.__ne__) if named_as_state(key))
    if form.start:
        yield ()
