"""Which cases a run uses: the unkind ones first, then random ones, several for each shape."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from .case import MODEL, PADDED, Case
from .space import Space

T = TypeVar("T")


class Choose(Protocol):
    def __call__(self, options: Sequence[T]) -> T:
        """Picks one option. Options are listed simplest first, which is the way Hypothesis shrinks."""


VALUES_PER_SHAPE, VALUES_PER_COMPILED_SHAPE = 6, 27

_RAGGED = Case(steps=5, batch=3, input=3, hidden=4, lengths=(3, 5, 1), padding="garbage")
_SQUARE = Case(steps=4, batch=4, input=5, hidden=5)
_DEEP = Case(steps=4, batch=3, input=2, hidden=5, layers=3, directions=2, proj=3, lengths=(2, 4, 3))
_WIDE = Case(steps=2, batch=33, input=33, hidden=65)
_LONG = Case(steps=260, batch=2, input=2, hidden=3, regime="memory")
_BARE = Case(steps=3, batch=2, input=1, hidden=1, bias=False, state=False)
_UNKIND: tuple[tuple[Case, dict[str, object]], ...] = (
    (_RAGGED, {}),
    (_SQUARE, {"twice": True}),  # with T = B, swapped axes raise nothing
    (_DEEP, {"padding": "garbage"}),
    (_WIDE, {}),
    (_LONG, {}),  # the cell state passes the usual clips, and comes back
    (_BARE, {}),
    # Projected outputs pass a clip such as TF1's proj_clip=3.
    (_RAGGED, {"regime": "saturated", "lengths": (4, 2, 3), "proj": 3, "padded": "left"}),
    (_SQUARE, {"regime": "tiny"}),
    (_RAGGED, {"regime": "sparse", "padded": "middle"}),  # a mask made from the values takes real zeros for padding
    # exp(a) / (1 + exp(a)) is NaN here, as is the autograd of 1 / (1 + exp(-a)); and a clip of the gradients shows.
    (_SQUARE, {"regime": "spiky"}),
    (_SQUARE, {"regime": "memory", "proj": 5}),
    (_SQUARE, {"regime": "saturated"}),
    (_DEEP, {"regime": "memory", "lengths": (4, 1, 4), "padded": "left"}),
    (Case(), {}),
    # Kernels break at a multiple of their tile as often as just past one.
    (Case(steps=2, batch=64, input=64, hidden=128), {}),
    (Case(steps=2, batch=65, input=65, hidden=129), {}),
    (Case(steps=64, batch=2, input=2, hidden=3), {}),
    (Case(steps=65, batch=2, input=2, hidden=3), {}),
    (_DEEP, {"layers": 5, "padded": "middle"}),
)
MIN_CASES = 10  # the first ten hold every unkind feature between them, but for the largest sizes


def draw_shape(choose: Choose) -> Case:
    """Everything that makes a compiler compile again. One size may be just past a tile."""
    sizes: dict[str, Any] = {
        "steps": choose(range(1, 13)),
        "batch": choose(range(1, 7)),
        "input": choose(range(1, 10)),
        "hidden": choose(range(1, 17)),
    }
    if large := choose([None] * 7 + ["hidden", "hidden", "input", "batch", "steps"]):
        sizes[large] = choose([17, 32, 33] if large in ("batch", "steps") else [17, 32, 33, 64, 65])
    elif choose([False] * 5 + [True]):
        sizes["steps"] = sizes["batch"]
    return Case(
        layers=choose([1, 1, 1, 2, 2, 3]),
        directions=choose([1, 1, 2]),
        proj=choose([0, 0, 0, choose(range(1, sizes["hidden"] + 1)), sizes["hidden"]]),
        bias=choose([True] * 5 + [False]),
        state=choose([True] * 3 + [False]),
        lengths=choose([None, (1,) * sizes["batch"], (1,) * sizes["batch"]]),
        **sizes,
    )


def draw_values(choose: Choose, shape: Case, space: Space) -> Case:
    """A case of the given shape with its own lengths, regime and seed."""
    shape = space.fit(shape)
    return space.fit(
        shape,
        lengths=shape.lengths and tuple(choose(range(shape.steps, 0, -1)) for _ in range(shape.batch)),
        padding=choose(["zeros", "garbage", "garbage"]),
        regime=choose(["typical"] * 4 + ["memory", "saturated", "tiny", "sparse", "spiky"]),
        twice=choose([False] * 11 + [True]),
        seed=(seed := choose(range(100_000))),
        padded=tuple(PADDED)[seed % len(PADDED)],  # no draw of its own: a seed gives every side the same other fields
    )


def generate(space: Space, count: int, seed: int) -> Iterator[Case]:
    """`count` cases. The same seed gives the same ones on any machine, and a longer run extends a shorter."""
    stream = np.random.RandomState(seed)

    def choose(options: Sequence[T]) -> T:
        return options[int(stream.random_sample() * len(options))]

    def endless() -> Iterator[Case]:
        for case, changes in _UNKIND:
            if space.cell == MODEL and case is _BARE:
                # A whole model has no biases to leave out, but it may be padded on the left.
                case, changes = _SQUARE, {"regime": "late"}
            yield space.fit(case, seed=choose(range(100_000)), **changes)
        while True:
            shape = draw_shape(choose)
            for _ in range(VALUES_PER_SHAPE if space.support.any_shape else VALUES_PER_COMPILED_SHAPE):
                yield draw_values(choose, shape, space)

    return itertools.islice(endless(), count)


def edge_cases(space: Space, seed: int) -> list[Case]:
    """A sequence of length 0, and NaN in the padding, as far as the space has them."""
    cases = space.fit(_RAGGED, lengths=(3, 0, 5), seed=seed), space.fit(_DEEP, padding="nan", seed=seed)
    return [case for case in cases if case.edge]
