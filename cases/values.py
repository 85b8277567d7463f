"""From a case to its arrays.

Stored case ids depend on every number and on the order of every draw here: a change needs a new id version.
`RandomState` is NumPy's frozen generator, and uniform draws involve no libm, so they match on any machine.
"""

from dataclasses import dataclass, replace

import numpy as np

from .case import GATES, Case
from .dtypes import DTYPES, Array, rounded
from .layouts import length_mask
from .problem import Problem, Weights


@dataclass(frozen=True)
class _Scales:
    x: float = 1.5
    w_ih: float = 1.5
    w_hh: float = 1.0
    bias: float = 0.5
    h0: float = 1.0
    c0: float = 1.5
    projected: float = 1.0  # a projection is this much larger, and what reads it back this much smaller
    cotangents: float = 1.0
    driven: bool = False  # a sustained input, gates that hold the state, and a large c0


_LONG_MEMORY = _Scales(w_ih=0.75, w_hh=0.25, c0=1.0, driven=True)
_SCALES = {
    "typical": _Scales(),
    "memory": _LONG_MEMORY,
    "driven": _LONG_MEMORY,
    "saturated": _Scales(w_ih=8.0, bias=4.0, c0=4.0, projected=16.0),
    "tiny": _Scales(x=1e-4, bias=1e-4, h0=1e-4, c0=1e-4),
    "sparse": _Scales(),
    "late": _Scales(),
    "spiky": _Scales(cotangents=40.0),
}
# With given weights, only the data can saturate a gate.
_TRAINED_SCALES = _SCALES | {
    **dict.fromkeys(("typical", "sparse", "spiky"), _Scales(x=1.0, h0=0.5, c0=1.0)),
    "saturated": _Scales(x=8.0, c0=4.0),
    "memory": _Scales(x=0.5, h0=0.5, c0=30.0),  # only stored ids have it: see `Space.fit`
}
# A mask made from the values takes zeros for padding. Past 89, exp overflows in float32.
_THIRD_STEPS = {"sparse": 0.0, "spiky": 100.0}
# Gate biases that hold the state for a hundred steps.
_MEMORY_BIAS = {"lstm": (2.0, 5.0, 0.0, 0.0), "gru": (0.0, 4.0, 0.0)}
GARBAGE = 5.0


def step_scales(case: Case) -> Array:
    """[T, B, 1]: the factor of each step's input. In some regimes, every third step of a row has its own."""
    if case.regime == "late":
        start = (case.steps + np.arange(case.batch)[:, None] % 2) // 2
        return (np.arange(case.steps)[:, None, None] >= np.minimum(start, case.steps - 1)).astype(np.float64)
    place = np.arange(case.steps)[:, None, None] + np.arange(case.batch)[:, None] + case.seed
    return np.where(place % 3 == 0, _THIRD_STEPS.get(case.regime, 1.0), 1.0)


def drive(steps: int) -> Array:
    """[T, 1, 1]: an input that pushes the cell state up and then down again, so that a clip shows even through tanh."""
    return np.where(np.arange(steps) < 0.4 * steps, 3.0, -3.0)[:, None, None]


def build(case: Case, gradients: bool = False, trained: tuple[Weights, ...] = ()) -> Problem:
    """The case's problem, with generated weights or with `trained` ones."""
    stream = np.random.RandomState(case.seed)
    scales = (_TRAINED_SCALES if trained else _SCALES)[case.regime]

    def draw(scale: Array | float, *shape: int, offset: Array | float = 0.0) -> Array:
        values = stream.random_sample(shape)
        values *= 2  # in place, since a large matrix is mostly traffic
        values -= 1
        values *= scale
        values += offset
        values[...] = values.astype(DTYPES[case.dtype])
        return values

    def layer(index: int) -> Weights:
        gates, inputs = len(GATES[case.cell]), case.input_of(index // case.directions)
        rows = gates * case.hidden
        held = np.repeat(_MEMORY_BIAS.get(case.cell, 0.0), case.hidden) if scales.driven else 0.0
        diagonal = 0.75 * np.eye(rows) if scales.driven and gates == 1 else 0.0
        gain = scales.projected if case.proj else 1.0
        return Weights(
            w_ih=draw(scales.w_ih / np.sqrt(inputs) / (gain if index >= case.directions else 1), rows, inputs),
            w_hh=draw(scales.w_hh / np.sqrt(case.width) / gain, rows, case.width, offset=diagonal),
            b_ih=draw(scales.bias, rows, offset=held) if case.bias else None,
            b_hh=draw(scales.bias, rows) if case.bias else None,
            w_hr=draw(1.5 * gain / np.sqrt(case.hidden), case.proj, case.hidden) if case.proj else None,
            # A long memory has a huge cell state, which would hold every gate shut.
            w_ch=draw(0.01 if scales.driven else 0.5, 3 * case.hidden) if case.peepholes else None,
        )

    def inputs() -> Array:
        offset = drive(case.steps) if scales.driven else 0.0
        return draw(scales.x * step_scales(case), case.steps, case.batch, case.input, offset=offset)

    def states() -> tuple[Array | None, Array | None]:
        h0 = draw(scales.h0, stack, case.batch, case.width) if case.state else None
        c0 = draw(scales.c0, stack, case.batch, case.hidden) if case.state and case.cell == "lstm" else None
        if c0 is not None and scales.driven:
            c0 = rounded(1000 * c0 * c0 * c0 * c0 * c0, case.dtype)
        return h0, c0

    stack = case.layers * case.directions
    weights = trained or tuple(layer(index) for index in range(stack))
    if trained:
        x, (h0, c0) = inputs(), states()
    else:
        (h0, c0), x = states(), inputs()
    lengths = None if case.lengths is None else np.array(case.lengths)
    if lengths is not None:
        fills = {"garbage": draw(GARBAGE, *x.shape), "nan": np.array(np.nan), "zeros": np.array(0.0)}
        x = np.where(length_mask(lengths, case.steps, case.padded)[..., None], x, fills[case.padding])
    problem = Problem(case.cell, case.dtype, x, weights, case.directions, h0, c0, lengths, padded=case.padded)
    if not gradients:
        return problem
    cotangents = {name: draw(scales.cotangents, *shape) for name, shape in problem.output_shapes.items()}
    return replace(problem, cotangents=cotangents)
