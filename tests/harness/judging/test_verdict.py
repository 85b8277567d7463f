"""Correct code that rounds differently is never blamed, and faint faults are caught and shrunk."""

from dataclasses import replace

import numpy as np
import pytest
from ports import port, term_by_term

from rnnparity.cases.case import CELLS, Case, parse_id
from rnnparity.cases.dtypes import DTYPES, UNIT_ROUNDOFF
from rnnparity.cases.thresholds import THRESHOLD
from rnnparity.cases.values import build
from rnnparity.harness import assert_equivalent, compare
from rnnparity.harness.judging.cells.expectation import expect
from rnnparity.harness.judging.diff import HUGE, in_envelopes
from rnnparity.reports.stored import to_json

ROUNDINGS = {"plain": {}, "other": {"sigmoid": "sigmoid-by-tanh", "tanh": "tanh-by-exp", "product": term_by_term}}


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("cell", CELLS)
def test_correct_ports_are_equivalent(cell, dtype, rounding):
    result = assert_equivalent(port(cell, **ROUNDINGS[rounding]), cell=cell, dtype=dtype, cases=24)
    assert result.causes == [] and result.smallest_case is None


@pytest.mark.parametrize(
    "pin", [{"hidden": 512, "batch": 2, "steps": 3}, {"steps": 1000, "batch": 1, "hidden": 2}], ids=str
)
@pytest.mark.parametrize("cell", ["lstm", "rnn-relu"])
def test_long_sums_and_long_sequences_raise_no_alarm(cell, pin):
    pins = pin | {"layers": 1, "directions": 1, "regime": "memory", "input": 2}
    assert_equivalent(port(cell, product=term_by_term), cell=cell, pin=pins, cases=10)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_tanh_that_is_a_few_roundoffs_off_near_one_raises_no_alarm(dtype):
    problem = build(Case("rnn-tanh", dtype=dtype, bias=False, state=False))
    expected = expect(replace(problem, x=10 / problem.weights[0].w_ih[None]), runs=64)
    # TensorFlow's worst is 8.1.
    assert 8.1 < THRESHOLD * expected.envelopes["y"].item() / UNIT_ROUNDOFF[dtype] < 24


def test_two_correct_ports_are_equivalent_to_each_other():
    assert_equivalent(port("lstm"), port("lstm", **ROUNDINGS["other"]), cases=40)


@pytest.mark.parametrize(
    "faults", [{"forget-bias": 0.001}, {"reduced-precision": np.float16}, {"scaled": 1.00001}], ids=str
)
def test_a_faint_fault_is_caught_and_shrinks_to_one_step_of_one_row(faults):
    result = compare(port("lstm", faults))
    smallest = result.smallest_case
    assert result.verdict == "different" and not result
    assert (smallest.steps, smallest.batch, smallest.input, smallest.hidden, smallest.layers) == (1, 1, 1, 1, 1)
    assert abs(smallest.got - smallest.expected) > smallest.tolerance


def test_a_fault_past_32_units_is_located():
    (section,) = compare(port("lstm", {"past-32": True})).sections
    assert section.unexplained.only_when == ["hidden > 32"]
    assert (section.smallest_case.hidden, section.smallest_case.index) == (33, [0, 0, 32])


@pytest.mark.parametrize(
    ("how", "condition"),
    [
        ({"faults": {"skips-zero-steps": True}}, "there are all-zero steps"),
        ({"sigmoid": "overflowing-sigmoid"}, "there are huge inputs"),
        ({"tanh": "overflowing-tanh"}, "there are huge inputs"),
    ],
    ids=str,
)
def test_the_shortest_run_catches_a_fault_that_needs_certain_values(how, condition):
    (section,) = compare(port("gru", **how), cell="gru", cases=1).sections
    assert section.causes == [] and condition in section.unexplained.only_when


def test_a_fault_in_one_layer_direction_and_row_is_located():
    right = port("gru")

    def gru(x, weights, h0, lengths):
        if len(h0) >= 4 and h0.shape[1] > 2 and "weight_ih_l0_reverse" in weights:
            h0 = h0.copy()
            h0[3, 2] += 0.25
        return right(x, weights, h0, lengths)

    where = compare(gru).sections[0].unexplained
    assert (where.tensor, where.layer, where.direction, where.step, where.rows) == ("y", 1, "reverse", 0, [2])
    assert where.only_when == ["batch > 2", "layers > 1", "directions > 1"]


