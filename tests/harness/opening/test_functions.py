"""Every form that a user's function may take."""

import numpy as np
import pytest

from rnnparity.harness import UsageError, assert_equivalent, compare


def sigmoid(a):
    return 1 / (1 + np.exp(-a))


def torch_form(x, w_ih, w_hh, b_ih, b_hh, h0, c0, w_hr):
    h, c, ys = h0, c0, []
    for step in x:
        i, f, g, o = np.split(step @ w_ih.T + b_ih + h @ w_hh.T + b_hh, 4, axis=1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        ys.append(h := (sigmoid(o) * np.tanh(c)) @ w_hr.T)
    return np.stack(ys), (h, c)


def keras_form(x, kernel, recurrent_kernel, bias, h0):
    h, ys = h0, []
    for step in x.swapaxes(0, 1):
        xz, xr, xn = np.split(step @ kernel + bias[0], 3, axis=1)
        hz, hr, hn = np.split(h @ recurrent_kernel + bias[1], 3, axis=1)
        z = sigmoid(xz + hz)
        ys.append(h := z * h + (1 - z) * np.tanh(xn + sigmoid(xr + hr) * hn))
    return np.stack(ys, axis=1), h


def old_keras_form(x, kernel, recurrent_kernel, bias, h0):
    h, ys, (rz, rr, rn) = h0, [], np.split(recurrent_kernel, 3, axis=1)
    for step in x:
        z, r, n = np.split(step @ kernel + bias, 3, axis=1)
        z = sigmoid(z + h @ rz)
        ys.append(h := z * h + (1 - z) * np.tanh(n + (sigmoid(r + h @ rr) * h) @ rn))
    return np.stack(ys), h


def onnx_form(x, W, R, B, forget_bias=0.0):
    h = c = np.zeros((x.shape[1], R.shape[2]), x.dtype)
    ys = []
    for step in x:
        i, o, f, g = np.split(step @ W[0].T + h @ R[0].T + sum(np.split(B[0], 2)), 4, axis=1)
        c = sigmoid(f + forget_bias) * c + sigmoid(i) * np.tanh(g)
        ys.append(h := sigmoid(o) * np.tanh(c))
    return np.stack(ys)[:, None]


def without_biases(x, w_ih, w_hh, *, h0):
    return np.stack([h0 := np.maximum(step @ w_ih.T + h0 @ w_hh.T, 0) for step in x])


@pytest.mark.parametrize(
    ("function", "layout", "cell", "uncovered"),
    [
        (torch_form, "time-major", "lstm", "ragged lengths"),
        (keras_form, "batch-major", "gru", "stacked layers"),
        (onnx_form, "time-major", "lstm", "initial state"),
        (without_biases, "time-major", "rnn-relu", "biases"),
    ],
)
def test_each_weight_form_is_recognised_and_equivalent(function, layout, cell, uncovered):
    (section,) = assert_equivalent(function, layout=layout, cases=20).sections
    assert section.cell == cell and {uncovered, "gradients"} <= set(section.not_covered)


@pytest.mark.parametrize("pin", [{}, {"batch": 1}, {"batch": 2}], ids=str)
def test_a_gru_with_keras_s_single_bias_is_given_one(pin):
    result = compare(old_keras_form, cell="gru", cases=10, pin=pin)
    assert [cause.id for cause in result.causes] == ["gru-reset-placement"]


@pytest.mark.parametrize(("used", "causes"), [(1, []), (0, ["initial-state-ignored"])])
def test_an_lstm_that_takes_h0_alone_is_tested_on_it(used, causes):
    def lstm(x, w_ih, w_hh, b_ih, b_hh, h0):
        return torch_form(x, w_ih, w_hh, b_ih, b_hh, used * h0, 0 * h0, np.eye(h0.shape[1], dtype=x.dtype))

    result = compare(lstm, cases=10)
    assert (result.equivalent, [cause.id for cause in result.causes]) == (not causes, causes)
    assert "initial c" in result.sections[0].not_covered


def test_a_function_that_returns_nothing_useful_is_an_error():
    assert "runs as no cell" in compare(lambda x, w_ih, w_hh: np.zeros((0, 1, w_hh.shape[1]))).error


def test_a_forgotten_layout_is_named():
    (cause,) = compare(keras_form, cases=20).causes
    assert cause.id == "axes-swapped" and "--layout batch-major" in cause.fix


def test_fixes_are_worded_in_the_function_s_own_form():
    def gru(x, kernel, recurrent_kernel, bias, h0):
        def swapped(a):
            z, r, n = np.split(a, 3, axis=-1)
            return np.concatenate([r, z, n], axis=-1)

        return keras_form(x, swapped(kernel), swapped(recurrent_kernel), swapped(bias), h0)

    (cause,) = compare(gru, layout="batch-major", cases=10).causes
    assert cause.summary == "reads its gates as r, z, n; the weights are in z, r, n"
    assert cause.fix == "swap the 1st and 2nd blocks of kernel, recurrent_kernel and bias"


def test_a_faulty_function_with_no_telling_name_is_recognised():
    def sliced(x, w_ih, w_hh, b_ih, b_hh, h0):
        h, ys, n = h0, [], h0.shape[1]
        for step in x:
            a, b = step @ w_ih.T + b_ih, h @ w_hh.T + b_hh
            z, r = sigmoid(a[:, :n] + b[:, :n]), sigmoid(a[:, n : 2 * n] + b[:, n : 2 * n])
            ys.append(h := (1 - z) * h + z * np.tanh(a[:, 2 * n : 3 * n] + r * b[:, 2 * n : 3 * n]))
        return np.stack(ys)

    result = compare(sliced, cases=10)
    assert [cause.id for cause in result.causes] == ["gate-order", "gru-update-flipped"]


def test_an_unclear_cell_is_asked_for():
    def mystery(x, w_ih, w_hh, h0):
        return np.stack([h0 := np.sin(step @ w_ih.T + h0 @ w_hh.T) ** 2 for step in x])

    with pytest.raises(UsageError, match="--cell"):
        compare(mystery)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x, w_ih, whh: x.missing, "could not be called as a cell.*whh is a matrix.*AttributeError"),
        (lambda x, w_ih, eps: x, "meaning was not found: eps"),
        (lambda x: x, "takes no weights"),
        (3, "A side is"),
        ({"weight_ih_l0": np.zeros((99, 99))}, "^.{,200}pass its module"),
        (lambda *inputs: inputs, "Wrap the object"),
    ],
)
def test_bad_signatures_are_explained(function, words):
    with pytest.raises(UsageError, match=words):
        compare(function)


