"""Faults that show only at some sizes or in some layers, approximate activations, and cells that are no LSTM or GRU."""

import numpy as np
import pytest
import torch
from planting import PLACES, diagnosed
from ports import FUNCTIONS, port

from rnnparity.harness import compare


def named(result):
    return {cause.id: cause.value for cause in result.causes}


def with_y_spoilt(spoil):
    right = port("lstm")

    def lstm(x, weights, h0, c0, lengths):
        y, h, c = right(x, weights, h0, c0, lengths)
        return spoil(y, x.shape, c.shape[2]), h, c

    return lstm


@pytest.mark.parametrize(
    ("size", "condition"),
    [
        (lambda shape, hidden: shape[1] % 8, "batch is a multiple of 8"),
        (lambda shape, hidden: shape[0] % 64, "steps is a multiple of 64"),
        (lambda shape, hidden: hidden % 128, "hidden is a multiple of 128"),
        (lambda shape, hidden: shape[2] <= 64, "input > 64"),
    ],
)
def test_a_fault_at_a_tile_is_found_with_its_true_condition_and_its_size(size, condition):
    result = compare(with_y_spoilt(lambda y, *sizes: y if size(*sizes) else y + np.float32(0.25)), cases=20)
    unexplained = result.sections[0].unexplained
    assert (unexplained.only_when, unexplained.largest) == ([condition], pytest.approx(0.25, 1e-5))
    assert "by 0.25" in unexplained.text


def test_what_is_not_covered_follows_from_the_cases_that_ran():
    few, all_unkind = (compare(port("gru"), cell="gru", cases=n).sections[0].not_covered for n in (10, 20))
    assert {"batch > 33", "layers > 3", "padding on the left", "a mask with holes"} <= set(few)
    assert {"steps > 260", "batch > 65", "input > 65", "hidden > 129", "layers > 5"} <= set(all_unkind)
    assert "batch > 1" in diagnosed("gru", {"batch-leak": 0.1}, allow=["batch-leak"], cases=10).sections[0].not_covered


@pytest.mark.parametrize("place", PLACES)
def test_a_convention_in_one_place_is_named_with_it_and_allowed_only_there(place):
    faults = {"gate-order": "igfo", "forget-bias": 0.7, "only": ("forget-bias", PLACES[place])}
    result = diagnosed("lstm", faults, cases=20)
    assert named(result) == {"gate-order": "igfo", "forget-bias": 0.7}
    assert [cause.summary.endswith(f", only in {place}") for cause in result.causes] == [False, True]
    assert diagnosed("lstm", faults, allow=list(named(result)), cases=20)


