"""Programs of any order of axes, any tree and any scale: a right one passes, and one changed leaf never does."""

import collections
import dataclasses

import numpy as np
import pytest

from rnnparity.harness import compare

Pair = collections.namedtuple("Pair", "first rest")


@dataclasses.dataclass
class Box:
    first: object
    rest: object


CONTAINERS = [lambda a, b: (a, b), lambda a, b: [b, a], lambda a, b: {"one": a, "two": b}, Pair, Box]
CHANGES = {
    "negated": lambda leaf: -leaf,
    "a thousandth more": lambda leaf: leaf * 1.001,
    "one value": lambda leaf: np.where(np.abs(leaf) == np.abs(leaf).max(), 0, leaf),
    "NaN": lambda leaf: np.where(np.abs(leaf) == np.abs(leaf).max(), np.nan, leaf),
    "None": lambda leaf: None,
    "cut": lambda leaf: leaf.ravel()[1:],
}


class Program:
    def __init__(self, seed):
        stream = self.stream = np.random.RandomState(seed)
        self.order, self.out_order = stream.permutation(3), stream.permutation(3)
        features, units = stream.randint(2, 7, 2)
        self.w, self.r = stream.randn(features, units).astype("f"), (stream.randn(units, units) / units).astype("f")
        self.scales = (10.0 ** stream.uniform(-8, 8, 4)).astype("f")
        self.containers = stream.randint(len(CONTAINERS), size=3)
        self.in_a_dict = stream.rand() < 0.5
        x = stream.randn(stream.randint(2, 6), stream.randint(3, 9), features).transpose(self.order)
        start = stream.randn(x.transpose(np.argsort(self.order)).shape[0], units)
        self.data = ({"x": x, "start": start},) if self.in_a_dict else (x, start)

    def form(self, other_order_of_sums=False, change=None, leaf=None):
        def run(x, start):
            x = x.transpose(np.argsort(self.order))
            h, steps = np.tanh(start), []
            for t in range(x.shape[1]):
                if other_order_of_sums:
                    h = np.tanh(np.concatenate([h, x[:, t]], axis=1) @ np.concatenate([self.r, self.w]))
                else:
                    h = np.tanh(x[:, t] @ self.w + h @ self.r)
                steps.append(h)
            y = np.stack(steps, axis=1)
            leaves = [y.transpose(self.out_order), h[:, :1], y[..., 0] + 1j * y[..., 1], np.square(y).mean()]
            leaves = [one * scale for one, scale in zip(leaves, self.scales)]
            if change:
                leaves[leaf] = CHANGES[change](leaves[leaf])
            tree = leaves.pop()
            for container in self.containers:
                tree = CONTAINERS[container](leaves.pop(), tree)
            return tree

        return (lambda batch: run(batch["x"], batch["start"])) if self.in_a_dict else run


@pytest.mark.parametrize("seed", range(120))
def test_a_right_program_passes_and_one_changed_leaf_does_not(seed):
    program = Program(seed)
    right = compare(program.form(), program.form(other_order_of_sums=True), data=program.data, cases=20)
    assert right.headline == "equivalent", right
    change, leaf = program.stream.choice(list(CHANGES)), program.stream.randint(4)
    faulty = compare(program.form(), program.form(True, change, leaf), data=program.data, cases=10)
    assert faulty.verdict in ("different", "inconclusive"), (change, leaf, str(faulty))
