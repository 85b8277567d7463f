"""Python code as a program: its parameters are its inputs, and whatever it returns is a tree of outputs."""

import contextlib
import copy
import inspect
import tracemalloc
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ...cases.dtypes import Array
from ...cases.problem import Outputs
from .program import Description, Program, Tap, TensorSpec
from .texts import dtype_of_annotation
from .trees import Inputs, as_outputs, mapped

_SCALARS = {bool: "bool", int: "int64", float: "float64"}


def named_parameters(function: Callable[..., object]) -> list[inspect.Parameter]:
    try:
        listed = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [one for one in listed if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]


def parameters(function: Callable[..., object]) -> tuple[TensorSpec, ...]:
    """Code that hides its names takes one input, or several. A parameter for a Python number has the shape ()."""
    specs = []
    for one in named_parameters(function):
        optional = one.default is not one.empty
        by_name = one.kind is one.KEYWORD_ONLY
        scalar = next((name for kind, name in _SCALARS.items() if kind in (type(one.default), one.annotation)), "")
        dtype = scalar or dtype_of_annotation(one.annotation)
        specs.append(TensorSpec(one.name, dtype, () if scalar else None, optional, by_name=by_name))
    hides_them = all(spec.by_name and spec.optional for spec in specs)
    return (TensorSpec("x", repeats=True), *specs) if hides_them else tuple(specs)


def resets_of(owner: object) -> list[Callable[[], object]]:
    """Its methods that start a new stream. They take no arguments."""
    methods = [getattr(owner, name, None) for name in ("reset_state", "reset_states")]
    return [m for m in methods if callable(m) and all(p.default is not p.empty for p in named_parameters(m))]


@contextlib.contextmanager
def attributes_kept(objects: Iterable[object]) -> Iterator[None]:
    """An object may keep its state in any attribute, so all of them are put back afterwards."""
    kept = []
    for attributes in (getattr(held, "__dict__", None) for held in objects):
        if isinstance(attributes, dict):
            copies = {name: copy.copy(value) for name, value in attributes.items() if type(value) in (list, dict)}
            kept.append((attributes, attributes | copies))
    try:
        yield
    finally:
        for attributes, before in kept:
            attributes.clear()
            attributes.update(before)


def unnamed(place: int) -> str:
    return f"args[{place}]"


def call(function: Callable[..., object], specs: tuple[TensorSpec, ...], arguments: Inputs) -> object:
    """By place as far as they come without a gap, and then by name."""
    keywords, leading = dict(arguments), []
    for spec in specs:
        if spec.shape == () and hasattr(keywords.get(spec.name), "item"):
            keywords[spec.name] = keywords[spec.name].item()
    for spec in specs:
        if spec.name not in keywords or spec.by_name:
            break
        leading.append(keywords.pop(spec.name))
    leading += [keywords.pop(unnamed(place)) for place in range(len(keywords)) if unnamed(place) in keywords]
    return function(*leading, **keywords)


class PythonProgram(Program):
    """Code that can also be called on its library's own objects, such as a cache that it has returned."""

    def __init__(self, function: Any) -> None:
        self.function, self.wide = function, False
        self.inputs = parameters(getattr(function, "forward", function))

    @contextlib.contextmanager
    def fresh(self) -> Iterator[None]:
        with attributes_kept(self.streaming_owner):
            self.reset()
            yield

    @property
    def owner(self) -> Any:
        """The object whose attributes the code may keep a state in."""
        owner = getattr(self.function, "__self__", self.function)
        return None if inspect.ismodule(owner) else owner

    @property
    def streaming_owner(self) -> list[object]:
        """The owner, if it can reset its state. Any other may keep what is costly to make, such as a session."""
        return [self.owner] if resets_of(self.owner) else []

    def reset(self) -> None:
        """Reset the state, where its author has given it a way."""
        for method in resets_of(self.owner):
            method()

    def converted(self, name: str, array: Array) -> Any:
        """An input, as the code's library holds it."""
        raise NotImplementedError

    @contextlib.contextmanager
    def calling(self, taps: list[Tap] | None = None) -> Iterator[None]:
        """Around every call. The inner tensors are added to `taps`."""
        yield

    def returned(self, inputs: Inputs, method: str = "", taps: list[Tap] | None = None, **as_they_are: Any) -> Any:
        """What the code itself, or another of its methods, returns."""
        function = getattr(self.function, method) if method else self.function
        arguments = mapped(self.converted, inputs) | as_they_are
        with self.calling(taps):
            return call(function, parameters(function) if method else self.inputs, arguments)

    def empty_windows(self, batch: int) -> list[Any]:
        """For each of its convolutions over time, zeros for the earlier steps that it reads."""
        return []

    def run(self, inputs: Inputs) -> Outputs:
        return as_outputs(self.returned(inputs))

    def tap(self, inputs: Inputs) -> tuple[Outputs, list[Tap]]:
        taps: list[Tap] = []
        return as_outputs(self.returned(inputs, taps=taps)), taps

    def widened(self) -> Program | None:
        wide = copy.copy(self)
        wide.wide = True
        return wide


class OnNumpy(PythonProgram):
    def __init__(self, function: Any, versions: dict[str, str]) -> None:
        super().__init__(function)
        self._versions = versions  # of another interpreter, if it runs in one

    def describe(self) -> Description:
        return Description(self.inputs, streams=bool(resets_of(self.owner)))

    def largest_array(self, inputs: Inputs) -> int:
        """From the most memory that the call holds, which NumPy reports to Python."""
        if tracemalloc.is_tracing():
            return 0
        tracemalloc.start()
        try:
            self.run(inputs)
            return tracemalloc.get_traced_memory()[1] // np.dtype("float32").itemsize
        finally:
            tracemalloc.stop()

    def converted(self, name: str, array: Array) -> Any:
        if self.wide and array.dtype.kind in "fc":
            return array.astype(np.promote_types(array.dtype, np.float64))
        return array.copy()

    def about(self) -> dict[str, str]:
        return {"device": "cpu", "numpy": np.__version__} | self._versions
