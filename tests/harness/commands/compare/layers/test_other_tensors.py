"""Where a side holds only weights, the tensors outside its recurrent layers are matched by value."""

import json

import numpy as np
import pytest
import torch
from torch import nn

from rnnparity import compare
from rnnparity.cases.errors import quietly

IDS = torch.ones(2, 9, dtype=torch.int64)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.words, self.conv, self.norm = nn.Embedding(40, 5), nn.Conv1d(5, 6, 3), nn.BatchNorm1d(6)
        self.rnn, self.head = nn.GRU(6, 6, batch_first=True), nn.Linear(6, 1)
        for tensor in self.norm.weight, self.norm.bias, self.norm.running_mean, self.norm.running_var:
            tensor.data.uniform_(0.5, 1.5)
        self.eval()

    def forward(self, ids):
        return self.head(self.rnn(self.norm(self.conv(self.words(ids).transpose(1, 2))).transpose(1, 2))[0])


def changed(name):
    model = Tagger()
    model.state_dict()[name][0] = 0
    return model


def as_weights(model, folder):
    torch.save(model.state_dict(), folder / "b.pt")
    return folder / "b.pt"


def as_onnx(model, folder):
    with quietly():
        torch.onnx.export(model, (IDS,), folder / "b.onnx", dynamo=False)
    return folder / "b.onnx"


def as_npz(model, folder):
    """Under other names, with the head transposed, in half precision."""
    state = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    outside = {f"t{k}": array.T.astype("float16") for k, (name, array) in enumerate(state.items()) if name[:3] != "rnn"}
    np.savez(folder / "b.npz", **outside, **{name: array for name, array in state.items() if name[:3] == "rnn"})
    return folder / "b.npz"


def as_it_is(model, folder):
    return model


def checkpoint(path, step):
    """The same weights, with another state of the optimiser and another loss."""
    model = Tagger()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.0)
    (model(IDS).sum() * step).backward()
    optimizer.step()
    torch.save({"net": model.state_dict(), "opt": optimizer.state_dict(), "val_loss": torch.tensor(1 / step)}, path)
    return path


@pytest.fixture
def original(tmp_path):
    return checkpoint(tmp_path / "a.pt", 1)


@pytest.mark.parametrize("store", [as_weights, as_onnx, as_npz, as_it_is])
def test_the_same_weights_pass_in_any_format(original, tmp_path, store):
    result = compare(original, store(Tagger(), tmp_path), cases=10)
    assert result.headline == "layers equivalent"
    assert "Outside the recurrent layers, 9 tensors matched by value." in result.notes


@pytest.mark.parametrize("store", [as_weights, as_onnx, as_npz, as_it_is])
@pytest.mark.parametrize("name", ["words.weight", "head.bias", "norm.running_mean", "conv.weight"])
def test_one_tensor_that_differs_is_a_difference(original, tmp_path, store, name):
    result = compare(original, store(changed(name), tmp_path), cases=10)
    assert result.verdict == "different"
    assert [(cause.id, cause.sections) for cause in result.causes] == [("different-weights", ["other tensors"])]


def test_the_state_of_training_is_no_weight(original, tmp_path):
    assert compare(original, checkpoint(tmp_path / "b.pt", 2), cases=10)


def test_a_side_may_be_a_part_of_the_other(original):
    result = compare(original, nn.ModuleDict({"rnn": Tagger().rnn, "head": Tagger().head}), cases=10)
    assert result.equivalent and any("Not compared" in note and "net.words.weight" in note for note in result.notes)


def without(*names, prefix=""):
    return {prefix + name: tensor for name, tensor in Tagger().state_dict().items() if name not in names}


@pytest.mark.parametrize("prefix", ["", "module."])
@pytest.mark.parametrize("name", ["head.bias", "conv.weight", "norm.running_var"])
def test_a_layer_that_has_lost_a_tensor_is_a_difference(original, name, prefix):
    torch.save(without(name, prefix=prefix), "b.pt")
    (cause,) = compare(original, "b.pt", cases=5).causes
    assert (cause.id, cause.value, cause.summary) == ("different-weights", [f"net.{name}"], f"lacks net.{name}")


def test_a_tensor_that_only_the_port_has_is_a_difference():
    (cause,) = compare(without("head.bias"), Tagger(), cases=5).causes
    assert (cause.value, cause.side) == (["head.bias"], "torch Tagger")


def test_a_file_that_lacks_a_whole_layer_is_no_pass(cli):
    np.savez("a.npz", **without())
    np.savez("b.npz", **without("words.weight"))
    done = cli("compare", "a.npz", "b.npz", "--cases", "5")
    assert done.returncode == 3 and "words.weight" in done.stdout and "--scope layers" in done.stdout
    assert compare("a.npz", "b.npz", cases=5, allow=["different-weights"])


