"""Each edit must make B compute what A does, outputs and gradients alike."""

from dataclasses import replace

import numpy as np
import pytest

from rnnparity.cases.case import Case
from rnnparity.cases.layouts import length_mask
from rnnparity.cases.values import build
from rnnparity.harness.commands.impact.cells.jobs import layer_of, together
from rnnparity.harness.commands.impact.cells.repairs import plan_fixes, repaired
from rnnparity.harness.explaining.causes import causes_of
from rnnparity.harness.opening.side import Side
from rnnparity.harness.opening.workers.runner import InProcess
from rnnparity.implementations.conventions.catalogue import CAUSES, GROUPS
from rnnparity.implementations.conventions.switches import Allowance, Conventions
from rnnparity.implementations.reference import evaluate
from rnnparity.reports.result import Cause

WEIGHT_FAULTS = [
    ("lstm", {"forget_bias": 1.0}),
    ("lstm", dict.fromkeys(("order_ih", "order_hh", "order_bias"), (0, 2, 3, 1))),
    ("gru", {"order_hh": (1, 2, 0)}),
    ("gru", {"scramble_ih": "whole", "scramble_hh": "blocks", "form": "keras"}),
    ("lstm", {"bias_scale": (1.0, 0.0)}),
    ("rnn-tanh", {"bias_scale": (0.0, 1.0)}),
    ("gru", {"bias_scale": (2.0, 1.0), "swaps_biases": True}),
    ("gru", {"update_flipped": True, "order_ih": (1, 2, 0)}),
    ("lstm", {"forget_bias": -2.0, "order_bias": (1, 2, 3, 0), "bias_scale": (0.5, 0.5), "scramble_ih": "blocks"}),
]
AXES = ("swapped", "swapped-masked", "reshaped-to-batch-major", "reshaped-to-time-major")


class Planted:
    def __init__(self, how):
        self.run = lambda problem: evaluate(problem, how)


def sides_and_fixes(cell, of_a, of_b, bias=True):
    hows = {"a": Conventions(**of_a), "b": Conventions(**of_b)}
    a, b = (Side(label, InProcess(Planted(how)), {}) for label, how in hows.items())
    causes = [
        cause
        for label, how in hows.items()
        for cause in causes_of(Allowance(how), Side(label, None, {}, form=how.form), cell, cell)
    ]
    return a, b, plan_fixes(causes, b, Case(cell, bias=bias))


@pytest.mark.parametrize(
    ("cell", "of_a", "of_b"),
    [
        *((cell, fault, {}) for cell, fault in WEIGHT_FAULTS),
        *((cell, {}, fault) for cell, fault in WEIGHT_FAULTS),
        *(("lstm", {"forget_bias": 1.0}, {"axes": axes}) for axes in AXES),
        ("lstm", WEIGHT_FAULTS[1][1], WEIGHT_FAULTS[-1][1]),
        ("gru", {"candidate_bias_outside": True}, {}),
    ],
)
def test_the_fixes_make_b_match_a(cell, of_a, of_b):
    a, b, fixes = sides_and_fixes(cell, of_a, of_b)
    assert all(fix.applied for fix in fixes)
    problem = build(Case(cell, 5, 3, 2, 4, layers=2, state=False, lengths=(3, 5, 2), dtype="float64"), True)
    real = length_mask(problem.lengths, problem.steps)[..., None]
    problem = replace(
        problem, cotangents={name: d * (real if name == "y" else 0) for name, d in problem.cotangents.items()}
    )
    layers = layer_of(a), repaired(a, b, [fix.cause for fix in fixes], [], cell)
    wanted, got = together([layer(problem) for layer in layers])
    assert not np.allclose(b.run(replace(problem, lengths=None)).outputs["y"] * real, wanted["y"])
    np.testing.assert_allclose(got["y"] * real, wanted["y"], atol=1e-12)
    for name in wanted:
        if name.startswith(("d_weight", "d_bias")):
            np.testing.assert_allclose(got[name], wanted[name], atol=1e-12, err_msg=name)


@pytest.mark.parametrize(
    ("cell", "of_a", "of_b", "reason"),
    [
        ("lstm", {}, {"cell_clip": 3.0}, "no edit around B"),
        ("gru", {"reset_before": True}, {}, "no edit around B"),
        ("gru", {}, {"candidate_bias_outside": True}, "no edit around B"),
        ("gru", {}, {"bias_scale": (1.0, 0.0)}, "no edit around B"),
        ("lstm", {}, {"bias_scale": (0.0, 0.0)}, "no edit around B"),
        ("lstm", {"axes": "swapped"}, {}, "name this side second"),
        ("lstm", {}, {"reverse_over_padding": True}, "one direction"),
    ],
)
def test_a_cause_without_an_edit_says_why(cell, of_a, of_b, reason):
    (fix,) = sides_and_fixes(cell, of_a, of_b)[2]
    assert not fix.applied
    assert reason in fix.text


def test_a_reshape_in_place_of_a_transpose_is_not_said_to_be_fixed_by_another_transpose():
    swapped, reshaped = (sides_and_fixes("lstm", {}, {"axes": axes})[2][0] for axes in (AXES[0], AXES[2]))
    assert swapped.text.startswith("transpose x")
    assert reshaped.text == "transpose x and y instead of reshaping"


def test_an_offset_cannot_be_fixed_without_a_bias():
    (fix,) = sides_and_fixes("lstm", {}, {"forget_bias": 1.0}, bias=False)[2]
    assert (fix.applied, fix.text) == (False, "the edit needs a bias, and a side takes none")


def test_the_causes_that_cost_nothing_here_are_those_of_state_lengths_and_directions():
    causes = [Cause(id=name, side="b") for name in CAUSES]
    fixes = plan_fixes(causes, Side("b", None, {}), Case())
    free = {fix.cause.id for fix in fixes if "costs nothing" in fix.text}
    others = {"state-order", "direction-merge", "initial-state-ignored", "projection-not-fed-back"}
    assert free == others | {convention.id for convention in GROUPS["lengths"]}
