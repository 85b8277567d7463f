"""A model with the process that runs it, and any of its layers as a side."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from ...cases.dtypes import DTYPES, Array
from ...cases.errors import UsageError
from ...cases.layouts import reversed_steps
from ...cases.problem import Problem
from ...cases.space import Support
from ...implementations.frameworks.record import ON_CPU
from ...implementations.layers.layer import Layer, Model, all_weights, stack_name
from ...implementations.loading.runtimes import LayerProblem, Trained, as_itself, is_imported, runtime_of
from ...implementations.registry import RUNTIMES, require
from ..settings import Settings
from .opening import FRAMEWORK_TIMEOUT
from .side import Side
from .workers.interpreter import find_interpreter
from .workers.runner import InProcess, Reply, Runner, Through
from .workers.worker import Worker

_keys = itertools.count()
_MANY_WEIGHTS = 10_000_000


def turned(side: Side, in_time_order: bool = False) -> Side:
    """A side that runs in reverse, as one that runs forwards: it is given each sequence's steps in reverse.

    Its outputs come in the order of computing, with the padding first, unless they are `in_time_order`.
    """

    def flipped(data: Array, problem: Problem) -> Array:
        return data[reversed_steps(problem.real)]

    def coming(reply: Reply, problem: Problem) -> Reply:
        y = reply.outputs.get("y")
        if y is None or y.shape[:2] != problem.x.shape[:2]:
            return reply
        return replace(reply, outputs=reply.outputs | {"y": flipped(y if in_time_order else y[::-1], problem)})

    return replace(side, runner=Through(side.runner, lambda one: replace(one, x=flipped(one.x, one)), coming))


class Host:
    """One worker serves all of a model's layers. A small model whose framework is imported already needs none."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self.model, python = model, find_interpreter(settings.interpreter).for_worker(model.label)
        runtimes = list(dict.fromkeys(map(runtime_of, model.layers)))
        for name in () if python else runtimes:
            require(RUNTIMES[name].needs, f"{model.label} cannot run here")
        self.runner: Runner
        if not python and all(map(is_imported, runtimes)) and not _repays_a_worker(model):
            self.runner = InProcess(Trained(runtimes))
        else:
            environment = ON_CPU | {key: v for name in runtimes for key, v in RUNTIMES[name].environment.items()}
            limit = settings.timeout or FRAMEWORK_TIMEOUT
            self.runner = Worker(".loading.runtimes:Trained", {"runtimes": runtimes}, environment, limit, python)

    def side(self, stack: Sequence[Layer], dtype: str) -> Side:
        """It runs these layers with their own weights, whatever weights a problem holds."""
        first, label = stack[0], self.model.label
        if any(layer.live and not layer.live.plain for layer in stack) and as_itself(stack, dtype) is None:
            raise UsageError(
                f"{stack_name(stack)} in {label} has code of its own, so it runs only whole and in {first.dtype}. "
                "Compare it with a side that has all of its layers and that dtype."
            )
        rounded, key = tuple(layer.rounded(dtype) for layer in stack), next(_keys)

        def with_own_weights(problem: Problem) -> Problem:
            return LayerProblem(**vars(replace(problem, weights=all_weights(rounded))), stack=rounded, key=key)

        return Side(
            label,
            Through(self.runner, with_own_weights),
            {first.cell: support_of(stack)},
            self.model.argument,
            {first.cell: first.conventions},
            first.form,
            own_weights=True,
        )

    def __enter__(self) -> "Host":
        return self

    def __exit__(self, *_: object) -> None:
        self.runner.close()


def _repays_a_worker(model: Model) -> bool:
    """Whether running it beside the reference saves more than a second import costs."""
    weights = sum(one.w_ih.size + one.w_hh.size for one in all_weights(model.layers))
    return weights > _MANY_WEIGHTS and not any(layer.live for layer in model.layers)


def support_of(stack: Sequence[Layer]) -> Support:
    dtypes = tuple(d for d in DTYPES if all(d in RUNTIMES[runtime_of(layer)].dtypes for layer in stack))
    return Support(dtypes, gradients=False, projection=True, square_projection=True, peepholes=True)
