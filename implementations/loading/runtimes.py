"""Running trained layers, each in the framework that its file was made for. Importing this imports none."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...cases.problem import Outputs, Problem
from ..adapter import Run, load
from ..frameworks.recent import Recent
from ..frameworks.record import LayerRunner
from ..frameworks.stacks import by_layer
from ..layers.layer import Layer, Stack
from ..registry import RUNTIMES
from .live import objects_like


def runtime_of(layer: Layer) -> str:
    """The layer's own runtime, unless that cannot be told to follow the layer's conventions."""
    return layer.runs_in or RUNTIMES[layer.runtime].stand_in(layer) or layer.runtime


def is_imported(name: str) -> bool:
    """Whether this process can run it at no further cost."""
    return not RUNTIMES[name].own_process and all(module in sys.modules for module in RUNTIMES[name].needs)


def as_itself(stack: Sequence[Layer], dtype: str) -> object | None:
    """The live object, if the layers are the whole of one and it computes in this dtype."""
    live = stack[0].live
    if live and live.depth == len(stack) and stack[0].dtype == dtype and all(layer.live is live for layer in stack):
        return live.value
    return None


@dataclass(frozen=True)
class LayerProblem(Problem):
    """A problem with the layers that are to run it. Its weights are theirs."""

    stack: Stack = ()
    key: int = 0  # the same in every call of the same layers


class Trained:
    """The adapter for every layer of one model."""

    def __init__(self, runtimes: Sequence[str]) -> None:
        self._runners: dict[str, LayerRunner] = {name: load(RUNTIMES[name].factory)() for name in runtimes}
        self._prepared: Recent[tuple[int, int], Run] = Recent(32)

    def run(self, problem: Problem) -> Outputs:
        assert isinstance(problem, LayerProblem)
        live = as_itself(problem.stack, problem.dtype)
        if objects := objects_like(live):
            return objects.run_layer(live, problem)
        layers = enumerate(problem.stack)

        def run_next(one: Problem) -> Outputs:
            index, layer = next(layers)
            one = replace(one, cell=layer.cell)
            runner = self._runners[runtime_of(layer)]
            return self._prepared.get((problem.key, index), lambda: runner.prepare(layer, one))(one)

        return by_layer(problem, run_next)

    def about(self) -> dict[str, str]:
        return {key: value for runner in self._runners.values() for key, value in runner.about().items()}
