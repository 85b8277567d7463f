"""`repair`: the mended file matches the original, all else in it stays, and nothing is written that does not match."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import zoo
from safetensors import safe_open
from safetensors.torch import save_file
from zoo import export, made

from rnnparity.harness import UsageError, compare
from rnnparity.harness.commands.repair import repair_file
from rnnparity.harness.settings import Settings
from rnnparity.implementations.layers.mending import NoEdit

pytestmark = pytest.mark.filterwarnings("ignore")


def repaired(a, b, out, force=False, **options):
    return "\n".join(repair_file(a, b, Path(out), Settings(cases=10, **options), force))


def spoilt(name, change, wiring=None):
    entry = made(name, wiring)
    for key, weight in entry.model.rnn.named_parameters():
        weight.data = change(key, weight.data).contiguous()
    return entry


def reordered(*order):
    return lambda key, w: torch.cat([w.chunk(len(order))[k] for k in order])


def by_gate(w, *numbers):
    return torch.tensor(numbers).repeat_interleave(len(w) // len(numbers)).reshape(-1, *[1] * (w.ndim - 1))


FAULTS = {
    "gate-order": ("bidirectional", reordered(0, 2, 1, 3)),
    "weights-transposed": ("gru", lambda key, w: w.T.reshape(w.shape) if "weight_hh" in key else w),
    "bias-handling": ("gru", lambda key, w: 0 * w if "bias_hh" in key else w),
    "forget-bias": ("classifier", lambda key, w: w + by_gate(w, 0, 1, 0, 0) if "bias_ih" in key else w),
    "gru-update-flipped": ("gru", lambda key, w: w * by_gate(w, 1, -1, 1)),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_the_weights_of_an_export(cause):
    name, change = FAULTS[cause]
    said = repaired(export(made(name), "a.onnx"), export(spoilt(name, change), "b.onnx"), "out.onnx")
    assert f"with {cause} undone" in said and "as whole models" in said
    assert compare(made(name).model, "out.onnx", cases=10).headline == "equivalent"
    before, after = onnx.load("b.onnx").graph, onnx.load("out.onnx").graph
    assert list(before.node) == list(after.node)
    assert [t for t in before.initializer if "head" in t.name] == [t for t in after.initializer if "head" in t.name]


@pytest.mark.parametrize(
    ("attribute", "value", "cause"),
    [("linear_before_reset", 0, "gru-reset-placement"), ("activations", ["HardSigmoid", "Tanh"], "gate-activation")],
)
def test_the_attributes_of_an_export(attribute, value, cause):
    model = onnx.load(export(made("gru"), "a.onnx"))
    (node,) = (node for node in model.graph.node if node.op_type == "GRU")
    kept = [one for one in node.attribute if one.name != attribute]
    del node.attribute[:]
    node.attribute.extend([*kept, onnx.helper.make_attribute(attribute, value)])
    onnx.save(model, "b.onnx")
    assert cause in repaired("a.onnx", "b.onnx", "out.onnx")
    assert compare(made("gru").model, "out.onnx", cases=10).headline == "equivalent"
    # The other way round, a state dict has no place for it.
    torch.save(made("gru").model.state_dict(), "b.pt")
    with pytest.raises(NoEdit, match="a state dict cannot hold"):
        repaired("b.onnx", "b.pt", "out.pt")


def test_weights_that_the_graph_computes():
    export(spoilt(*FAULTS["gate-order"]), "b.onnx", do_constant_folding=False)
    repaired(export(made("bidirectional"), "a.onnx"), "b.onnx", "out.onnx")
    assert compare(made("bidirectional").model, "out.onnx", cases=10).headline == "equivalent"


def test_a_checkpoint_keeps_its_keys_and_all_else():
    right, wrong = made("bidirectional").model.state_dict(), spoilt(*FAULTS["gate-order"]).model.state_dict()
    torch.save(right, "a.pt")
    torch.save({"epoch": 7, "state_dict": {f"module.{key}": w for key, w in wrong.items()}}, "b.ckpt")
    assert "in its recurrent layers" in repaired("a.pt", "b.ckpt", "out.ckpt")
    held = torch.load("out.ckpt")
    assert held["epoch"] == 7 and list(held["state_dict"]) == [f"module.{key}" for key in right]
    assert all(map(torch.equal, held["state_dict"].values(), right.values()))

    save_file(wrong, "b.safetensors", {"by": "me"})
    repaired("a.pt", "b.safetensors", "out.safetensors")
    with safe_open("out.safetensors", "pt") as file:
        assert file.metadata() == {"by": "me"} and all(torch.equal(file.get_tensor(k), right[k]) for k in right)


def test_arrays_without_telling_names():
    torch.save(made("classifier").model.state_dict(), "a.pt")

    def as_keras(entry):
        w, r, b_ih, b_hh = (p.detach().numpy() for p in entry.model.rnn.parameters())
        return w.T, r.T, b_ih + b_hh

    np.savez_compressed("b.npz", *as_keras(spoilt("classifier", reordered(0, 2, 1, 3))), note=np.array("mine"))
    repaired("a.pt", "b.npz", "out.npz")
    held = np.load("out.npz")
    assert held["note"] == "mine"
    assert all(np.array_equal(held[f"arr_{k}"], array) for k, array in enumerate(as_keras(made("classifier"))))


def test_where_no_edit_exists_nothing_is_written():
    a = export(made("bidirectional"), "a.onnx")
    other_weights = export(spoilt("bidirectional", lambda key, w: 1.1 * w), "weights.onnx")
    wiring = export(made("bidirectional", lambda n, x: zoo.every(n, x).tanh()), "wiring.onnx")
    both = export(spoilt(*FAULTS["gate-order"], lambda n, x: zoo.every(n, x).tanh()), "both.onnx")
    for b, reason in ((other_weights, "different-weights"), (wiring, "layers agree.*after"), (both, "still does not")):
        with pytest.raises(NoEdit, match=reason):
            repaired(a, b, "out.onnx")
    assert "already matches" in repaired(a, a, "out.onnx")
    assert {path.name for path in Path().iterdir()} == {a, other_weights, wiring, both}


def test_nothing_is_overwritten_unasked(cli):
    a, b = export(made("bidirectional"), "a.onnx"), export(spoilt(*FAULTS["gate-order"]), "b.onnx")
    before = Path(b).read_bytes()
    for out, force, message in ((b, False, "--force"), (a, True, "the original"), ("out.pt", False, "End its name")):
        with pytest.raises(UsageError, match=message):
            repaired(a, b, out, force)
    assert (
        cli(
            "repair", export(made("bidirectional", lambda n, x: -zoo.every(n, x)), "c.onnx"), b, b, "--force"
        ).returncode
        == 1
    )
    assert Path(b).read_bytes() == before
    assert cli("repair", a, b, b, "--force").returncode == 0 and compare(a, b, cases=10)
