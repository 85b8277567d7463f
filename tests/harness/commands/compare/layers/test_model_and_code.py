"""A model against a function or a named implementation, which get its weights, and on the user's own inputs."""

import numpy as np
import pytest
from trained import GROUP, X, cause_ids, onnx_model, saved, torch_layer

from rnnparity.harness import UsageError, compare

pytestmark = GROUP


def port(offset=0.0, gate=lambda a: 1 / (1 + np.exp(-a)), seen=None):
    def lstm(x, w_ih, w_hh, b_ih, b_hh):
        if seen is not None:
            seen.append((x, w_ih))
        h = c = np.zeros((x.shape[1], w_hh.shape[1]), x.dtype)
        ys = []
        for step in x:
            i, f, g, o = np.split(step @ w_ih.T + h @ w_hh.T + b_ih + b_hh, 4, axis=-1)
            c = gate(f + offset) * c + gate(i) * np.tanh(g)
            ys.append(h := gate(o) * np.tanh(c))
        return np.stack(ys)

    return lstm


def test_a_function_gets_the_weights_of_each_layer_and_direction():
    layer, seen = torch_layer(num_layers=2, bidirectional=True), []
    result = compare(port(seen=seen), saved("m.pt", layer), cases=10)
    assert (result.verdict, len(result.sections)) == ("equivalent", 4)
    for name, weight in layer.state_dict().items():
        assert "weight_ih" not in name or any(np.array_equal(given, weight) for _, given in seen)


def test_a_faulty_function_gets_its_cause():
    result = compare(saved("m.pt", torch_layer()), port(offset=1.0), cases=12)
    assert [(cause.id, cause.side) for cause in result.causes] == [("forget-bias", "lstm")]


def test_a_function_must_follow_the_conventions_of_the_file():
    model = onnx_model(activations=["HardSigmoid", "Tanh", "Tanh"])
    assert compare(model, port(gate=lambda a: np.clip(0.2 * a + 0.5, 0, 1)), cases=10).equivalent
    assert [(cause.id, cause.side) for cause in compare(model, port(), cases=12).causes] == [
        ("gate-activation", "ONNX Model")
    ]


def test_a_named_implementation_gets_the_weights_too():
    model = onnx_model("GRU")
    assert compare(model, cases=10).equivalent
    assert cause_ids(compare(model, "onnxruntime", cases=12)) == ["gru-reset-placement"]


def test_pins_choose_among_the_layers():
    path = saved("m.pt", torch_layer(num_layers=2))
    assert [section.name for section in compare(path, cases=10, pin={"input": 5}).sections] == ["rnn.l1"]
    with pytest.raises(UsageError, match=r"No layer .* rnn\.l0 \(lstm 3→5\)"):
        compare(path, cell="gru")


def test_own_inputs_reach_the_first_layer_and_its_outputs_the_second():
    import torch

    seen, first = [], torch_layer()
    np.savez("in.npz", x=X.swapaxes(0, 1), labels=np.zeros(2))
    batch_major = port(seen=seen)

    def lstm(x, w_ih, w_hh, b_ih, b_hh):
        return batch_major(x.swapaxes(0, 1), w_ih, w_hh, b_ih, b_hh).swapaxes(0, 1)

    result = compare(saved("m.pt", torch_layer(num_layers=2)), lstm, inputs="in.npz", layout="batch-major")
    assert [(s.name, s.verdict) for s in result.sections] == [(f"rnn.l{k} on in.npz", "equivalent") for k in (0, 1)]
    assert any("Ignored in in.npz: labels" in note for note in result.notes)
    np.testing.assert_array_equal(seen[-2][0], X)
    np.testing.assert_allclose(seen[-1][0], first(torch.tensor(X))[0].detach(), atol=1e-6)


def test_a_fault_that_only_the_last_of_many_sequences_shows():
    x = np.zeros((2, 1500, 3))
    x[1, -1, 0] = 77.0
    np.savez("in.npz", x=x)

    def lstm(x, w_ih, w_hh, b_ih, b_hh):
        return port()(np.where(x == 77, 0, x), w_ih, w_hh, b_ih, b_hh)

    path = saved("m.pt", torch_layer())
    result = compare(path, lstm, inputs="in.npz", cases=10)
    assert [section.verdict for section in result.sections] == ["equivalent", "different", "equivalent"]
    again = compare(path, lstm, inputs="in.npz", case=result.smallest_case.id)
    assert (again.verdict, again.smallest_case.finding) == ("different", result.smallest_case.finding)


def test_own_inputs_with_lengths_and_states_still_get_a_cause():
    np.savez("in.npz", x=X, lengths=[4, 6], h0=np.full((2, 5), 0.5))
    a, b = onnx_model("GRU"), onnx_model("GRU", linear_before_reset=1)
    result = compare(a, b, inputs="in.npz", cases=10)
    assert (result.sections[0].verdict, cause_ids(result)) == ("different", ["gru-reset-placement"])
    assert compare(a, b, inputs="in.npz", cases=10, allow=["gru-reset-placement"]).equivalent


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": X, "b": X}, "no array named x; it holds a, b"),
        ({"x": X[None]}, r"has shape \(1, 6, 2, 3\)"),
        ({"x": X[:0]}, r"has shape \(0, 2, 3\)"),
        ({"x": X[..., :2]}, "2 features on its last axis, and the layers take 3"),
        ({"x": X * np.nan}, "NaN or infinity"),
        ({"x": X.astype(str)}, "real numbers"),
        ({"x": X * 1j}, "real numbers"),
        ({"x": X.astype(float) * 1e300}, "too large for float32"),
        ({"x": X, "lengths": [1] * 6}, "batch-major"),
        ({"x": X, "lengths": [7, 1]}, "holds 7. Use whole numbers from 1 to 6"),
        ({"x": X, "lengths": [1.5, 1]}, "holds 1.5"),
        ({"x": X, "h0": np.zeros((2, 4))}, r"not \(1, 2, 5\)"),
        ({"x": np.zeros((10_001, 1, 3))}, "10,001 steps"),
    ],
)
def test_bad_inputs(arrays, message):
    np.savez("in.npz", **arrays)
    with pytest.raises(UsageError, match=message):
        compare(onnx_model(), inputs="in.npz")


def test_an_inputs_file_that_is_none(tmp_path):
    with pytest.raises(UsageError, match=r"Cannot read in\.npz"):
        compare(onnx_model(), inputs="in.npz")
    (tmp_path / "in.npz").write_text("1,2,3\n")
    with pytest.raises(UsageError, match="is no npz file"):
        compare(onnx_model(), inputs="in.npz")


def test_what_was_left_out_of_the_inputs_is_said():
    path = saved("m.pt", layer := torch_layer())
    np.savetxt("in.csv", np.random.RandomState(0).randn(4, layer.input_size), delimiter=",", footer="checked")
    assert "Not read in in.csv: line 5." in compare(path, path, inputs="in.csv", cases=10).notes
