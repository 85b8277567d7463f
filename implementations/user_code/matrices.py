"""What each matrix multiplies, x or h, and along which axis. Its shape tells, or else what moves when it is changed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...cases.problem import Outputs
from .bench import BEFORE, NOW, Bench, Unclear

CELLS = {1: "rnn-tanh", 3: "gru", 4: "lstm"}


@dataclass(frozen=True)
class Matrix:
    name: str
    transposed: bool  # it is [in, out]
    blocks: int
    parts: tuple[str, ...]  # w_ih, w_hh, or both in their order


def _readings(shape: tuple[int, ...], inputs: int, hidden: int) -> list[bool]:
    """For each way in which it can be a cell's matrix, whether it is transposed."""
    ways = ((False, shape), (True, shape[::-1]))
    widths, heights = (inputs, hidden, inputs + hidden), range(hidden, 4 * hidden + 1, hidden)
    return [flipped for flipped, (out, width) in ways if out in heights and width in widths]


def cell_of(bench: Bench) -> str:
    """From the shapes alone."""
    inputs, hidden, shapes = bench.inputs, bench.hidden, bench.shapes
    matrices = [name for name in bench.matrices if _readings(shapes[name], inputs, hidden)]
    biases = [name for name in shapes if name not in bench.matrices and len(shapes[name]) in (1, 2)]
    biases = [name for name in biases if not math.prod(shapes[name]) % hidden]
    gates, more = divmod(sum(math.prod(shapes[name]) for name in matrices), hidden * (inputs + hidden))
    blocks = sum(math.prod(shapes[name]) for name in biases) // hidden
    if strange := [name for name in shapes if name not in matrices + biases]:
        raise Unclear(_misfit("has parameters that no LSTM, GRU or plain RNN has", strange, bench))
    if more or gates not in CELLS:
        raise Unclear(_misfit("does not have the matrices of one LSTM, GRU or plain RNN", matrices, bench))
    if blocks and not gates <= blocks <= 2 * gates:
        raise Unclear(_misfit(f"does not have one or two biases for each of its {gates} gates", biases, bench))
    return CELLS[gates]


def _misfit(what: str, names: list[str], bench: Bench) -> str:
    listed = ", ".join(f"{name} {list(bench.shapes[name])}" for name in names) or "none"
    return f"{what}. With {bench.inputs} inputs and {bench.hidden} units, they are: {listed}."


def likely_sizes(shapes: Mapping[str, tuple[int, ...]]) -> list[dict[str, int]]:
    """The sizes for which an instance's matrices are those of one cell; failing that, for which most of them fit."""
    flat = [shape for shape in shapes.values() if len(shape) == 2]
    sides = sorted({size for shape in flat for size in shape})
    hiddens = sorted({size // k for size in sides for k in range(1, 5) if not size % k}, reverse=True)
    pairs = {(n, h): 0 for h in hiddens for size in sides for n in (size, size - h) if n > 0}
    exact = []
    for inputs, hidden in pairs:
        fitting = [shape for shape in flat if _readings(shape, inputs, hidden)]
        pairs[inputs, hidden] = len(fitting)
        totals = {
            sum(a * b for a, b in fitting if min(a, b) > least) / (hidden * (inputs + hidden)) for least in (0, 1, 2)
        }
        exact += [(inputs, hidden)] if totals & CELLS.keys() else []
    ranked = sorted(exact or pairs, key=lambda pair: -pairs[pair])
    return [{"input": inputs, "hidden": hidden} for inputs, hidden in ranked[:8]]


def read_matrices(bench: Bench) -> list[Matrix]:
    inputs, hidden = bench.inputs, bench.hidden
    found, square = [], []
    for name in bench.matrices:
        ways = _readings(bench.shapes[name], inputs, hidden)
        transposed = ways[0] if len(ways) == 1 else _is_transposed(bench, name)
        out, width = bench.shapes[name][:: -1 if transposed else 1]
        parts: tuple[str, ...] = ("w_ih",) if width == inputs else ("w_hh",)
        if width == inputs + hidden:
            parts = ("w_hh", "w_ih") if _meets_h(bench, name, transposed) else ("w_ih", "w_hh")
        found.append(Matrix(name, transposed, out // hidden, parts))
        square += found[-1:] if width == inputs == hidden else []
    # Half of the blocks meet h. Where code never uses them, they are taken to be the later ones.
    left = sum(one.blocks for one in square) // 2
    square.reverse()
    for one in sorted(square, key=lambda one: not _meets_h(bench, one.name, one.transposed)):
        if one.blocks <= left:
            found[found.index(one)] = Matrix(one.name, one.transposed, one.blocks, ("w_hh",))
            left -= one.blocks
    return found


def _with_line_raised(weights: Outputs, name: str, axis: int) -> Outputs:
    """With more in the first row, or in the first column."""
    raised = weights[name].copy()
    raised.swapaxes(0, axis)[0] += 0.25
    return weights | {name: raised}


def _is_transposed(bench: Bench, name: str) -> bool:
    """The line that leads to one unit moves that unit. The line that comes from one moves them all."""
    mild = bench.mild(bias=0.1)
    moved = [np.abs(bench.effect(mild, _with_line_raised(mild, name, axis), (1.0, 1.0))) for axis in (0, 1)]
    by_row, by_column = (one[0] / (one.sum() + 1e-30) for one in moved)
    return bool(by_column > by_row)


def _meets_h(bench: Bench, name: str, transposed: bool) -> bool:
    """Whether its first input is of h: it matters without any x; or not before there is a state, and then it does."""

    def matters(bias: float, last_steps: tuple[float, ...]) -> bool:
        mild = bench.mild(bias)
        return bool(bench.effect(mild, _with_line_raised(mild, name, 0 if transposed else 1), last_steps).any())

    return matters(0.3, ()) or (matters(0.0, BEFORE) and not matters(0.0, NOW))
