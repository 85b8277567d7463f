from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from ports import port

from rnnparity.cases.case import CELLS, Case
from rnnparity.cases.problem import named
from rnnparity.cases.strategies import cases
from rnnparity.cases.values import build
from rnnparity.implementations.conventions.catalogue import CAUSES
from rnnparity.implementations.conventions.switches import CANONICAL, Conventions
from rnnparity.implementations.reference import evaluate

RICH = Case(steps=3, batch=3, input=2, hidden=3, layers=2, directions=2, lengths=(2, 3, 1), padding="garbage")


def assert_gradients_match_finite_differences(case, how=CANONICAL):
    """Along a random direction for each input, so that every element takes part."""
    problem = build(replace(case, dtype="float64"), gradients=True)
    found, stream = evaluate(problem, how), np.random.RandomState(0)

    def loss():
        outputs = evaluate(replace(problem, cotangents=None), how)
        return sum((outputs[name] * d).sum() for name, d in problem.cotangents.items())

    for name, array in problem.arrays():
        direction, original = stream.uniform(-1, 1, array.shape), array.copy()
        array[...] = original + 1e-7 * direction
        above = loss()
        array[...] = original - 1e-7 * direction
        below = loss()
        array[...] = original
        slope = (found[f"d_{name}"] * direction).sum()
        assert (above - below) / 2e-7 == pytest.approx(slope, rel=1e-5, abs=1e-6), (name, how.changes())


@pytest.mark.parametrize(
    "case",
    [replace(RICH, cell=cell) for cell in CELLS] + [replace(RICH, proj=2), replace(RICH, peepholes=True)],
    ids=str,
)
@pytest.mark.parametrize(
    "changes", [{}, {"lengths": None, "padding": "zeros"}, {"lengths": (0, 3, 2)}, {"state": False}]
)
def test_gradients(case, changes):
    assert_gradients_match_finite_differences(replace(case, **changes))


@pytest.mark.parametrize("cause", [cause for cause in CAUSES if CAUSES[cause].searches])
@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_gradients_under_every_switch(cell, cause):
    """The diagnosis blames the backward pass when gradients disagree, so they must be right for any convention."""
    case = replace(RICH, cell=cell, proj=2 * (cause == "projection-not-fed-back" and cell == "lstm"))
    case = replace(case, input=6, peepholes=cell == "lstm")  # as wide as y, for a layer that reads x again
    settings = [one for search in CAUSES[cause].searches for one in search.values(cell, "keras")] or [{}]
    for setting in settings[:: max(1, len(settings) // 16)]:
        if not setting.get("merge", "").startswith(("sum", "mean")):  # these change y's shape, and get no gradients
            how = Conventions(**{name: value for name, value in setting.items() if hasattr(CANONICAL, name)})
            assert_gradients_match_finite_differences(case, how)


@pytest.mark.parametrize("place", [{"only_direction": "reverse"}, {"only_layers": (1, -1)}], ids=str)
def test_gradients_of_conventions_in_one_place(place):
    switches = {"joined": "h-first", "ignores_state": "c", "loses_state": "given", "chunk": 2}
    only_for = "concat-order", "initial-state-ignored"
    assert_gradients_match_finite_differences(RICH, Conventions(only_for=only_for, **switches, **place))


@given(cases())
def test_outputs_match_an_independent_port(case):
    problem = build(replace(case, dtype="float64"))
    weights = named([one.biased() for one in problem.weights], case.directions)
    got = port(case.cell)(problem.x, weights, *problem.states(), problem.full_lengths)
    for ours, theirs in zip(evaluate(problem).values(), got, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("cell", CELLS)
def test_nan_in_the_padding_reaches_nothing(cell):
    clean, dirty = (evaluate(build(replace(RICH, cell=cell, padding=fill), True)) for fill in ("zeros", "nan"))
    assert all(np.array_equal(clean[name], dirty[name]) for name in clean)


def test_a_sequence_of_length_zero_keeps_its_initial_state():
    problem = build(replace(RICH, lengths=(0, 3, 2)))
    outputs = evaluate(problem)
    assert np.array_equal(outputs["h"][:, 0], problem.h0[:, 0]) and not outputs["y"][:, 0].any()
