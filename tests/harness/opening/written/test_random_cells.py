"""Cells in random styles: the right one is equivalent, and its faulty twin gets its cause."""

import numpy as np
import pytest
from authors import draw_fault, draw_style, source, written

from rnnparity.harness import compare

PINS = (
    {"batch": 1},
    {"steps": 1},
    {"steps": 2, "batch": 2},
    {"hidden": 1},
    {"hidden": 3, "input": 4},
    {"hidden": 8, "input": 1},
)


@pytest.mark.parametrize("seed", range(80))
def test_a_right_cell_is_equivalent_and_a_fault_in_it_is_named(seed):
    stream = np.random.RandomState(seed)
    style = draw_style(stream)
    fault = draw_fault(stream, style.cell)
    right = compare(written(style), cases=10)
    assert right and right.sections[0].cell == style.cell, source(style)
    assert "y" in right.sides[0].found.returns or style.span == "step", source(style)
    assert "initial state" not in right.sections[0].not_covered, source(style)
    assert [cause.id for cause in compare(written(style, fault), cases=10).causes] == [fault], source(style, fault)


@pytest.mark.parametrize(("seed", "pin"), list(enumerate(PINS * 4)))
def test_it_is_recognised_under_pins_too(seed, pin):
    style = draw_style(np.random.RandomState(seed))
    result = compare(written(style), cases=10, pin=pin)
    assert result and result.sections[0].cell == style.cell, source(style)