def test_directions_that_are_summed_in_every_layer():
    one_layer = port("lstm")

    def lstm(x, weights, h0, c0, lengths):
        directions, states = 1 + ("weight_ih_l0_reverse" in weights), []
        for k in range(len(h0) // directions):
            own = {name.replace(f"_l{k}", "_l0"): array for name, array in weights.items() if f"_l{k}" in name}
            own = {name: a[:, : x.shape[2]] if "weight_ih" in name and sliced else a for name, a in own.items()}
            rows = slice(k * directions, (k + 1) * directions)
            y, *state = one_layer(x, own, h0[rows], c0[rows], lengths)
            x = sum(np.split(y, directions, axis=-1))
            states.append(state)
        return x, *map(np.concatenate, zip(*states))

    # With matrices that are made for two directions below, it either uses half of each or raises.
    for sliced in (True, False):
        result = compare(lstm, cases=12)
        assert (result.verdict, named(result)) == ("different", {"direction-merge": "sum" + "-every-layer" * sliced})


def test_a_state_lost_at_every_step_is_not_taken_for_swapped_axes():
    forgetful = port("gru", {"initial-state-ignored:chunks": 1})

    def gru(x, weights):
        zeros = np.zeros((len(weights) // 4, x.shape[1], len(weights["bias_ih_l0"]) // 3), x.dtype)
        return forgetful(x, weights, zeros, np.full(x.shape[1], len(x)))[0]

    (cause,) = compare(gru, cell="gru", pin={"batch": 1}, cases=10).causes
    assert (cause.id, cause.summary) == ("initial-state-ignored", "drops h at every step")


def test_allowing_the_id_that_once_covered_a_cause_still_accepts_it():
    assert diagnosed("gru", {"mask-not-reversed": True}, allow=["reverse-over-padding"], cases=10)


@pytest.mark.parametrize("kind", ["rational", "interpolated", "looked-up"])
@pytest.mark.parametrize("only_y", [False, True])
def test_an_approximation_is_measured_and_hides_no_fault(kind, only_y):
    def side(**faults):
        run = port("lstm", {"approximate-activation": kind, **faults})
        return lambda x, weights, h0, c0, lengths: run(x, weights, h0, c0, lengths)[: 1 if only_y else 3]

    a = np.linspace(-20, 20, 1_000_001)
    error = np.abs(FUNCTIONS[kind](a) - np.tanh(a)).max()
    found = named(compare(side(**{"forget-bias": 0.5}), cases=10))
    measured = found.pop("approximate-activation")
    # From y alone, the tanh is read off two sweeps that each went through it once more.
    assert found == {"forget-bias": 0.5} and 0.85 < measured / error < (3 if only_y else 1.15)
    assert compare(side(), allow=["approximate-activation"], cases=10)
    assert not compare(side(scaled=1.03), allow=["approximate-activation"], cases=10)


@pytest.mark.parametrize("outputs", [3, 1])
def test_an_approximation_beside_coupled_gates_is_not_taken_for_rounding(outputs):
    run = port("lstm", {"approximate-activation": "looked-up", "coupled-gates": True})
    result = compare(lambda x, weights, h0, c0, lengths: run(x, weights, h0, c0, lengths)[:outputs], cases=10)
    assert named(result).keys() == {"approximate-activation", "coupled-gates"}


def test_a_tanh_that_levels_off_ten_roundoffs_short_of_one():
    """That is at the edge of the envelope, where a few cases in a hundred differ."""
    (cause,) = diagnosed("lstm", {"approximate-activation": "levels-off"}).causes
    assert (cause.id, cause.value) == ("approximate-activation", pytest.approx(10 * 2.0**-24, 0.05))


@pytest.mark.parametrize("narrow", [np.float16, np.int8])
def test_rounding_is_no_approximate_activation_and_needs_no_gpu_advice(narrow):
    def coarse(a):
        step = np.abs(a).max() / 127 or 1
        return (np.rint(a / step) * step if narrow is np.int8 else a.astype(narrow)).astype(a.dtype)

    right = port("gru")

    def gru(x, weights, h0, lengths):
        return right(
            x, {k: coarse(a) if a.ndim == 2 or narrow is np.float16 else a for k, a in weights.items()}, h0, lengths
        )

    (cause,) = compare(gru, cases=10).causes
    assert (cause.id, "TF32" in cause.fix) == ("reduced-precision", False)


def normalised_gru(norm, library):
    def gru(x, w_ih, w_hh, b_ih, b_hh, h0):
        h, ys, n = h0, [], h0.shape[1]
        for step in x:
            given, fed = norm(step @ w_ih.T) + b_ih, norm(h @ w_hh.T) + b_hh
            gates = 0.5 + 0.5 * library.tanh(0.5 * (given + fed)[:, : 2 * n])
            new = library.tanh(given[:, 2 * n :] + gates[:, :n] * fed[:, 2 * n :])
            ys.append(h := new + gates[:, n:] * (h - new))
        return library.stack(ys), h

    return gru


@pytest.mark.parametrize(("epsilon", "verdict"), [(1e-5, "equivalent"), (2e-5, "different")])
def test_two_sides_of_another_cell_are_judged_against_each_other(epsilon, verdict):
    def in_torch(x: torch.Tensor, w_ih, w_hh, b_ih, b_hh, h0):
        gru = normalised_gru(lambda a: torch.nn.functional.layer_norm(a, a.shape[-1:]), torch)
        return gru(x, w_ih, w_hh, b_ih, b_hh, h0)

    in_numpy = normalised_gru(lambda a: (a - a.mean(1, keepdims=True)) / np.sqrt(a.var(1, keepdims=True) + epsilon), np)
    result = compare(in_torch, in_numpy, cell="gru", cases=40)
    assert (result.verdict, result.causes) == (verdict, [])


def test_where_a_has_the_convention_the_fix_is_for_b():
    original, right = port("lstm", {"forget-bias": 1.0}), port("lstm")
    (cause,) = compare(original, right, cases=10).causes
    assert cause.fix.startswith("add 1.0 to the forget block of B's bias")

    def fixed(x, weights, h0, c0, lengths):
        offset = np.repeat(np.float32([0, 1, 0, 0]), c0.shape[2])
        return right(x, {k: a + offset if "bias_ih" in k else a for k, a in weights.items()}, h0, c0, lengths)

    assert compare(original, fixed, cases=10)


@pytest.mark.parametrize(("state", "causes"), [(lambda s: s, []), (lambda s: None, ["initial-state-ignored"])])
def test_an_optional_state_argument_of_a_function_is_given_a_state(state, causes):
    def lstm(x, w_ih, w_hh, b_ih, b_hh, hx=None):
        h, c = state(hx) or [np.zeros((x.shape[1], w_hh.shape[1]), x.dtype)] * 2
        weights = {"weight_ih_l0": w_ih, "weight_hh_l0": w_hh, "bias_ih_l0": b_ih, "bias_hh_l0": b_hh}
        return port("lstm")(x, weights, h[None], c[None], np.full(x.shape[1], len(x)))

    result = compare(lstm, cases=10)
    assert (list(named(result)), "initial state" in result.sections[0].not_covered) == (causes, False)