DIFFERENTIABLE = """
import {module} as lib
def rnn_tanh(x: lib.{kind}, w_ih, w_hh, b_ih, b_hh, h0):
    h, ys = h0, []
    for t in range(len(x)):
        h = {ops}.tanh({ops}.einsum("bi,hi->bh", x[t], w_ih) + {ops}.einsum("bi,hi->bh", h, w_hh) + b_ih + b_hh)
        ys.append(h)
    return {ops}.stack(ys), h
def truncated(x: lib.{kind}, w_ih, w_hh, b_ih, b_hh, h0):
    return rnn_tanh(x, w_ih, w_hh, b_ih, b_hh, {stop}(h0))
"""
LIBRARIES = {
    "torch": {"kind": "Tensor", "ops": "lib", "stop": "lib.detach"},
    "jax": {"kind": "Array", "ops": "lib.numpy", "stop": "lib.lax.stop_gradient"},
    "tensorflow": {"kind": "Tensor", "ops": "lib", "stop": "lib.stop_gradient"},
}


@pytest.mark.parametrize("module", LIBRARIES)
def test_annotated_functions_have_their_gradients_checked(module, tmp_path):
    (file := tmp_path / "port.py").write_text(DIFFERENTIABLE.format(module=module, **LIBRARIES[module]))
    pins = {"steps": 2, "batch": 2, "input": 3, "hidden": 3}
    result = compare(f"{file}:truncated", pin=pins, cases=10)
    assert [cause.id for cause in result.causes] == ["backward-only"]
    differed = {row.name: row.differed for row in result.sections[0].tensors}
    assert differed.pop("d_h0") and not any(differed.values()) and {"d_x", "d_weight_hh", "d_bias_ih"} <= set(differed)


def test_a_function_with_no_gradient_at_all_is_warned_of():
    import torch

    def rnn_relu(x: torch.Tensor, w_ih, w_hh, h0):
        return torch.stack([h0 := torch.relu(step @ w_ih.T + h0 @ w_hh.T) for step in x]).detach()

    assert "no gradient flows" in assert_equivalent(rnn_relu, cases=10).sections[0].notes[0]


def test_weights_copied_out_of_the_graph_are_not_covered_rather_than_blamed():
    import torch

    def lstm(x: torch.Tensor, weights, h0, c0):
        layer = torch.nn.LSTM(x.shape[2], h0.shape[2])
        layer.load_state_dict(weights)
        return layer(x, (h0, c0))

    result = assert_equivalent(lstm, pin={"layers": 1, "directions": 1}, cases=10)
    assert "gradients of the weights" in result.sections[0].not_covered
