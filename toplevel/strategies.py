"""For Hypothesis tests of your own kernel: `@given(problem=problems(…))`, and `assert_matches(problem, …)`."""

from collections.abc import Collection, Mapping

import numpy as np

try:
    from hypothesis import strategies as st
except ModuleNotFoundError:
    raise ModuleNotFoundError(
        "rnnparity.strategies needs Hypothesis. Run: pip install 'rnnparity[hypothesis]'", name="hypothesis"
    ) from None

from .cases.case import CELLS
from .cases.dtypes import DTYPES
from .cases.errors import UsageError, one_of
from .cases.problem import Problem
from .cases.space import Space, Support, parse_pins
from .cases.strategies import cases
from .cases.thresholds import RUNS, THRESHOLD
from .cases.values import build
from .harness.judging.cells.expectation import expect
from .harness.judging.diff import gaps
from .implementations.frameworks.calling import plain

__all__ = ["assert_matches", "problems"]
_FEATURES = ("lengths", "state", "stacked", "bidirectional", "projection", "gradients")


def problems(
    cell: str = "lstm", dtype: str = "float32", features: Collection[str] = (), pin: Mapping[str, object] | None = None
) -> st.SearchStrategy[Problem]:
    """Problems of one forward layer with biases, and with those features. A failure shrinks to small sizes."""
    has = {one_of("feature", name, _FEATURES) for name in features}
    support = Support(**{name: name in has for name in _FEATURES})  # type: ignore[arg-type]
    pins = parse_pins({"bias": True, **(pin or {})})
    space = Space(one_of("cell", cell, CELLS), one_of("dtype", dtype, DTYPES), support, pins)
    return cases(space).map(lambda case: build(case, gradients=support.gradients))


def assert_matches(problem: Problem, **outputs: object) -> None:
    """That `y`, `h`, `c`, `d_x` and so on, as far as they are given, are the equations' up to rounding."""
    __tracebackhide__ = True
    if not outputs:
        raise UsageError("Nothing to check. Pass what your code returned, as in assert_matches(problem, y=y).")
    arrays = {name: plain(array) for name, array in outputs.items()}
    for runs in (RUNS, 8 * RUNS):
        expected = expect(problem, runs=runs)
        for name, array in arrays.items():
            shape = expected.values[one_of("output", name, expected.values)].shape
            # One layer's state may come without its first axis.
            if array.shape not in (shape, shape[1:] if name != "y" and shape[0] == 1 else shape):
                raise AssertionError(f"{name} has shape {array.shape}, not {shape}")
            arrays[name] = array.reshape(shape)
        wrong = [name for name, gap in gaps(arrays, expected).items() if gap > THRESHOLD]
        if expected.chaotic or not wrong:
            return
    gap = np.abs(arrays[wrong[0]] - expected.values[wrong[0]]).max()
    allowed = THRESHOLD * expected.envelopes[wrong[0]].max()
    raise AssertionError(f"{wrong[0]} is off by {gap:.2g}, where rounding explains {allowed:.2g} at most")
