"""The trial of one cell or layer: its problems, and what the reference expects of them."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from typing_extensions import Self

from ....cases.case import Case
from ....cases.inputs import UserInputs
from ....cases.problem import Gradient, Problem, Weights, named
from ....cases.thresholds import RUNS, WORK_OF_A_CALL, WORK_OF_A_CELL
from ....cases.values import build
from ....implementations.conventions.switches import Allowance
from ....reports.result import Cause
from ...judging.cells.allowances import from_settled_state, masked, noise
from ...judging.cells.expectation import expect
from ...judging.envelope import Expectation
from ..trial import Trial

_LARGEST_SQUARE = 20


@dataclass(frozen=True)
class Suspicion:
    """Causes that were read from the weights. They stand if each side agrees in its proof."""

    causes: list[Cause]
    proofs: tuple["CellTrial", ...]


@dataclass(frozen=True)
class CellTrial(Trial):
    """One cell or layer, in one dtype. A single side is held against the reference; two are held against each other."""

    allowances: tuple[Allowance, ...]
    weights: tuple[Weights, ...] = ()  # trained ones, in place of generated ones
    inputs: UserInputs | None = None
    suspicion: Suspicion | None = None

    def only(self, index: int, allowance: Allowance) -> "CellTrial":
        return replace(self, sides=(self.sides[index],), allowances=(allowance,))

    def forward(self) -> Self:
        return replace(self, allowances=tuple(replace(one, forward_only=True) for one in self.allowances))

    def departing(self, indices: Collection[int]) -> list[str]:
        # Where the weights differ, the reference had one side's: the other departs through no fault of its runtime.
        return [] if self.suspicion else super().departing(indices)

    def work_of(self, case: Case) -> float:
        """A backward pass makes twice the multiplications of the forward pass."""
        passes = 3 if self.space.support.gradients else 1
        is_drawn = not self.weights
        return case.weight_count * (passes * case.steps * case.batch + WORK_OF_A_CELL * is_drawn + WORK_OF_A_CALL)

    def allows(self, switch: str) -> bool:
        return any(getattr(allowance, switch) for allowance in self.allowances)

    @property
    def can_be_shaken(self) -> bool:
        """Whether two sides are held against each other, and the first takes its weights from the problem."""
        plain = all(replace(one, forward_only=False) == Allowance() for one in self.allowances)
        return len(self.sides) == 2 and plain and not self.sides[0].own_weights

    def adapted(self, case: Case) -> Case:
        """The case without what an allowance leaves out."""
        support = self.space.support
        swapped = any(one.conventions.axes in ("swapped", "swapped:input") for one in self.allowances)
        if self.allows("single_row"):
            case = self.space.fit(case, batch=1)
        elif swapped and (support.state or support.lengths) and case.steps != case.batch:
            # With swapped axes, a state or lengths fit only if T = B.
            case = self.space.squared(case, _LARGEST_SQUARE)
        if case.padding == "nan" and self.allows("finite_padding"):
            case = replace(case, padding="garbage")
        return case

    def arrays(self, case: Case, gradients: bool = False) -> Problem:
        """The case's arrays, with zeros for a state or a bias that the sides cannot be given."""
        problem = self.inputs.problem(case, self.weights) if self.inputs else build(case, gradients, self.weights)
        if problem.h0 is not None and "h0" not in self.space.support.states:
            problem = replace(problem, h0=0 * problem.h0)
        if problem.c0 is not None and "c0" not in self.space.support.states:
            problem = replace(problem, c0=0 * problem.c0)
        for name in self._absent_biases if problem.bias else ():
            gates = np.repeat([1.0, 1.0, 0.0], problem.hidden)
            weights = (replace(one, **{name: gates * getattr(one, name)}) for one in problem.weights)
            problem = replace(problem, weights=tuple(weights))
        return problem

    @property
    def _absent_biases(self) -> list[str]:
        return [name for name in ("b_ih", "b_hh") if name not in self.space.support.candidate_biases]

    def after_flush(self, problem: Problem) -> Problem:
        settled = [one.conventions for one in self.allowances if one.settled]
        return from_settled_state(problem, settled[0]) if settled else problem

    def problem(self, case: Case) -> Problem:
        support = self.space.support
        # The slope of an approximation can be far from that of the function.
        gradients = support.gradients and not self.allows("forward_only") and not self.allows("activation_error")
        # cuDNN's backward pass is reported to fail on a sequence of length 0.
        gradients &= not (0 in (case.lengths or ()) and any(side.on_gpu for side in self.sides))
        problem = self.after_flush(self.arrays(case, gradients))
        if problem.cotangents is None:
            return problem
        zeros = {name: 0 * d for name, d in problem.cotangents.items()}
        cotangents = zeros | {name: d for name, d in problem.cotangents.items() if name in support.outputs}
        for allowance in self.allowances:
            cotangents = masked(allowance, cotangents, problem, zeros)
        return replace(problem, cotangents=cotangents)

    def expectations(self, problem: Problem, runs: int = RUNS) -> list[Expectation]:
        roundoff = max(one.roundoff for one in self.allowances)
        jitter = max(noise(one, problem.dtype) for one in self.allowances)
        conventions = [one.conventions for one in self.allowances]
        found = {one: expect(problem, one, roundoff, runs, jitter) for one in set(conventions)}
        return [found[one] for one in conventions]

    def compared(self, problem: Problem) -> list[str]:
        """The outputs and gradients that every side must return."""
        support = self.space.support
        names = [name for name in problem.output_shapes if name in support.outputs]
        if problem.cotangents is not None:
            given = ("x", *support.states)
            absent: dict[str, Any] = dict.fromkeys((*self._absent_biases, *(() if support.peepholes else ("w_ch",))))
            shared = [replace(one, **absent) for one in problem.weights]
            weights = named(shared, problem.directions) if support.weight_gradients else {}
            names += [Gradient.of(name) for name, _ in problem.arrays() if name in given or name in weights]
        return names
