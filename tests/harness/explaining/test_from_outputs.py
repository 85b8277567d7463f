"""Causes that are found by planting suspects in the side that can be read."""

import numpy as np
import pytest
import torch
from firmware import Amp, causes, export, library, log, port, sigmoid, signal
from torch import nn

from rnnparity import compare
from rnnparity.harness.explaining.outputs import bench

MODEL, X = Amp(), signal()
GRID = np.linspace(-8, 8, 257)


def late(y, steps):
    return np.concatenate([0 * y[:steps], y[:-steps]])


def hard(a):
    return np.clip(a / 6 + 0.5, 0, 1)


def against(y, model=MODEL, x=X, **options):
    return compare(model, log(y), data=x[None], **options)


@pytest.mark.parametrize(
    ("y", "found"),
    [
        (lambda: port(MODEL, X, order="igfo"), {"gate-order": "igfo"}),
        (lambda: port(MODEL, X, forget=0.7), {"forget-bias": 0.7}),
        (lambda: port(MODEL, X, gate=hard), {"gate-activation": 1 / 6}),
        (lambda: port(MODEL, 3 * X - 0.25), {"input-scale": {"gain": 3, "offset": -0.25, "cast": False}}),
        (lambda: 128 * port(MODEL, X) + 3, {"output-scale": {"gain": 128, "offset": 3}}),
        (lambda: port(MODEL, X, block=50), {"state-reset": 50}),
        (lambda: late(port(MODEL, X), 17), {"delay": 17}),
        (lambda: port(MODEL, X)[5:], {"delay": -5}),
        (lambda: port(MODEL, late(X, 3)), {"delay": 3}),
        (lambda: port(MODEL, X, order="ifog", block=32), {"gate-order": "ifog", "state-reset": 32}),
        (lambda: late(port(MODEL, X, forget=1), 8), {"delay": 8, "forget-bias": 1}),
    ],
)
def test_a_log_gets_its_causes_with_their_values(y, found):
    result = against(y())
    assert (result.verdict, causes(result)) == ("different", found)
    assert result.sections[0].reproduced and not result.sections[0].unexplained


class Normalising(Amp):
    """It hands nearly all of a gain on to its output, as a model that puts a mask on its input does."""

    def forward(self, x):
        return x * torch.sigmoid(super().forward(x / (x.norm(dim=-1, keepdim=True) + 1e-4)))


@pytest.mark.parametrize(("before", "after", "cause"), [(32768, 1, "input-scale"), (1, 32768, "output-scale")])
def test_a_gain_that_a_model_hands_on_is_named_at_its_own_end(before, after, cause):
    model, x = Normalising(8, 8), 3 * signal(60, 8)
    np.save("y.npy", after * model(torch.tensor(before * x[None])).detach().numpy())
    found = causes(compare(model, "outputs:y.npy", data=x[None]))
    assert list(found) == [cause] and found[cause]["gain"] == 32768


def test_a_suspect_that_rounds_worse_than_the_model_is_left_to_the_judge():
    """At one step two inputs cancel, and with this gain their last bit then matters."""
    model, x = Amp(2), signal(200, 2)
    model.lstm.weight_ih_l0.data[:, 1] = -model.lstm.weight_ih_l0.data[:, 0]
    x[190] = 0.9
    given = 4096 * x
    given[190, 0] = np.nextafter(given[190, 0], np.float32(0))
    given[190, 1] = np.nextafter(given[190, 1], np.float32(np.inf))
    np.save("y.npy", port(model, given))
    assert causes(compare(model, "outputs:y.npy", data=x[None]))["input-scale"]["gain"] == 4096


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(bench, "MOST_SEARCH_COST", 0)
    result = against(port(MODEL, X, order="igfo"))
    assert result.causes == [] and "too large to try every known cause" in result.sections[0].unexplained.text


def test_a_fault_from_outside_the_catalogue_gets_no_cause():
    result = against(port(MODEL, X, leak=0.95), allow=["approximate-activation", "delay"])
    assert (result.verdict, result.causes, result.allowed) == ("different", [], [])
    assert "no known cause" in result.sections[0].unexplained.text


def test_a_few_wrong_numbers_are_no_evidence_for_a_cause():
    result = against(2 * port(MODEL, X)[:3])
    assert (result.verdict, result.causes) == ("different", [])


def test_what_is_allowed_is_taken_as_given_and_the_rest_is_judged():
    assert against(late(port(MODEL, X), 16), allow=["delay"]).equivalent
    result = against(late(port(MODEL, X, order="igfo"), 16), allow=["delay"])
    assert (result.verdict, list(causes(result)), result.allowed[0].id) == ("different", ["gate-order"], "delay")


@pytest.mark.parametrize(
    "functions",
    [
        {"tanh": lambda a: np.interp(a, GRID, np.tanh(GRID))},
        {"tanh": lambda a: np.tanh(np.rint(a * 64) / 64), "gate": lambda a: sigmoid(np.rint(a * 64) / 64)},
        {"tanh": lambda a: np.tanh(a) + 0.002 * a / (1 + a**4)},
    ],
    ids=["interpolated", "nearest", "of no known form"],
)
def test_an_approximate_activation_is_named_and_can_be_allowed(functions):
    x = signal(800)
    side = log(port(MODEL, x, **functions), digits=8)
    assert list(causes(compare(MODEL, side, data=x[None]))) == ["approximate-activation"]
    assert compare(MODEL, side, data=x[None], allow=["approximate-activation"]).equivalent


