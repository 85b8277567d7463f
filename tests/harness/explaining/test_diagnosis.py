import ml_dtypes
import numpy as np
import pytest
from planting import FAULTS, OUTSIDE, causes, diagnosed, draw_stack
from ports import Port, port

from rnnparity.cases.forms import reorder
from rnnparity.harness import compare
from rnnparity.implementations.conventions.catalogue import CAUSES, GROUPS


def named(result):
    return {cause.id: cause.value for cause in result.causes}


def test_every_cause_has_a_planted_fault():
    # The others are planted in test_functions.py, and in the tests of model files and of whole models.
    elsewhere = {"backward-only", "different-weights", "fixed-size", "training-mode", "looks-ahead", "peepholes"}
    elsewhere |= {"chunk-boundary", "state-saturates", "input-clipped"}
    elsewhere |= {convention.id for group in ("training", "around the model") for convention in GROUPS[group]}
    assert causes(FAULTS) == CAUSES.keys() - elsewhere


@pytest.mark.parametrize(("cause", "cell"), [(cause, cell) for cause in FAULTS for cell in FAULTS[cause][0]])
def test_each_fault_alone_is_named(cause, cell):
    result = diagnosed(cell, {cause: FAULTS[cause][1](cell, np.random.RandomState(1))}, cases=12)
    (found,) = result.causes
    assert (result.verdict, found.id) == ("different", cause.partition(":")[0])
    assert result.sections[0].confirmed_on >= 5 and result.sections[0].unexplained is None


@pytest.mark.parametrize("seed", range(12))
def test_stacked_faults_are_named(seed):
    cell, faults = draw_stack(np.random.RandomState(seed), 2 + seed % 2)
    assert named(diagnosed(cell, faults, cases=18)).keys() == causes(faults)


def test_a_state_is_washed_out_of_coupled_gates_too():
    faults = {"coupled-gates": True, "state-leaks-between-calls": True}
    assert named(diagnosed("lstm", faults, cases=12)).keys() == causes(faults)


def test_a_forget_offset_is_named_beside_coupled_gates():
    assert named(diagnosed("lstm", {"coupled-gates": True, "forget-bias": 1.21}, cases=12))["forget-bias"] == 1.21


@pytest.mark.parametrize(
    "faults",
    [
        {"forget-bias": -0.3737, "gate-activation": 0.1234, "cell-clip": 7.77},
        {"gate-order": "ogif", "forget-bias": 0.001},
        {"gate-activation": 1 / 6},
        {"cell-clip": 256},
        {"forget-bias": 0.0531},
    ],
    ids=str,
)
def test_values_are_found_and_not_guessed(faults):
    assert named(diagnosed("lstm", faults, cases=12)) == faults


@pytest.mark.parametrize(
    ("cell", "faults"),
    [
        ("lstm", {"weights-transposed": True, "gate-order": "igof"}),
        ("lstm", {"cell-clip": 2.1, "initial-state-ignored": True}),
        ("lstm", {"axes-swapped": True, "padding-output": True, "state-order": True}),
        ("lstm", {"projection-not-fed-back": True, "state-order": True, "initial-state-ignored": True}),
        ("lstm", {"nan-from-padding": True, "projection-not-fed-back": True}),
        ("gru", {"nondeterministic": 1e-4, "final-state-at-padding": True, "nan-from-padding": True}),
        ("gru", {"cell-activation": "relu", "state-leaks-between-calls": True}),
        ("rnn-tanh", {"nondeterministic": 8e-5, "state-leaks-between-calls": True}),
        ("rnn-tanh", {"reverse-over-padding": True, "reverse-not-flipped": True, "stack-wiring": True}),
        ("lstm", {"mask-not-reversed": True, "projection-not-fed-back": True}),
    ],
    ids=str,
)
def test_faults_that_disguise_each_other(cell, faults):
    assert named(diagnosed(cell, faults, cases=18)).keys() == faults.keys()


@pytest.mark.parametrize(("fault", "cell"), [(fault, cell) for fault in OUTSIDE for cell in OUTSIDE[fault][0][:2]])
def test_faults_outside_the_catalogue_get_no_cause(fault, cell):
    result = diagnosed(cell, {fault: OUTSIDE[fault][1](cell, np.random.RandomState(0))}, cases=12)
    assert (result.verdict, result.causes) == ("different", [])
    assert result.sections[0].unexplained.text.startswith("first differs in y")


def test_a_cause_that_does_not_explain_everything_is_not_reported():
    assert diagnosed("lstm", {"forget-bias": 1, "past-32": True}, cases=12).causes == []


@pytest.mark.parametrize("coarse", [{"reduced-precision": np.float16}, {"nondeterministic": 3e-5}], ids=str)
def test_the_fewest_causes_win_under_noise(coarse):
    faults = {"lengths-ignored": True} | coarse
    assert named(diagnosed("gru", faults, cases=12)).keys() == faults.keys()


