"""Which gate each block of the weights belongs to.

The blocks that meet x are told by when they matter. Every other block is then held against those, in the code itself
and not in the reference, so that a fault in the formula does not mislead.
"""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from ...cases.case import GATES
from ...cases.dtypes import Array
from ...cases.forms import FORMS
from ...cases.problem import Outputs
from .bench import BEFORE, NOW, Bench, Unclear
from .matrices import Matrix, read_matrices
from .storage import BIASES, Block, Stored

_FAINT = 0.05  # an input or a bias that leaves the cell nearly linear


class Place(NamedTuple):
    name: str
    block: int
    part: str  # w_ih, w_hh or bias


Gates: TypeAlias = dict[Place, str]
Values: TypeAlias = dict[Place, Array | float]  # for each block, what it adds to each unit, per unit of its input


@dataclass(frozen=True)
class _Blocks:
    bench: Bench
    matrices: Mapping[str, Matrix]

    def places(self, part: str) -> list[Place]:
        counts = {name: one.blocks for name, one in self.matrices.items() if part in one.parts}
        if part == "bias":
            sizes = {name: int(np.prod(shape)) for name, shape in self.bench.shapes.items()}
            counts = {name: size // self.bench.hidden for name, size in sizes.items() if name not in self.matrices}
        return [Place(name, k, part) for name, count in counts.items() for k in range(count)]

    def weights(self, values: Values) -> Outputs:
        """Zeros elsewhere. A block for h is diagonal, so that the units stay apart."""
        inputs, hidden, weights = self.bench.inputs, self.bench.hidden, self.bench.zeros()
        for (name, block, part), value in values.items():
            rows, each = slice(block * hidden, (block + 1) * hidden), np.broadcast_to(value, hidden)
            if part == "bias":
                weights[name].reshape(-1)[rows] = each
                continue
            matrix = self.matrices[name]
            filled = np.diag(each) if part == "w_hh" else np.outer(each, np.ones(inputs)) / inputs
            columns = slice(filled.shape[1]) if matrix.parts[0] == part else slice(-filled.shape[1], None)
            (weights[name].T if matrix.transposed else weights[name])[rows, columns] = filled
        return weights

    def effects(self, base: Values, added: Values, last_steps: Sequence[float]) -> dict[Place, Array]:
        """Of adding to each block in turn."""
        before = self.bench.output(self.weights(base), last_steps)
        changed = {place: self.weights(base | {place: base.get(place, 0.0) + more}) for place, more in added.items()}
        return {place: self.bench.output(weights, last_steps) - before for place, weights in changed.items()}

    def sizes(self, base: Values, places: Sequence[Place], last_steps: Sequence[float]) -> dict[Place, float]:
        effects = self.effects(base, dict.fromkeys(places, 2.0), last_steps)
        return {place: round(float(np.abs(effect).mean()), 5) for place, effect in effects.items()}


def find_storage(bench: Bench, cell: str, form: str) -> tuple[Stored, ...]:
    """`form` declares the order in an array that holds every gate, and that of two such biases."""
    blocks = _Blocks(bench, {one.name: one for one in read_matrices(bench)})
    count = len(GATES[cell])
    for part, source in (("w_ih", "x"), ("w_hh", "h")):
        if len(places := blocks.places(part)) != count:
            names = ", ".join(dict.fromkeys(place.name for place in places)) or "none"
            raise Unclear(f"has {len(places)} blocks that multiply {source} ({names}), and {count} gates.")
    gates = _of_x(blocks, cell)
    gates |= _of_h(blocks, gates)
    biases, outer = _of_biases(blocks, gates)
    gates |= biases
    counts = Counter(place.name for place in gates if place.part == "bias") + Counter(
        {name: one.blocks for name, one in blocks.matrices.items()}
    )
    if declared := [place for place in gates if form and not counts[place.name] % count]:
        gates |= {place: FORMS[form].gates(cell)[place.block % count] for place in declared}
        outer = outer if len(set(declared) & set(biases)) < 2 * count else {}
    parts = _bias_parts({place: gates[place] for place in blocks.places("bias")}, outer, cell)

    def stored(name: str) -> Stored:
        own = {place.block: Block(gates[place], parts.get(place, ())) for place in gates if place.name == name}
        if matrix := blocks.matrices.get(name):
            return Stored(name, tuple(own[k]._replace(parts=matrix.parts) for k in sorted(own)), matrix.transposed)
        shape = bench.shapes[name]
        grows = len(shape) - 1 - int(np.argmax(shape[::-1]))
        return Stored(name, tuple(own[k] for k in sorted(own)), shape=(*shape[:grows], -1, *shape[grows + 1 :]))

    if disputed := [name for name, one in blocks.matrices.items() if _is_disputed(one, gates)]:
        raise Unclear(f"uses one block of {disputed[0]} for one gate with x, and for another with h.")
    return tuple(map(stored, bench.shapes))


def _is_disputed(matrix: Matrix, gates: Gates) -> bool:
    return any(len({gates[Place(matrix.name, k, part)] for part in matrix.parts}) > 1 for k in range(matrix.blocks))


def _of_x(blocks: _Blocks, cell: str) -> Gates:
    places = blocks.places("w_ih")
    # Only the candidate does anything alone.
    lasting, at_once = (blocks.sizes({}, places, steps) for steps in (BEFORE, NOW))
    candidate = max(places, key=lambda place: (lasting[place], at_once[place]))
    others = [place for place in places if place != candidate]
    lasting, at_once, later = (blocks.sizes({candidate: 1.0}, others, steps) for steps in (BEFORE, NOW, (1.0, 1.0)))
    # The forget gate and the reset gate act on the state, so they do nothing in a first step.
    others.sort(key=lambda place: (at_once[place], -later[place]))
    # What the input gate lets in lasts; what the output gate lets out does not.
    others[1:] = sorted(others[1:], key=lambda place: -lasting[place])
    return dict(zip((candidate, *others), {"lstm": "gfio", "gru": "nrz"}.get(cell, "h")))


def _varied(gates: Gates, hidden: int) -> Values:
    """Other values for every gate and unit, but for a reset gate that stays at a half."""
    stream = np.random.RandomState(0)
    values: Values = {place: stream.uniform(-2, 2, hidden) for place, gate in gates.items() if gate != "r"}
    values |= {place: stream.uniform(0.5, 1.5, hidden) for place, gate in gates.items() if gate in "gnh"}
    return {place: value for place, value in values.items() if place.part == "w_ih"}


def _of_h(blocks: _Blocks, of_x: Gates) -> Gates:
    """After one faint step, a block for h adds to its gate in the next step only, as x nearly does."""
    base, places = _varied(of_x, blocks.bench.hidden), blocks.places("w_hh")
    h = blocks.bench.output(blocks.weights(base), (_FAINT,))
    by_x = blocks.effects(base, dict.fromkeys(of_x, -1.0), (_FAINT, 1.0))
    by_h = blocks.effects(base, dict.fromkeys(places, -1 / np.where(np.abs(h) > 1e-4, h, 1.0)), (_FAINT, 1.0))

    def distance(order: Sequence[Place]) -> float:
        return float(sum(np.sqrt(np.abs(by_h[one] - by_x[like]).mean()) for one, like in zip(places, order)))

    return {place: of_x[like] for place, like in zip(places, min(itertools.permutations(of_x), key=distance))}


def _of_biases(blocks: _Blocks, gates: Gates) -> tuple[Gates, dict[Place, float]]:
    """A bias does what a constant x does. Also how much of that it does: a half, if it lies inside a reset gate."""
    base, places = _varied(gates, blocks.bench.hidden), blocks.places("bias")
    base |= {place: 0.8 for place, gate in gates.items() if place.part == "w_hh" and gate == "n"}
    of_x = [place for place in gates if place.part == "w_ih"]
    runs = []
    for level in (1.0, -0.5) if places else ():
        added: Values = {**dict.fromkeys(of_x, _FAINT / level), **dict.fromkeys(places, _FAINT)}
        runs.append(blocks.effects(base, added, (level,) * blocks.bench.problem.steps))
    moves = {place: np.concatenate([run[place] for run in runs]) for place in (runs[0] if runs else ())}
    size = {place: float(np.linalg.norm(move)) + 1e-30 for place, move in moves.items()}
    likeness = {(b, x): abs(moves[b] @ moves[x]) / size[b] / size[x] for b in places for x in of_x}
    found: Gates = {}
    outer = {}
    # Every gate gets one, and then the others go where they fit best.
    for most in (1, 2):
        for bias, like in sorted(likeness, key=lambda pair: -likeness[pair]):
            if bias not in found and list(found.values()).count(gates[like]) < most:
                found[bias], outer[bias] = gates[like], size[bias] / size[like]
    return found, outer


def _bias_parts(gates: Gates, outer: dict[Place, float], cell: str) -> dict[Place, tuple[str, ...]]:
    """One bias of a gate is the sum of the two. Only in a GRU's candidate does it matter which is which."""
    candidates = [place for place, gate in gates.items() if gate == "n" and place in outer]
    inner = [place for place in sorted(candidates, key=outer.__getitem__)[:1] if 0.1 < outer[place] < 0.75]
    parts: dict[Place, tuple[str, ...]] = {}
    for gate in GATES[cell]:
        own = [place for place in gates if gates[place] == gate]
        own.sort(key=lambda place: (place in inner, any(place.name == one.name for one in inner)))
        parts |= zip(own, zip(BIASES) if own[1:] else [BIASES[::-1] if own == inner else BIASES])
    return parts


def candidate_biases(stored: Sequence[Stored]) -> tuple[str, ...]:
    """Of a GRU: a single one lies outside the reset gate or inside it, and the other has no place."""
    own = [block.parts[0] for one in stored if one.shape for block in one.blocks if block.gate == "n"]
    return tuple(own) if len(own) == 1 else BIASES
