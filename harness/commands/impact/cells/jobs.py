"""Work that calls sides, written as generators so that all the workers stay busy without threads."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from typing import TypeAlias, TypeVar

from .....cases.errors import Unavailable
from .....cases.problem import Outputs, Problem
from ....opening.side import Side

T = TypeVar("T")
Job: TypeAlias = Generator[tuple[Side, Problem], Outputs, T]
# A side as the classifier sees it: `outputs = yield from layer(problem)`.
Layer: TypeAlias = Callable[[Problem], Job[Outputs]]


def layer_of(side: Side) -> Layer:
    def layer(problem: Problem) -> Job[Outputs]:
        return (yield side, problem)

    return layer


def together(jobs: Sequence[Job[T]]) -> list[T]:
    """The result of each job. They take turns in a fixed order, so a side always sees the same calls."""
    results: dict[int, T] = {}
    waiting: deque[tuple[int, Side, Problem]] = deque()

    def advance(index: int, outputs: Outputs | None) -> None:
        try:
            side, problem = next(jobs[index]) if outputs is None else jobs[index].send(outputs)
        except StopIteration as finished:
            results[index] = finished.value
        else:
            side.runner.submit(problem)
            waiting.append((index, side, problem))

    for index in range(len(jobs)):
        advance(index, None)
    while waiting:
        index, side, problem = waiting.popleft()
        advance(index, _take(side, problem))
    return [results[index] for index in range(len(jobs))]


def _take(side: Side, problem: Problem) -> Outputs:
    reply = side.runner.take()
    wanted = {"y": problem.output_shapes["y"]}
    if problem.cotangents:
        wanted |= {f"d_{name}": array.shape for name, array in problem.arrays() if name != "x"}
    faults = [reply.failure.text] if reply.failure else []
    for name, shape in wanted.items():
        if name not in reply.outputs:
            faults.append(f"returned no {name}")
        elif reply.outputs[name].shape != shape:
            faults.append(f"returned {name} of shape {reply.outputs[name].shape}, not {shape},")
    if faults:
        raise Unavailable(
            f"{side.label} {faults[0]} on a batch of {problem.batch} sequences of {problem.steps} steps with hidden "
            f"size {problem.hidden}. `rnnparity compare` finds the smallest such case; --pin sets the sizes here."
        )
    return reply.outputs
