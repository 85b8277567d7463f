"""Several workers for one side that compiles for each shape, so that it compiles on every core."""

from collections import deque
from collections.abc import Callable

from ....cases.problem import Problem
from .runner import Introduction, Reply, Runner, Task


class Pool:
    """Problems of one shape go to one worker. Replies come in the order of submitting."""

    def __init__(self, start: Callable[[], Runner], size: int) -> None:
        self._workers = [start() for _ in range(size)]
        self._places: dict[object, Runner] = {}
        self._waiting: deque[Runner] = deque()

    def submit(self, problem: Task) -> None:
        assert isinstance(problem, Problem)
        shape = problem.cell, problem.x.shape, problem.hidden, problem.directions
        worker = self._places.setdefault(shape, self._workers[len(self._places) % len(self._workers)])
        self._waiting.append(worker)
        worker.submit(problem)

    def ready(self) -> bool:
        return self._waiting[0].ready()

    def take(self) -> Reply:
        return self._waiting.popleft().take()

    def introduction(self) -> Introduction:
        return self._workers[0].introduction()

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
