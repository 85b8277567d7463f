"""What is read from torch, safetensors and npz files computes what the layer that was saved does."""

import numpy as np
import pytest
from trained import GROUP, as_read, assert_same_outputs, saved, summary, torch_layer, torch_output

from rnnparity.cases.errors import UsageError
from rnnparity.implementations.layers.assumptions import Assumptions
from rnnparity.implementations.loading.reading import read_model

pytestmark = GROUP


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("LSTM", {"num_layers": 3, "bidirectional": True}),
        ("LSTM", {"num_layers": 2, "proj_size": 2}),
        ("LSTM", {"hidden": 3}),
        ("GRU", {"bias": False}),
        ("GRU", {"num_layers": 11}),
        ("RNN", {"bidirectional": True}),
    ],
)
@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_state_dicts(tmp_path, kind, options):
    layer = torch_layer(kind, **options)
    model = read_model(saved(tmp_path / "m.pt", layer))
    assert len(model.layers) == layer.num_layers
    assert_same_outputs(as_read(model.layers), torch_output(layer))


@pytest.mark.parametrize("wrapper", ["state_dict", "model_state"])
@pytest.mark.parametrize("zipped", [True, False])
def test_wrapped_checkpoints(tmp_path, wrapper, zipped):
    import torch

    layer = torch_layer()
    moments = {k: {"exp_avg": p.detach(), "exp_avg_sq": p.detach() ** 2} for k, p in enumerate(layer.parameters())}
    state = {f"module.encoder.{key}": value for key, value in layer.state_dict().items()}
    checkpoint = {"step": 3, wrapper: state, "opt": {"state": moments}}
    torch.save(checkpoint, tmp_path / "M.CKPT", _use_new_zipfile_serialization=zipped)
    model = read_model(str(tmp_path / "M.CKPT"))
    assert summary(model.layers) == [("encoder", "lstm", 3, 5, 1)]
    assert_same_outputs(as_read(model.layers), torch_output(layer))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
@pytest.mark.parametrize("name", ["m.pt", "m.SAFETENSORS"])
def test_other_dtypes(tmp_path, dtype, name):
    import torch
    from safetensors.torch import save_file

    layer = torch_layer(num_layers=2).to(getattr(torch, dtype))
    (torch.save if name == "m.pt" else save_file)(layer.state_dict(), tmp_path / name)
    model = read_model(str(tmp_path / name))
    assert [one.dtype for one in model.layers] == [dtype, dtype]
    assert_same_outputs(as_read(model.layers), torch_output(layer.float()))


def test_a_cell_has_no_layer_suffix(tmp_path):
    cell = torch_layer("GRUCell")
    model = read_model(saved(tmp_path / "m.pt", {f"decoder.{key}": value for key, value in cell.state_dict().items()}))
    assert summary(model.layers) == [("decoder", "gru", 3, 5, 1)]


def test_a_plain_rnn_does_not_record_its_activation(tmp_path):
    layer = torch_layer("RNN", nonlinearity="relu")
    path = saved(tmp_path / "m.pt", layer)
    assert read_model(path).layers[0].assumed == ("cell-activation",)
    (told,) = read_model(path, Assumptions(["nonlinearity=relu"])).layers
    assert (told.cell, told.assumed) == ("rnn-relu", ())
    assert_same_outputs(as_read([told]), torch_output(layer))


@pytest.mark.parametrize("names", [None, ("enc.Wx", "enc.Wh", "enc.bx", "enc.bh"), ("w_ih", "w_hh", "b_ih", "b_hh")])
@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_arrays_under_other_names_are_found_by_shape(tmp_path, names, kind):
    layer = torch_layer(kind, hidden=3)
    arrays = [tensor.numpy() for tensor in layer.state_dict().values()]
    dense = [np.ones((7, 3)), np.ones(7)]
    np.savez(tmp_path / "m.npz", *([] if names else dense + arrays + dense), **dict(zip(names or (), arrays)))
    assert_same_outputs(as_read(read_model(str(tmp_path / "m.npz")).layers), torch_output(layer))


def test_the_gate_order_of_nameless_arrays_can_be_set(tmp_path):
    layer = torch_layer()
    stored = [np.concatenate([np.split(t.numpy(), 4)[k] for k in (0, 3, 1, 2)]) for t in layer.state_dict().values()]
    np.savez(tmp_path / "m.npz", *stored)
    assert "gate-order" in read_model(str(tmp_path / "m.npz")).layers[0].assumed
    told = read_model(str(tmp_path / "m.npz"), Assumptions(["gate-order=iofg"]))
    assert_same_outputs(as_read(told.layers), torch_output(layer))


def test_layers_can_be_selected(tmp_path):
    import torch

    modules = torch.nn.ModuleDict({"a": torch_layer(num_layers=2), "b": torch_layer("GRU")})
    path = saved(tmp_path / "m:1.pt", modules)
    assert [layer.name for layer in read_model(f"{path}:a").layers] == ["a.l0", "a.l1"]
    assert [layer.name for layer in read_model(f"{path}:a.l1,b").layers] == ["a.l1", "b"]


@pytest.mark.parametrize("names", [["bias_ih_l0"], ["weight_ih_l0", "weight_hh_l0"]])
@pytest.mark.parametrize("how", ["pruned", "normed"])
def test_weights_that_are_computed_are_never_taken_for_absent(tmp_path, names, how):
    import torch
    from torch.nn.utils import parametrizations, prune

    layer = torch_layer(bias=len(names) == 1)
    for name in names:
        prune.l1_unstructured(layer, name, 0.2) if how == "pruned" else parametrizations.weight_norm(layer, name)
    model = read_model(saved(tmp_path / "m.pt", torch.nn.ModuleDict({"a": layer, "b": torch_layer()})))
    assert [one.name for one in model.layers] == ["b"]
    assert [reason.partition(" (")[0] for reason in model.skipped] == ["a computes weights from others"]


def test_a_cell_with_a_layer_norm_is_not_a_plain_one(tmp_path):
    import torch

    cell = torch_layer("LSTMCell")
    beside = {"head.weight": torch.ones(2, 5), "norm_mean": torch.ones(3)}
    assert len(read_model(saved(tmp_path / "m.pt", cell.state_dict() | beside)).layers) == 1
    cell.ln_c = torch.nn.LayerNorm(5)
    for held in (cell, torch.nn.ModuleDict({"cell": cell})):
        with pytest.raises(UsageError, match=r"also has (cell\.)?ln_c\.weight"):
            read_model(saved(tmp_path / "m.pt", held))


def test_an_assumption_finds_its_file_however_the_path_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = saved("./m.pt", torch_layer("RNN"))
    assert read_model(path, Assumptions([f"{path}:activation=relu"])).layers[0].cell == "rnn-relu"
