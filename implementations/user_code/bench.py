"""Small experiments on code whose way of calling is known."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...cases.dtypes import Array
from ...cases.problem import Outputs, Problem
from .calls import Call
from .code import Code
from .hints import hint
from .usage import Usage

# The inputs of the last steps. Before them come zeros, which leave the state at zero.
NOW, BEFORE = (1.0,), (1.0, 0.0)


class Unclear(Exception):
    """The code runs, but not as a cell. The message is a sentence that follows its name."""


@dataclass(frozen=True)
class Bench:
    code: Code
    usage: Usage
    problem: Problem  # gives the sizes
    shapes: dict[str, tuple[int, ...]]  # of the code's weights

    @property
    def hidden(self) -> int:
        return self.problem.hidden

    @property
    def inputs(self) -> int:
        return int(self.problem.x.shape[2])

    @functools.cached_property
    def matrices(self) -> list[str]:
        """A bias may have a second axis too: of 1, or of 2 as Keras's GRU has it."""
        widths = {self.inputs, self.hidden, self.inputs + self.hidden}

        def is_matrix(name: str, shape: tuple[int, ...]) -> bool:
            return len(shape) == 2 and (min(shape) > 2 or (min(shape) in widths and hint(name) != "bias"))

        return [name for name, shape in self.shapes.items() if is_matrix(name.rpartition(".")[2], shape)]

    def zeros(self) -> Outputs:
        return {name: np.zeros(shape) for name, shape in self.shapes.items()}

    def mild(self, bias: float = 0.0) -> Outputs:
        """Positive weights, under which every unit is active and, where shapes leave a doubt, follows mostly itself."""
        return {
            name: _mild_matrix(*shape, self.hidden) if name in self.matrices else np.full(shape, bias)
            for name, shape in self.shapes.items()
        }

    def call(self, weights: Outputs, last_steps: Sequence[float], **changes: Array) -> Call:
        """Only the first sequence has an input, so that a mix-up of the axes cannot pass for an answer."""
        x = np.zeros_like(self.problem.x)
        x[len(x) - len(last_steps) :, 0] = np.reshape(last_steps, (-1, 1))
        return Call(self.code, self.usage, replace(self.problem, x=x, **changes), weights)  # type: ignore[arg-type]

    def output(self, weights: Outputs, last_steps: Sequence[float], **changes: Array) -> Array:
        """[H]: the first sequence's last output."""
        outputs = self.call(weights, last_steps, **changes).run()[0]
        return np.asarray(outputs.get("y", outputs.get("h"))[-1, 0])  # type: ignore[index]

    def effect(self, before: Outputs, after: Outputs, last_steps: Sequence[float]) -> Array:
        return self.output(after, last_steps) - self.output(before, last_steps)

    def recurs(self) -> bool:
        return not np.allclose(self.output(self.mild(), BEFORE), self.output(self.mild(), ()), 0, 1e-5)

    def heeds(self, role: str) -> bool:
        """Whether the lengths, the mask or a state make a difference."""
        problem, steps = self.problem, (1.0, 1.0)
        zeros = np.zeros((1, problem.batch, self.hidden))
        changes = (
            {"h0": zeros, "c0": zeros, role: zeros + 1}
            if role in ("h0", "c0")
            else {"lengths": np.ones(problem.batch, int)}
        )
        return not np.array_equal(self.output(self.mild(), steps, **changes), self.output(self.mild(), steps))

    def has_states_crossed(self) -> bool:
        """Without weights, an LSTM's output follows from c0 alone."""
        zeros = np.zeros((1, self.problem.batch, self.hidden))
        plain = self.output(self.zeros(), ())
        by_h, by_c = (self.output(self.zeros(), (), h0=zeros + k, c0=zeros + 1 - k) - plain for k in (1, 0))
        return bool(np.abs(by_h).max() > np.abs(by_c).max())


@functools.lru_cache(32)
def _mild_matrix(rows: int, columns: int, hidden: int) -> Array:
    even = np.full((rows, columns), 0.5 / min(rows, columns))
    if rows % hidden or columns % hidden:
        return even
    tiles: Array = np.tile(np.eye(hidden), (rows // hidden, columns // hidden))
    return np.asarray(0.5 * tiles + 0.05 * even)
