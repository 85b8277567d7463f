"""Two definitions of a model are compared with A's weights in both: when that is asked for, and when it would help."""

import itertools
import json

import numpy as np
import pytest
import torch
from torch import nn

from rnnparity import UsageError, compare
from rnnparity.cases.errors import quietly

X = np.random.default_rng(0).standard_normal((4, 9, 5)).astype("float32")
FEW = {"data": X, "cases": 10}


class Fused(nn.Module):
    def __init__(self, seed=0, after=torch.tanh, hidden=6):
        super().__init__()
        torch.manual_seed(seed)
        self.after = after
        self.enter, self.rnn = nn.Linear(5, 6), nn.GRU(6, hidden, 2, batch_first=True)
        self.head = nn.Linear(hidden, 6)

    def forward(self, x):
        return self.head(self.rnn(self.after(self.enter(x)))[0])


class Looped(nn.Module):
    """The same function, defined in another order and under other names."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(1)
        self.out, self.upper, self.lower = nn.Linear(6, 6), nn.GRUCell(6, 6), nn.GRUCell(6, 6)
        self.first = nn.Linear(5, 6)

    def forward(self, x):
        lower, upper, steps = None, None, []
        for step in self.first(x).tanh().unbind(1):
            lower = self.lower(step, lower)
            upper = self.upper(lower, upper)
            steps.append(upper)
        return self.out(torch.stack(steps, 1))


def exported(model, path):
    with quietly():
        axes = {"x": {0: "batch", 1: "time"}}
        torch.onnx.export(model, (torch.tensor(X),), path, dynamo=False, input_names=["x"], dynamic_axes=axes)
    return path


def test_cells_in_a_loop_agree_with_a_stack_and_keep_their_own_weights():
    port = Looped()
    result = compare(Fused(), port, weights="a", **FEW)
    assert result.equivalent and result.weights.asked
    assert result.weights.tensors["upper.weight_hh"] == ["rnn.weight_hh_l1"]
    assert "rnn.l0 (gru 6→6)   → lower" in str(result)
    assert "d_rnn.weight_hh_l1" in [tensor.name for tensor in result.sections[0].tensors]
    torch.testing.assert_close(port.state_dict(), Looped().state_dict(), rtol=0, atol=0)


class Written(nn.Module):
    """An LSTM in one of the ways in which people write it out, with the gates in the order i, g, f, o."""

    def __init__(self, form, forget_bias=0.0):
        super().__init__()
        self.form, self.forget_bias = form, forget_bias
        self.parts = {
            "two": nn.ModuleList([nn.Linear(5, 20), nn.Linear(5, 20, bias=False)]),
            "joined": nn.Linear(10, 20),
            "each": nn.ModuleList(nn.Linear(10, 5) for _ in range(4)),
            "bare": nn.ParameterList([torch.randn(5, 20), torch.randn(5, 20), torch.randn(20)]),
        }[form]

    def gates(self, x, h):
        if self.form == "two":
            return self.parts[0](x) + self.parts[1](h)
        if self.form == "bare":
            return h @ self.parts[0] + x @ self.parts[1] + self.parts[2]
        joined = torch.cat([h, x], -1)
        return self.parts(joined) if self.form == "joined" else torch.cat([part(joined) for part in self.parts], -1)

    def forward(self, x):
        h = c = x.new_zeros(len(x), 5)
        for step in x.unbind(1):
            i, g, f, o = self.gates(step, h).chunk(4, -1)
            c = (f + self.forget_bias).sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
        return h


class LastStep(nn.LSTM):
    def forward(self, x):
        return super().forward(x)[0][:, -1]


@pytest.mark.parametrize("form", ["two", "joined", "each", "bare"])
def test_a_cell_that_is_written_out_pairs_in_the_order_of_gates_that_agrees(form):
    for a, b in itertools.permutations([LastStep(5, 5, batch_first=True), Written(form)]):
        result = compare(a, b, weights="a", pin={"steps": 4}, **FEW)
        assert result.equivalent and "as the gates i, g, f, o" in str(result), result


def test_a_written_cell_that_agrees_in_no_order_is_no_pass():
    with pytest.raises(UsageError, match="in no order do the models agree"):
        compare(LastStep(5, 5, batch_first=True), Written("joined", forget_bias=1.0), weights="a", **FEW)


def test_another_activation_is_found_and_its_case_replays():
    result = compare(Fused(), Fused(1, torch.relu), weights="a", **FEW)
    assert result.verdict == "different" and not result.causes and result.location.where == "before"
    assert "weights='a'" in result.smallest_case.replay
    case = result.smallest_case.id
    assert compare(Fused(), Fused(1, torch.relu), weights="a", data=X, case=case).verdict == "different"
    assert compare(Fused(), Fused(1), weights="a", data=X, case=case)


@pytest.mark.parametrize(
    ("port", "verdict", "said"),
    [
        (Looped, "equivalent", "The architectures agree"),
        (lambda: Fused(1, torch.relu), "different", "B is still different"),
        (lambda: Fused(1, hidden=7), "unpaired", "* rnn.l0 (gru 6→7)"),
    ],
)
def test_unasked_it_only_adds_to_the_report(port, verdict, said):
    result = compare(Fused(), port(), **FEW)
    assert result.verdict == "different" and [cause.id for cause in result.causes] == ["different-weights"]
    assert (result.weights.asked, result.weights.verdict) == (False, verdict)
    assert said in str(result) and "export it again" not in str(result)


def test_it_is_not_run_where_the_weights_were_copied():
    port = Fused()
    port.head.weight.data *= 1.01
    result = compare(Fused(), port, **FEW)
    assert result.verdict == "different" and result.weights is None


@pytest.mark.parametrize(
    ("port", "options", "said"),
    [
        (lambda: Fused(hidden=7), {}, r"(?s)cannot pair the layers.*\* rnn.l0 \(gru 6→6\) +\* rnn.l0 \(gru 6→7\)"),
        (lambda: lambda x: np.zeros((*x.shape[:2], 6), "float32"), {}, "finds no layers with weights in"),
        (lambda: "reference", {"data": None}, "is for two models that can run"),
        (Fused, {"weights": "b"}, "Name the side that has them first"),
    ],
)
def test_what_cannot_be_given_weights_says_why(port, options, said):
    with pytest.raises(UsageError, match=said):
        compare(Fused(), port(), **{"weights": "a", **FEW, **options})


def test_an_onnx_file_gives_weights_and_takes_them(tmp_path):
    file = exported(Fused(), tmp_path / "a.onnx")
    assert compare(file, Looped(), weights="a", **FEW)
    assert compare(Looped(), file, weights="a", **FEW)
    assert compare(file, Fused(1, torch.relu), weights="a", **FEW).verdict == "different"


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("in_torch", "linen_pair"),
        ("haiku_pair", "nnx_module"),
        ("equinox_module", "in_torch_with_gru"),
        ("in_torch", "linen_closure"),
    ],
)
def test_the_models_of_jax_give_weights_and_take_them(a, b):
    import in_jax

    result = compare(getattr(in_jax, a)(), getattr(in_jax, b)(), weights="a", data=in_jax.X, cases=20)
    assert result.equivalent, result
    assert len([tensor for tensor in result.sections[0].tensors if tensor.name.startswith("d_")]) > 4


_SIDES = """
def original():
    import keras

    layers = keras.layers
    rnn = layers.GRU(6, reset_after=RESET_AFTER, return_sequences=True, bias_initializer="normal")
    return keras.Sequential([keras.Input((None, 5)), rnn, layers.Dense(2, name="head")])


def port():
    from torch import nn

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.add_module("<b>out", nn.Linear(6, 2))
            self.gru = nn.GRU(5, 6, batch_first=True)

        def forward(self, x):
            return getattr(self, "<b>out")(self.gru(x)[0])

    return Net()
"""


@pytest.mark.parametrize(("reset_after", "causes"), [(True, []), (False, ["gru-reset-placement"])])
def test_the_command_holds_a_torch_model_to_a_keras_one(cli, tmp_path, reset_after, causes):
    (tmp_path / "sides.py").write_text(_SIDES.replace("RESET_AFTER", str(reset_after)))
    files = "--json", "r.json", "--html", "r.html"
    done = cli("compare", "sides.py:original", "sides.py:port", "--weights", "a", "--cases", "20", *files)
    result = json.loads((tmp_path / "r.json").read_text())
    assert (done.returncode, [cause["id"] for cause in result["causes"]]) == (len(causes), causes), done.stdout
    assert result["weights"]["tensors"]["<b>out.bias"] == ["sequential/head/bias"]
    assert "→ &lt;b&gt;out" in (tmp_path / "r.html").read_text()