def test_the_smallest_case_replays():
    faulty = port("lstm", {"reverse-over-padding": True})
    smallest = compare(faulty, cases=10).smallest_case
    replayed = compare(faulty, case=smallest.id)
    assert (replayed.verdict, replayed.cases_run, replayed.smallest_case.got) == ("different", 1, smallest.got)
    assert compare(port("lstm"), case=smallest.id).verdict == "equivalent"


def test_pins_hold_through_shrinking():
    result = compare(port("lstm", {"forget-bias": 1}), pin={"hidden": 12, "layers": 2}, cases=10)
    smallest = parse_id(result.smallest_case.id)
    assert (smallest.hidden, smallest.layers, smallest.steps, smallest.batch) == (12, 2, 1, 1)


def test_the_same_seed_gives_the_same_result():
    first, again, other = (to_json(compare(port("gru", {"zoneout": True}), seed=s, cases=20)) for s in (3, 3, 4))
    assert first == again != other


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_or_infinity_on_one_side_is_a_discrepancy(bad):
    right = port("rnn-tanh")

    def rnn_tanh(x, weights, h0, lengths):
        y, h = right(x, weights, h0, lengths)
        y[-1, -1, -1] = bad
        return y, h

    result = compare(rnn_tanh, cases=10)
    assert (result.verdict, result.causes, result.smallest_case.got) == ("different", [], str(bad))
    assert "NaN" not in to_json(result)


def test_the_same_non_number_on_both_sides_is_no_gap():
    a, b = np.array([np.nan, np.inf, np.inf, 1.0]), np.array([np.nan, np.inf, -np.inf, np.nan])
    assert in_envelopes(a, b, np.ones(4)).tolist() == [0, 0, HUGE, HUGE]


def test_a_chaotic_problem_is_evidence_for_nothing():
    calm = build(Case("rnn-tanh", steps=200, hidden=32))
    wild = replace(calm, weights=(replace(calm.weights[0], w_hh=calm.weights[0].w_hh * 6),))
    assert not expect(calm).chaotic and expect(wild).chaotic


def test_too_few_cases_that_count_are_inconclusive():
    pins = {"regime": "saturated", "steps": 6, "layers": 6, "lengths": "full", "hidden": 32}
    (section,) = compare(port("gru"), cell="gru", dtype="bfloat16", pin=pins, cases=10).sections
    assert section.verdict == "inconclusive" and section.chaotic > 4


def test_gradients_on_a_kink_are_not_judged():
    problem = build(Case("rnn-relu", bias=False, state=False), gradients=True)
    assert expect(problem).gradients_count and not expect(replace(problem, x=0 * problem.x)).gradients_count


def test_edges_are_notes_unless_strict():
    faulty = port("lstm", {"nan-from-padding": True})
    lenient = compare(faulty, cases=10)
    assert lenient.verdict == "equivalent" and "NaN in the padding" in lenient.sections[0].notes[0]
    assert compare(faulty, cases=10, strict=True).verdict == "different"


def test_the_reference_tells_which_of_two_sides_departs():
    def faulty(x, weights, h0, c0, lengths):
        return port("lstm", {"zoneout": True})(x, weights, h0, c0, lengths)

    (section,) = compare(port("lstm"), faulty, cases=10).sections
    smallest = section.smallest_case
    assert section.departs == ["faulty"] and smallest.sides == ["lstm", "faulty"]
    assert smallest.finding.startswith(f"y is {smallest.got:.4g} in lstm, and {smallest.expected:.4g} ± ")
    assert smallest.got == pytest.approx(smallest.expected / 0.9)


def test_two_sides_with_the_same_convention_are_equivalent_with_a_note():
    a, b = (port("lstm", {"forget-bias": 3}, **rounding) for rounding in ROUNDINGS.values())
    result = assert_equivalent(a, b, cases=30)
    assert result.causes == [] and any("both depart" in note for note in result.sections[0].notes)