@pytest.mark.parametrize("seed", [286, 287, 288])
def test_noise_that_rounding_amplifies_is_no_batch_leak(seed):
    result = diagnosed("gru", {"reduced-precision": ml_dtypes.bfloat16, "nondeterministic": 3.09e-05}, seed=seed)
    assert "nondeterministic" in named(result) and "batch-leak" not in named(result)


def test_a_port_built_for_one_shape_is_diagnosed():
    faults = {"gate-order": "igfo", "forget-bias": 1.0}
    pins = {"hidden": 40, "input": 7, "layers": 2, "directions": 1, "batch": 1}
    assert named(compare(port("lstm", faults), pin=pins, cases=10)) == faults


def test_a_port_that_returns_only_y_and_takes_no_state_is_diagnosed():
    run = Port("lstm", {"gate-order": "igfo", "forget-bias": 1.0, "axes-swapped": True})

    def lstm(x, w_ih, w_hh, b_ih, b_hh):
        weights = {"weight_ih_l0": w_ih, "weight_hh_l0": w_hh, "bias_ih_l0": b_ih, "bias_hh_l0": b_hh}
        zeros = np.zeros((1, len(x), w_hh.shape[1]), x.dtype)
        return run(x, weights, zeros, zeros, np.full(len(x), x.shape[1]))[0]

    assert named(compare(lstm, cases=12)) == {"axes-swapped": "swapped", "gate-order": "igfo", "forget-bias": 1.0}


def around(edit):
    """A correct LSTM with a mistake in the code that calls it."""
    right = port("lstm")
    return lambda x, weights, h0, c0, lengths: edit(right, x, weights, h0, c0, lengths)


def summed(run, x, weights, *rest):
    y, h, c = run(x, weights, *rest)
    return sum(np.split(y, 2, axis=-1)) if "weight_ih_l0_reverse" in weights else y, h, c


def left_sorted(run, x, weights, h0, c0, lengths):
    order = np.argsort(-lengths, kind="stable")
    return run(x[:, order], weights, h0[:, order], c0[:, order], lengths[order])


def last_row(run, x, weights, *rest):
    y, h, c = run(x, weights, *rest)
    h[:: 1 + ("weight_ih_l0_reverse" in weights), rest[-1] < len(x)] = 0
    return y, h, c


def reshaped_output(run, *arguments):
    y, h, c = run(*arguments)
    return y.swapaxes(0, 1).reshape(y.shape), h, c


def zeroed_input(run, x, weights, h0, c0, lengths):
    return run(x * (np.arange(len(x))[:, None] < lengths)[..., None], weights, h0, c0, 0 * lengths + len(x))


def c_runs_on(run, x, weights, h0, c0, lengths):
    return *run(x, weights, h0, c0, lengths)[:2], run(x, weights, h0, c0, 0 * lengths + len(x))[2]


def edited(kind, edit):
    return lambda run, x, w, *rest: run(x, {k: edit(a) if k.startswith(kind) else a for k, a in w.items()}, *rest)


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (summed, {"direction-merge": "sum"}),
        (left_sorted, {"batch-leak": None}),
        (lambda run, x, w, h0, c0, n: run(x, w, h0[:, :1].repeat(len(n), 1), c0, n), {"batch-leak": None}),
        (lambda run, x, *rest: run(x.swapaxes(0, 1), *rest), {"axes-swapped": "swapped:input"}),
        (reshaped_output, {"axes-swapped": "reshaped:output"}),
        (zeroed_input, {"lengths-ignored": None}),
        (c_runs_on, {"final-state-at-padding": "other"}),
        (lambda run, x, w, h0, c0, n: run(x, w, h0, c0, np.minimum(n + 1, len(x))), {}),
        (last_row, {"final-state-at-padding": "last-output"}),
        (lambda run, x, w, h0, c0, n: run(x, w, c0, h0, n), {"state-order": ["initial"]}),
        (lambda run, x, w, h0, c0, n: run(x, w, h0, 0 * c0, n), {"initial-state-ignored": ["c0"]}),
        (edited("weight_ih", lambda a: a.T.reshape(a.shape)), {"weights-transposed": {"w_ih": "whole-inverse"}}),
        (edited("bias", lambda a: reorder(a, "ifgo", "igfo")), {"gate-order": {"b_ih": "igfo", "b_hh": "igfo"}}),
        (edited("weight", lambda a: a.astype(np.float16).astype(a.dtype)), {"reduced-precision": "half"}),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) and value else "",
)
def test_other_forms_of_the_same_mistakes(edit, expected):
    result = compare(around(edit), cases=12)
    assert (result.verdict, named(result)) == ("different", expected)