def test_a_function_s_cause_is_confirmed_on_fresh_cases():
    import onnx

    result = compare(onnx.load(export(MODEL, "amp.onnx")), library(MODEL, gate=hard), cases=20, pin={"batch": 2})
    assert causes(result) == {"gate-activation": 1 / 6}
    assert result.sections[0].confirmed_on >= 5


def test_a_cast_to_whole_numbers_is_shown_by_calling_the_port():
    def casting(x):
        return np.rint(library(MODEL)(0.1 * np.trunc(np.asarray(x)) + 1) * 64) / 64

    assert list(causes(compare(MODEL, casting, data=5 * X[None, :12], cases=20, pin={"steps": 12, "batch": 1}))) == [
        "input-scale"
    ]


class TwoWays(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.gru, self.head = nn.GRU(3, 6, 2, batch_first=True, bidirectional=True), nn.Linear(12, 2)

    def forward(self, x):
        return self.head(self.gru(x)[0])


def test_a_cause_is_found_in_one_direction_of_one_layer():
    faulty, x = TwoWays(), signal(40, 3)
    faulty.gru.bias_hh_l1_reverse.data *= 0
    (cause,) = against(faulty(torch.tensor(x[None]))[0].detach().numpy(), TwoWays(), x).causes
    assert cause.id == "bias-handling" and cause.summary.endswith("only in the reverse direction of gru.l1")


def test_a_classifier_needs_many_examples_and_no_steps():
    class Last(Amp):
        def forward(self, x):
            return super().forward(x)[:, -1]

    model, x = Last(2, 3), np.stack([signal(12, 2, seed) for seed in range(20)])
    side = log([port(model, row, forget=1)[-1] for row in x])
    assert causes(compare(model, side, data=x)) == {"forget-bias": 1}


def test_suspects_are_planted_in_a_keras_model():
    import keras

    def built(**options):
        layers = (
            keras.layers.Bidirectional(keras.layers.GRU(5, return_sequences=True, **options)),
            keras.layers.Dense(2),
        )
        return keras.Sequential([keras.Input((None, 3)), *layers])

    keras.utils.set_random_seed(0)
    model, faulty, x = built(), built(recurrent_activation="hard_sigmoid"), 3 * signal(20, 3)
    faulty.set_weights(model.get_weights())
    assert causes(against(faulty.predict(x[None], verbose=0)[0], model, x)) == {"gate-activation": 1 / 6}


def test_suspects_are_planted_in_the_weights_of_a_jax_model():
    import jax
    from flax import linen

    model, x = linen.RNN(linen.LSTMCell(4)), signal(20, 3)
    variables = model.init(jax.random.key(0), x[None])
    cell = dict(variables["params"]["cell"])
    cell["if"], cell["ig"], cell["hf"], cell["hg"] = cell["ig"], cell["if"], cell["hg"], cell["hf"]
    y = model.apply({"params": {"cell": cell}}, x[None])[0]
    result = against(np.asarray(y), (model, variables), x, layout="batch-major", pin={"steps": 20, "batch": 1})
    assert causes(result) == {"gate-order": "igfo"}


def test_causes_that_fit_alike_are_listed_with_an_input_that_decides():
    """On this constant input, twice the input does the same as twice the bias."""
    model, constant = Amp(2), np.full((40, 2), 0.25, np.float32)
    model.lstm.bias_hh_l0.data[:] = 0
    model.lstm.bias_ih_l0.data[:] = 0.25 * model.lstm.weight_ih_l0.data.sum(1)
    result = against(port(model, 2 * constant), model, constant)
    text = result.sections[0].unexplained.text
    assert (result.verdict, result.causes) == ("different", [])
    assert "bias-handling" in text and "input-scale" in text and "device-deciding.npy" in text
    deciding = np.load("device-deciding.npy")[0]
    assert list(causes(against(port(model, 2 * deciding), model, deciding))) == ["input-scale"]


def test_causes_that_a_shared_fault_makes_alike_are_both_listed():
    """From a state of zeros, it does not matter whether the reset gate comes before the matrix or skips the bias."""
    torch.manual_seed(0)
    gru, x = nn.GRU(3, 4, batch_first=True), signal(40, 3)

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.gru = gru

        def forward(self, x):
            return self.gru(x)[0]

    sums = x @ gru.weight_ih_l0.detach().numpy().T + (gru.bias_ih_l0 + gru.bias_hh_l0).detach().numpy()
    _, update, candidate = np.split(sums, 3, axis=1)
    result = against((1 - sigmoid(update)) * np.tanh(candidate), Model(), x)
    text = result.sections[0].unexplained.text
    assert causes(result) == {"state-reset": 1}
    assert "gru-reset-placement" in text and "gru-candidate-bias" in text and "No input tells them apart" in text
