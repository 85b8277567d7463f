"""A side that takes its padding in one place, beside one that takes it in others."""

from collections.abc import Sequence
from dataclasses import replace

from ...cases.layouts import moved_steps
from ...cases.problem import Outputs, Problem
from ...cases.space import Support
from .side import Side
from .workers.runner import Reply, Through


def repadded(side: Side, padded: tuple[str, ...]) -> Side:
    """The side, able to take padding in those places: the real steps are moved for it, and moved back."""
    own = next(iter(side.support.values()), Support()).padded
    if set(padded) <= set(own):
        return side

    def as_taken(problem: Problem) -> Problem:
        return problem if problem.padded in own else replace(problem, padded=own[0])

    def moved(arrays: Outputs, source: Problem, target: Problem) -> Outputs:
        timed = [name for name in ("x", "y", "d_x") if name in arrays and arrays[name].shape[:2] == source.real.shape]
        return arrays | {name: arrays[name][moved_steps(source.real, target.real)] for name in timed}

    def going(problem: Problem) -> Problem:
        taken = as_taken(problem)
        cotangents = problem.cotangents and moved(problem.cotangents, problem, taken)
        return replace(taken, x=moved({"x": problem.x}, problem, taken)["x"], cotangents=cotangents)

    def coming(reply: Reply, problem: Problem) -> Reply:
        return replace(reply, outputs=moved(reply.outputs, as_taken(problem), problem))

    support = {cell: replace(one, padded=padded) for cell, one in side.support.items()}
    return replace(side, runner=Through(side.runner, going, coming), support=support)


def following_code(sides: Sequence[Side]) -> list[Side]:
    """A user's code is given padding wherever it takes it, whatever the other side is."""
    written = [one.padded for side in sides if side.user_code for one in side.support.values()]
    return [side if side.user_code or not written else repadded(side, written[0]) for side in sides]
