"""The settings of a comparison, checked once for the command line, the API and the config file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any

from ..cases.case import CELLS
from ..cases.dtypes import DTYPES
from ..cases.errors import UsageError, one_of
from ..cases.space import Pins, parse_pins
from ..implementations.conventions.catalogue import CAUSES
from ..implementations.data.reading import arguments_of, is_batches, open_data, taken_apart

DEFAULT_CASES = 100
CHECK_CASES = 30  # for each property
MAX_CASES = 1_000_000
MAX_FRAME = 1_000_000


def case_options(cases: int | None, usual: int = DEFAULT_CASES) -> dict[str, Any]:
    """For `Settings`. A number that the user has given holds, whatever it costs."""
    return {"cases": usual if cases is None else cases, "spends_by_cost": cases is None}


@dataclass(frozen=True)
class Settings:
    cell: str | None = None
    dtype: str | None = None  # float32, unless a model file holds another
    cases: int = DEFAULT_CASES
    seed: int = 0
    layout: str | None = None  # for a function, time-major if it is not given
    pins: Pins = field(default_factory=dict)
    allow: tuple[str, ...] = ()
    strict: bool = False
    timeout: float | None = None
    corpus: Path | None = None
    case: str | None = None  # the id of the only case to run
    inputs: Path | None = None  # model files: the user's own inputs
    assume: tuple[str, ...] = ()  # model files: conventions that the file does not record
    scope: str | None = None  # whole or layers; if it is not given, whole wherever that can be done
    data: object = None  # whatever `open_data` takes
    bind: tuple[str, ...] = ()  # whole models: A_NAME=B_NAME; a user's cell: NAME=ROLE or NAME=VALUE
    state: tuple[str, ...] = ()  # whole models: OUTPUT=INPUT
    hop: int | None = None  # a model of one frame: the new samples in each
    frame: int | None = None  # and all its samples, where the model does not say
    step: str = ""  # check: the method that takes one step
    trust: bool = False  # files that can run code may be loaded
    weights: str | None = None  # whole models: "a", to run B with A's weights
    form: str | None = None  # a user's code: the framework whose order of gates it means to have
    padding: str | None = None  # the side of each sequence that its padding is on, where only its length is given
    python: tuple[str, ...] = ()  # a=INTERPRETER or b=INTERPRETER
    spends_by_cost: bool = False  # the user did not choose `cases`, so a heavy model may get fewer
    only_data: bool = False  # no generated case runs, except in the controls
    budget: float | None = None  # seconds, after which the run ends with what it knows
    on_first_look: Callable[[float], None] | None = None  # is told the gap on the user's example, if that is small
    workers: int = 1  # for each adapter that is slow
    hides_gpu: bool = False  # from all code that is not named with `cuda:`
    interpreter: str = ""  # of the one side that these settings are for

    def __post_init__(self) -> None:
        pins = dict(parse_pins(self.pins or {}))
        for name, known in (("cell", CELLS), ("dtype", DTYPES)):
            given, pinned = getattr(self, name), pins.pop(name, None)
            if given and pinned and given != pinned:
                raise UsageError(f"--{name} {given} and --pin {name}={pinned} disagree. Keep one.")
            if (value := pinned or given) is not None:
                object.__setattr__(self, name, one_of(name, value, known))
        object.__setattr__(self, "pins", pins)
        for name in ("allow", "assume", "bind", "state", "python"):
            listed = getattr(self, name) or ()
            if isinstance(listed, Mapping) and name in ("bind", "state", "python"):
                listed = [f"{key}={value}" for key, value in listed.items()]
            object.__setattr__(self, name, (listed,) if isinstance(listed, str) else tuple(listed))
        if len(arguments := arguments_of(self.data)) == 1:
            object.__setattr__(self, "data", arguments[0])
        elif is_batches(self.data):  # it may give them only once
            object.__setattr__(self, "data", open_data(self.data))
        for cause in self.allow:
            one_of("cause", cause, CAUSES)
        one_of("layout", self.layout or "time-major", ("time-major", "batch-major"))
        one_of("form", self.form or "torch", ("torch", "keras", "onnx"))
        one_of("side for --padding", self.padding or "right", ("right", "left"))
        one_of("scope", self.scope or "whole", ("whole", "layers"))
        if self.weights not in (None, "a", "A"):
            raise UsageError(
                f"--weights {self.weights!r} is not known. Name the side that has them first, and write --weights a."
            )
        for name, form in (("bind", "A_NAME=B_NAME"), ("state", "OUTPUT=INPUT"), ("python", "b=INTERPRETER")):
            if wrong := [text for text in getattr(self, name) if "=" not in text]:
                raise UsageError(f"--{name} {wrong[0]!r} names only one thing. Write {form}.")
        for side, _ in self.pairs("python"):
            one_of("side in --python", side.lower(), ("a", "b"))
        for name, low, high in (("cases", 1, MAX_CASES), ("seed", 0, 2**32 - 1)):
            if not isinstance(value := getattr(self, name), int) or not low <= value <= high:
                raise UsageError(f"{name}={value!r} is out of range: use a whole number from {low} to {high:,}.")
        for name in ("hop", "frame"):
            if (value := getattr(self, name)) is not None and not (isinstance(value, int) and 1 <= value <= MAX_FRAME):
                raise UsageError(f"{name}={value!r} is out of range: use a number of samples from 1 to {MAX_FRAME:,}.")
        if self.data is None and (self.hop or self.frame):
            raise UsageError("--hop and --frame cut a recording into frames. Give one with --data FILE.")
        for name in ("timeout", "budget"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) <= 86_400):
                raise UsageError(f"{name}={value!r} is out of range: use a number of seconds up to 86,400.")

    @property
    def data_files(self) -> list[Path]:
        return [taken_apart(argument)[1] for argument in arguments_of(self.data)]

    def for_side(self, index: int) -> "Settings":
        chosen = {side.lower(): interpreter for side, interpreter in self.pairs("python")}
        return replace(self, interpreter=chosen.get("ab"[index], ""))

    def pairs(self, name: str) -> list[tuple[str, str]]:
        """`bind`, `state` or `python`, taken apart."""
        return [
            (left.strip(), right.strip()) for left, _, right in (text.partition("=") for text in getattr(self, name))
        ]
