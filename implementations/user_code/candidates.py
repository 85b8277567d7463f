"""The ways to call some code that a survey tries, the likeliest first."""

import itertools
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ...cases.case import Case
from ...cases.problem import Problem
from ...cases.values import build
from ..registry import ARRAYS
from . import guesses
from .bench import Bench
from .code import Code
from .hints import hint
from .matrices import likely_sizes
from .signature import annotated_library
from .usage import SIZES, Survey, Usage


@dataclass
class Candidates:
    code: Code
    asked: Survey
    container: str = "dict"
    keys: list[str] = field(default_factory=list)  # those that the code has looked for in its dict of weights

    def learn_from(self, error: BaseException, usage: Usage) -> None:
        """A key that the code missed is given to it from now on."""
        missed = error.args[0] if isinstance(error, KeyError) and error.args else None
        if isinstance(error, AttributeError) and type(error.obj).__name__ in ("dict", "Weights"):
            missed, self.container = error.name, "attributes"
        if usage.takes("weights") and isinstance(missed, str) and missed not in self.keys:
            self.keys.append(missed)

    def __iter__(self) -> Iterator[tuple[Bench, bool]]:
        """Each with whether every name suggests its role. Where names leave a choice, the usual ways go first."""
        for names, known in self._readings():
            repeating = guesses.assignments(names, known, bool(self.code.kind))
            assignments = {tuple(kinds.values()): kinds for kinds in repeating}.values()
            by_names = len(known) == len(names)
            for usual in (None,) if by_names or self.code.kind else (True, False):
                for (base, problem), kinds in itertools.product(self._starts(), assignments):
                    for usage in guesses.usages(kinds, base):
                        if usual is None or usual == guesses.is_usual(usage, known):
                            yield from ((bench, by_names) for bench in self._with_weights(usage, kinds, problem))

    def _readings(self) -> Iterator[tuple[list[str], guesses.Kinds]]:
        """Arguments to give, and the kinds that are known. Names are doubted, and arguments left out, only at need."""
        arguments, told = [p for p in self.code.arguments if p.name not in self.asked.constants], self.asked.kinds
        hints = {p.name: hint(p.name) for p in arguments if hint(p.name)} | dict(told)
        fixed = [name for name, kind in hints.items() if name in told or kind in SIZES]
        required = [p.name for p in arguments if p.default is p.empty or p.name in fixed]
        if any(hints.get(name) == "setting" for name in required):
            return
        optional = [p.name for p in arguments if p.default is None and hints.get(p.name, "setting") != "setting"]
        optional = [name for name in optional if name not in required]
        subsets = [some for k in range(len(optional), -1, -1) for some in itertools.combinations(optional, k)]
        firm = {name: kind for name, kind in hints.items() if name in fixed or name in optional}
        for known, subset in itertools.product((hints, firm) if firm != hints else (hints,), subsets):
            names = [p.name for p in arguments if p.name in (*required, *subset)]
            yield names, {name: known[name] for name in names if name in known}

    def _starts(self) -> Iterator[tuple[Usage, Problem]]:
        layouts = guesses.AXES[self.asked.layout]
        for library, axes, built_with in itertools.product(self._libraries(), layouts, self._constructions()):
            for sizes in self._sizes():
                problem = self.problem(sizes, batched="B" in axes)
                yield Usage(library, {}, self.asked.constants, axes, built_with=built_with), problem

    def _libraries(self) -> list[str]:
        code = self.code
        if code.kind:
            return [code.kind.library()]
        if annotated := annotated_library(code.arguments, code.name):
            return [annotated]
        named = getattr(getattr(code.value, "__code__", None), "co_names", ())
        used = [
            getattr(getattr(code.value, "__globals__", {}).get(name), "__name__", "").partition(".")[0]
            for name in named
        ]
        imported = [library for library in ARRAYS if library in sys.modules]
        return sorted(imported, key=lambda library: (library not in used or library == "jax", library != "numpy"))

    def _constructions(self) -> list[dict[str, str]]:
        meanings = {"input": "input", "x": "input", "hidden": "hidden", "state": "hidden", "": ""}
        names = [p.name for p in self.code.constructor() if p.name not in self.asked.constants]
        known = {name: meanings.get(self.asked.kinds.get(name) or hint(name), "setting") for name in names}
        free = [name for name in names if not known[name]]
        missing = [role for role in ("input", "hidden") if role not in known.values()]
        if "setting" in known.values() or len(free) > len(missing):
            return []
        return [known | dict(zip(free, order)) for order in itertools.permutations(missing[len(missing) - len(free) :])]

    def _sizes(self) -> list[dict[str, int]]:
        """A function gets square ones, on which it runs whichever matrix is for x."""
        pins, code = self.asked.pins, self.code
        hidden = pins.get("hidden", 5)
        if not code.kind:
            side = pins.get("hidden", max(pins.get("input", 5), 3))
            return [{"input": pins.get("input", side), "hidden": side}]
        if code.is_class:
            return [{"input": pins.get("input", hidden + 1), "hidden": hidden}]
        if code.kind(code.value).unbuilt_copy() is None:
            return likely_sizes({name: array.shape for name, array in code.kind(code.value).parameters().items()})
        counts = dict.fromkeys(value for value in vars(code.value).values() if type(value) is int and 0 < value <= 2048)
        return [{"input": pins.get("input", count + 1), "hidden": count} for count in counts]

    def problem(self, sizes: dict[str, int], batched: bool = True, **fields: Any) -> Problem:
        """With as many steps and rows as no other axis has."""
        steps, batch, *_ = (size for size in (4, 7, 9, 11) if size not in sizes.values())
        pins = self.asked.pins
        batch = pins.get("batch", batch) if batched else 1
        # One step cannot show a recurrence.
        steps = pins["steps"] if pins.get("steps", 1) > 1 else steps
        case = Case(steps=steps, batch=batch, input=sizes["input"], hidden=sizes["hidden"], state=False)
        return build(replace(case, **fields))

    def _with_weights(self, usage: Usage, kinds: guesses.Kinds, problem: Problem) -> Iterator[Bench]:
        bench = Bench(self.code, usage, problem, {})
        if self.code.kind:
            yield bench
            return
        sizes, columns = {"input": bench.inputs, "hidden": bench.hidden}, usage.axes.startswith("IB")
        arrays = [{name: kind for name, kind in kinds.items() if kind in ("matrix", "bias")}]
        if usage.takes("weights"):
            yield from self._with_keys(bench, sizes, columns)
            patterns = [] if self.keys else [one for count in (3, 2, 4) for one in guesses.patterns(count)]
            arrays = [{f"[{k}]": kind for k, kind in enumerate(one)} for one in patterns]
            bench = replace(bench, usage=replace(usage, container="tuple"))
        for own in arrays:
            counts = tuple(map(list(own.values()).count, ("matrix", "bias")))
            for matrices, biases in guesses.weight_shapes(sizes["input"], sizes["hidden"], columns, counts):
                yield replace(bench, shapes=_shaped(own, matrices, biases))

    def _with_keys(self, bench: Bench, sizes: dict[str, int], columns: bool) -> Iterator[Bench]:
        """Each key that the code misses is added for the next call."""
        tried, known = set(), -1
        while known < len(self.keys):
            known = len(self.keys)
            for kinds, (matrices, biases) in itertools.product(
                guesses.kinds_of_keys(self.keys), guesses.weight_shapes(sizes["input"], sizes["hidden"], columns)
            ):
                shapes = _shaped(kinds, matrices, biases or ((bench.hidden,),))
                if len(self.keys) > known:
                    break
                if tuple(shapes.values()) not in tried:
                    tried.add(tuple(shapes.values()))
                    yield replace(bench, usage=replace(bench.usage, container=self.container), shapes=shapes)


def _shaped(kinds: guesses.Kinds, matrices: guesses.Shapes, biases: guesses.Shapes) -> dict[str, tuple[int, ...]]:
    shapes = {"matrix": itertools.cycle(matrices), "bias": itertools.cycle(biases)}
    return {name: next(shapes[kind]) for name, kind in kinds.items()}
