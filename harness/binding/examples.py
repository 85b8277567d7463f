"""Trial calls of whole models: the layout and the sizes at which they run, and the axes of what they return."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...cases.case import GIVEN, MODEL, Case
from ...cases.errors import Unavailable, UsageError
from ...cases.models import Axes, ModelProblem
from ...cases.problem import Outputs
from ...implementations.programs.calling import Calling, Request
from ...implementations.programs.program import NotWhole
from ..sides.side import Side
from ..workers.runner import Reply
from .arrangement import GIVE_DATA, Arrangement, arrange, likely_layouts
from .slots import Slot

_BATCHES = (3, 1, 2, 4, 5, 6, 8, 10, 16, 32, 64)
_LONGEST = 128


@dataclass(frozen=True)
class Examples:
    sides: Sequence[Side]
    arrangement: Arrangement

    def problem(self, side: int, steps: int, batch: int) -> ModelProblem:
        recipe = self.arrangement.recipe
        sizes = self.arrangement.fixed_steps[side] or steps, self.arrangement.fixed_batch or batch
        problem = recipe.build(Case(MODEL, *sizes, regime=GIVEN if recipe.inputs[0].name in recipe.data else "typical"))
        return problem.with_lengths(np.full(sizes[1], sizes[0]))

    def call(self, side: int, problem: ModelProblem) -> Reply:
        reply = self.sides[side].run(Request("first-call", problem, Calling(self.arrangement.feeds[side])))
        if reply.failure and reply.failure.kind in ("hung", "given-up"):
            raise Unavailable(f"{self.sides[side].label} {reply.failure.text} on a first call.")
        return reply

    def outputs(self, side: int, steps: int, batch: int) -> Outputs:
        """Nothing if the side does not take those sizes."""
        return self.call(side, self.problem(side, steps, batch)).outputs

    def likely_sizes(self) -> Iterator[tuple[int, int]]:
        recipe = self.arrangement.recipe
        if (data := recipe.data.get(recipe.inputs[0].name)) is not None:
            yield len(data), min(data.shape[1], 4)
            yield len(data), min(data.shape[1], 1024)
        else:
            yield from ((steps, batch) for steps in (5, 16, 64, 512, 4096) for batch in (3, 1))

    def sizes_for(self, side: int) -> tuple[int, int] | None:
        return next((sizes for sizes in self.likely_sizes() if self.outputs(side, *sizes)), None)

    def sizes_for_all(self) -> tuple[int, int]:
        """Failing the likely sizes, those that a trace may have baked in."""
        fixed = self.arrangement.fixed_batch
        baked = itertools.product((fixed,) if fixed else _BATCHES, range(1, _LONGEST + 1))
        for sizes in itertools.chain(self.likely_sizes(), ((steps, batch) for batch, steps in baked)):
            if all(self.outputs(side, *sizes) for side in reversed(range(len(self.sides)))):
                return self._keeping_rows(sizes[0], fixed or sizes[1])
        every = range(len(self.sides))
        raise self.refusal(next((side for side in every if not self.sizes_for(side)), every[-1]))

    def _keeping_rows(self, steps: int, batch: int) -> tuple[int, int]:
        """A reshape to a baked length also runs at other lengths, and then returns another number of rows."""

        def keeps_rows(length: int) -> bool:
            calls = itertools.product(range(len(self.sides)), (batch, batch + 1))
            return all(any(rows in a.shape for a in self.outputs(side, length, rows).values()) for side, rows in calls)

        if self.arrangement.fixed_batch or any(self.arrangement.fixed_steps):
            return steps, batch
        return next(filter(keeps_rows, (steps, *range(1, _LONGEST + 1))), steps), batch

    def refusal(self, side: int) -> Exception:
        problem = self.problem(side, *next(self.likely_sizes()))
        failure = self.call(side, problem).failure
        shapes = ", ".join(f"{name} {array.shape}" for name, array in problem.arrays())
        what = failure.text.rstrip(".") if failure else "runs at no size that the other side takes. It ran"
        text = f"{self.sides[side].label} {what} on {shapes}."
        if failure and failure.fatal:
            return Unavailable(text)
        return (
            UsageError(f"{text} Check the data.") if self.arrangement.recipe.data else NotWhole(f"{text} {GIVE_DATA}")
        )

    def rows_are_apart(self, steps: int, batch: int) -> bool:
        """Whether a change to the first row of the batch changes one row of each output, and only that."""
        problem = self.problem(0, steps, max(batch, 2))
        if len(problem.lengths) == 1:
            return self.arrangement.layout.batch is not None
        main = self.arrangement.recipe.inputs[0].name
        drawn = self.arrangement.recipe.build(Case(MODEL, problem.steps, len(problem.lengths), seed=1)).values[main]
        changed = np.concatenate([drawn[:, :1], problem.values[main][:, 1:]], axis=1)
        before, after = (
            self.call(0, one).outputs for one in (problem, replace(problem, values=problem.values | {main: changed}))
        )
        moved = [
            ~np.isclose(before[name], after[name], 1e-4, 1e-6, True)
            for name in before
            if name in after and before[name].shape == after[name].shape
        ]
        rows = len(problem.lengths)
        apart = [
            any(size == rows and not np.delete(one, 0, k).any() for k, size in enumerate(one.shape))
            for one in moved
            if one.any()
        ]
        return bool(apart) and all(apart)

    def output_axes(self, side: int, steps: int, batch: int) -> dict[str, Axes]:
        """Those that follow a change of size; or, where no other size runs, those that have the input's sizes."""
        outputs, own = self.outputs(side, steps, batch), self.arrangement.feeds[side][0].axes
        sizes = {"batch": self.arrangement.fixed_batch or batch, "time": self.arrangement.fixed_steps[side] or steps}
        resized = {
            "batch": {} if self.arrangement.fixed_batch else self.outputs(side, steps, batch + 1),
            "time": {} if self.arrangement.fixed_steps[side] else self.outputs(side, min(2 * steps, steps + 64), batch),
        }
        found = {}
        for name, array in outputs.items():
            places: dict[str, int] = {}
            for axis in sorted(sizes, key=lambda axis: name not in resized[axis]):
                if (other := resized[axis].get(name)) is not None and other.ndim == array.ndim:
                    fitting = [k for k in range(array.ndim) if array.shape[k] != other.shape[k]]
                else:
                    fitting = [
                        k
                        for k in range(array.ndim)
                        if array.shape[k] == sizes[axis] and (sizes[axis] > 1 or axis == "batch")
                    ]
                if fitting := [k for k in fitting if k not in places.values()]:
                    places[axis] = getattr(own, axis) if getattr(own, axis) in fitting else fitting[0]
            found[name] = Axes(**places)
        return found


def find_layout(slots: list[Slot], sides: Sequence[Side], told: Axes | None) -> Axes:
    """Where nothing tells, the layout in which A keeps its rows apart and takes other lengths."""
    scores: dict[Axes, tuple[bool, ...]] = {}
    refusals: list[Exception] = []
    for layout in [told] if told else likely_layouts(slots[0]):
        try:
            examples = Examples(sides, arrange(slots, sides, layout, (), None))
        except (NotWhole, UsageError) as error:
            refusals.append(error)
            continue
        if told:
            return told
        if (sizes := examples.sizes_for(0)) is None:
            scores[layout] = (False,)
            continue
        free = not examples.arrangement.fixed_steps[0] and bool(examples.outputs(0, 2 * sizes[0], sizes[1]))
        scores[layout] = True, examples.rows_are_apart(*sizes), free
        if all(scores[layout]):
            break
    if not scores:
        raise refusals[0]
    best = max(scores, key=scores.__getitem__)
    if refusals and isinstance(refusals[0], UsageError):
        # Data that is wrong for the likely layout may well pass for another, which the models then refuse.
        examples = Examples(sides, arrange(slots, sides, best, (), None))
        if not all(examples.sizes_for(side) for side in range(len(sides))):
            raise refusals[0]
    return best