def test_following_the_fixes_makes_the_port_equivalent():
    faulty = port("lstm", {"gate-order": "iofg", "forget-bias": 1.0})
    order, bias = compare(faulty, cases=10).causes
    assert order.fix == "put the blocks of w_ih, w_hh, b_ih and b_hh in the order i, o, f, g"
    assert bias.fix == "subtract 1.0 from the forget block of b_ih"

    def fixed(x, weights, h0, c0, lengths):
        offset = np.repeat(np.array([0, 1, 0, 0], x.dtype), h0.shape[-1])
        weights = {k: reorder(a - offset if k.startswith("bias_ih") else a, "ifgo", "iofg") for k, a in weights.items()}
        return faulty(x, weights, h0, c0, lengths)

    assert compare(fixed, cases=30).verdict == "equivalent"


@pytest.mark.parametrize("misread", [lambda m: m.T.reshape(m.shape), lambda m: m.reshape(m.shape[::-1]).T])
def test_the_expression_in_the_fix_undoes_a_reshape(misread):
    (cause,) = compare(around(edited("weight_ih", misread)), cases=10).causes
    expression = cause.fix.partition("as a matrix m, with ")[2]
    assert compare(around(edited("weight_ih", lambda m: misread(eval(expression)))), cases=10)


def test_a_forget_bias_is_taken_from_a_bias_that_the_side_uses():
    assert diagnosed("lstm", {"forget-bias": 1.0, "bias-handling": (0, 1)}, cases=10).causes[1].fix.endswith("b_hh")


@pytest.mark.parametrize("faults", [{"forget-bias": -40}, {"forget-bias": 40}, {"scaled": 0}], ids=str)
def test_a_number_that_the_data_does_not_determine_is_no_cause(faults):
    """Code that drops c, or has no forget gate, is indistinguishable from these; no edit of a bias would fix it."""
    result = diagnosed("lstm", faults, cases=10)
    assert (result.verdict, result.causes) == ("different", [])


@pytest.mark.parametrize("limit", [3, 10])
def test_a_clip_shows_through_y_alone(limit):
    run = port("lstm", {"cell-clip": limit})

    def lstm(x, weights):
        zeros = np.zeros((len(weights) // 4, x.shape[1], len(weights["bias_ih_l0"]) // 4), x.dtype)
        return run(x, weights, zeros, zeros, np.full(x.shape[1], len(x)))[0]

    assert named(compare(lstm, cell="lstm", cases=12)) == {"cell-clip": limit}


def test_only_what_two_sides_do_not_share_is_a_cause():
    shared = {"gate-activation": 0.2}
    assert named(compare(port("lstm", shared | {"forget-bias": 1.0}), port("lstm", shared), cases=10)) == {
        "forget-bias": 1
    }


@pytest.mark.parametrize("cause", ["forget-bias", "padding-output", "axes-swapped", "reduced-precision", "batch-leak"])
def test_an_allowed_cause_passes(cause):
    result = diagnosed("lstm", {cause: FAULTS[cause][1]("lstm", np.random.RandomState(1))}, allow=[cause], cases=12)
    assert (result.verdict, result.causes, [c.id for c in result.allowed]) == ("equivalent", [], [cause])


def test_everything_beside_an_allowed_cause_is_still_judged():
    result = diagnosed("lstm", {"forget-bias": 1.0, "reverse-over-padding": True}, allow=["forget-bias"], cases=12)
    assert (result.verdict, named(result), result.smallest_case.directions) == (
        "different",
        {"reverse-over-padding": None},
        2,
    )
    for allowed in ("forget-bias", "axes-swapped"):
        result = diagnosed("lstm", {allowed: 1.0, "past-32": True}, allow=[allowed], cases=12)
        assert (result.verdict, result.sections[0].unexplained.only_when) == ("different", ["hidden > 32"])


def test_sides_that_agree_are_not_interrogated():
    calls, right = [], port("lstm")

    def lstm(x, weights, h0, c0, lengths):
        calls.append(x)
        return right(x, weights, h0, c0, lengths)

    assert compare(lstm, cases=10)
    # One to recognise it, one more for the case that is called twice, and the two edges.
    assert len(calls) == 10 + 1 + 1 + 2


@pytest.mark.parametrize(
    "faults",
    [
        {"reverse-not-flipped": True, "mask-not-reversed": True},
        {"padding-side": True, "initial-state-ignored:chunks": 3},
        {"weights-transposed": True, "concat-order": True},
        {"axes-swapped": True, "initial-state-ignored:restarts": 10},
        {"axes-swapped": True, "initial-state-ignored:chunks": 16},
        {"approximate-activation": "looked-up", "bias-handling": (0, 0)},
        {"nondeterministic": 1e-4, "reduced-precision": np.float16},
        {"approximate-activation": "rational", "reduced-precision": np.float16},
        {"stack-wiring": True, "gru-candidate-bias": True, "only": ("gru-candidate-bias", lambda layer, _: layer > 0)},
    ],
    ids=lambda faults: "+".join(faults),
)
def test_faults_that_show_only_together_are_told_apart(faults):
    assert named(diagnosed("gru", faults, cases=18)).keys() == causes(faults)