def test_a_file_of_recurrent_layers_has_lost_nothing(original):
    assert compare(original, Tagger().rnn.state_dict(), cases=5)


def test_a_bias_of_zeros_and_a_buffer_that_is_not_saved_are_not_lost():
    model = Tagger()
    model.head.bias.data.zero_()
    model.words.register_buffer("positions", torch.randn(9, 5), persistent=False)
    assert compare(model, without("head.bias"), cases=5)


def test_what_an_export_has_quantised_is_not_lost(original, tmp_path):
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(as_onnx(Tagger(), tmp_path), "small.onnx", op_types_to_quantize=["Gather", "MatMul"])
    assert compare(original, "small.onnx", cases=5)


def test_the_zeros_that_an_export_starts_from_are_no_weight(original, tmp_path):
    """They have the shape of several tensors that only the original has."""
    with quietly():
        torch.onnx.export(Tagger().rnn, (torch.zeros(1, 7, 6),), tmp_path / "b.onnx", dynamo=False)
    assert compare(original, tmp_path / "b.onnx", cases=10)


def test_a_square_kernel_from_keras_has_to_be_transposed(tmp_path):
    kernel, rnn = torch.randn(6, 6), Tagger().rnn.state_dict()
    np.savez(tmp_path / "a.npz", **rnn, **{"head/kernel": kernel})
    for name, weight in {"right.pt": kernel.T, "wrong.pt": kernel}.items():
        torch.save(rnn | {"head.weight": weight}, tmp_path / name)
    assert compare(tmp_path / "a.npz", tmp_path / "right.pt", cases=10)
    assert compare(tmp_path / "a.npz", tmp_path / "wrong.pt", cases=10).causes[0].fix == "transpose head.weight"


def test_the_prefix_of_a_runtime_drops_no_tensor(original, tmp_path):
    port = as_onnx(changed("head.bias"), tmp_path)
    causes = compare(original, f"onnx-reference:{port}", cases=10).causes
    assert ("different-weights", ["head.bias"]) in [(cause.id, cause.value) for cause in causes]


def test_a_state_dict_need_not_be_saved():
    assert compare(Tagger().state_dict(), Tagger(), cases=10)
    assert compare(Tagger().state_dict(), changed("head.weight"), cases=10).causes[0].value == ["head.weight"]


def test_options_that_choose_the_layers_leave_the_rest_out(original):
    port = changed("head.weight")
    assert compare(original, port, cases=10, scope="layers")
    assert compare(f"{original}:rnn", port, cases=10)
    allowed = compare(original, port, cases=10, allow=["different-weights"])
    assert allowed.equivalent and [cause.id for cause in allowed.allowed] == ["different-weights"]


def test_a_keras_file_against_a_torch_model_in_code(cli, tmp_path):
    import keras

    model = keras.Sequential([keras.Input((None, 3)), keras.layers.SimpleRNN(4), keras.layers.Dense(2)])
    model.compile("adam", "mse", metrics=["mae"])
    model.fit(np.ones((2, 5, 3)), np.ones((2, 2)), verbose=0)
    model.save_weights(tmp_path / "a.weights.h5")
    kernel, recurrent, bias, head, head_bias = map(torch.tensor, model.get_weights())
    state = {"0.weight_ih_l0": kernel.T, "0.weight_hh_l0": recurrent.T, "0.bias_ih_l0": bias, "0.bias_hh_l0": 0 * bias}
    (tmp_path / "port.py").write_text(
        "import torch\n\n"
        "def net():\n"
        "    model = torch.nn.Sequential(torch.nn.RNN(3, 4), torch.nn.Linear(4, 2))\n"
        "    model.load_state_dict(torch.load('b.pt'))\n"
        "    return model\n"
    )
    command = "compare", "a.weights.h5", "port.py:net", "--cases", "10", "--json", "r.json", "--html", "r.html"
    torch.save(state | {"1.weight": head.T, "1.bias": head_bias}, tmp_path / "b.pt")
    assert cli(*command).returncode == 0

    torch.save(state | {"1.weight": head.reshape(2, 4), "1.bias": head_bias}, tmp_path / "b.pt")
    done = cli(*command)
    assert done.returncode == 1 and "with a transpose where it is now reshaped" in done.stdout
    assert json.loads((tmp_path / "r.json").read_text())["sections"][-1]["weights_differed"] == 1
    assert "1 of 2 tensors differs" in (tmp_path / "r.html").read_text()
