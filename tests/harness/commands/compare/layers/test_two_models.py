"""A model against a model: correct pairs pass, and each planted fault is blamed on its layer by name."""

import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from trained import GROUP, cause_ids, exported, onnx_model, saved, torch_layer

from rnnparity.harness import UsageError, compare
from rnnparity.harness.commands.convert import convert_model

pytestmark = GROUP


def blocks(tensor, order):
    import torch

    return torch.cat([tensor.chunk(len(order))[k] for k in order])


def edited(layer, edit):
    """A file of the layer with `edit(name, tensor)` applied to its second stacked layer."""
    return saved("b.pt", {n: edit(n, t.clone()) if "_l1" in n else t for n, t in layer.state_dict().items()})


def block_times(tensor, factors):
    return (tensor.t() * tensor.new_tensor(factors).repeat_interleave(len(tensor) // len(factors))).t()


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN"])
def test_an_export_of_a_stacked_bidirectional_model_is_its_state_dict(kind):
    layer = torch_layer(kind, num_layers=3, bidirectional=True)
    result = compare(saved("a.pt", layer), exported("b.onnx", layer), cases=12)
    assert [(section.verdict, section.agreed) for section in result.sections] == [("equivalent", 12)] * 3
    assert result.equivalent
    assert ("torch" in result.sides[0].versions, "onnxruntime" in result.sides[1].versions) == (True, True)
    assert "Only the recurrent layers were compared" in result.partial


FAULTS = {
    "two gates swapped": ("LSTM", lambda n, t: blocks(t, (0, 2, 1, 3)), ["gate-order"]),
    "only the biases reordered": ("LSTM", lambda n, t: blocks(t, (0, 3, 1, 2)) if "bias" in n else t, ["gate-order"]),
    "r and z swapped": ("GRU", lambda n, t: blocks(t, (1, 0, 2)), ["gate-order"]),
    "blocks transposed": (
        "LSTM",
        lambda n, t: t.view(4, 5, 5).mT.reshape(20, 5) if "weight_hh" in n else t,
        ["weights-transposed"],
    ),
    "reshaped, not transposed": (
        "GRU",
        lambda n, t: t.t().reshape(t.shape) if "weight_ih" in n else t,
        ["weights-transposed"],
    ),
    "a bias dropped": ("LSTM", lambda n, t: t * ("bias_hh" not in n), ["bias-handling"]),
    "forget offset": (
        "LSTM",
        lambda n, t: t + block_times(t * 0 + 1, (0, 1, 0, 0)) if "bias_ih" in n else t,
        ["forget-bias"],
    ),
    "update gate negated": ("GRU", lambda n, t: block_times(t, (1, -1, 1)), ["gru-update-flipped"]),
    "stacked": (
        "LSTM",
        lambda n, t: blocks(t * ("bias_hh" not in n), (0, 3, 1, 2)),
        ["gate-order", "bias-handling"],
    ),
    "trained a little further": ("LSTM", lambda n, t: t + 1e-3 * t.flip(0), ["different-weights"]),
}


@pytest.mark.parametrize(("kind", "edit", "causes"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_blamed_on_its_layer(kind, edit, causes):
    layer = torch_layer(kind, num_layers=3)
    result = compare(saved("a.pt", layer), edited(layer, edit), cases=10)
    assert [section.verdict for section in result.sections] == ["equivalent", "different", "equivalent"]
    assert [(cause.id, cause.side, cause.sections) for cause in result.causes] == [
        (cause, "b.pt", ["rnn.l1"]) for cause in causes
    ]
    assert result.sections[1].confirmed_on >= 5


def test_summed_biases_are_right_for_an_lstm_and_wrong_for_a_gru():
    found = []
    for kind in ("LSTM", "GRU"):
        state = torch_layer(kind).state_dict()
        summed = {"bias_ih_l0": state["bias_ih_l0"] + state["bias_hh_l0"], "bias_hh_l0": 0 * state["bias_hh_l0"]}
        result = compare(saved("summed.pt", state | summed), saved("a.pt", state), cases=10)
        found.append((result.verdict, [(cause.id, cause.side) for cause in result.causes]))
    assert found == [("equivalent", []), ("different", [("gru-candidate-bias", "a.pt")])]


@pytest.mark.parametrize(
    ("operator", "attributes", "cause"),
    [
        ("GRU", {"linear_before_reset": 1}, "gru-reset-placement"),
        ("LSTM", {"activations": ["HardSigmoid", "Tanh", "Tanh"]}, "gate-activation"),
        ("RNN", {"activations": ["Relu"]}, "cell-activation"),
    ],
)
def test_declared_conventions_are_causes_and_can_be_allowed(operator, attributes, cause):
    plain, other = onnx_model(operator), onnx_model(operator, **attributes)
    assert cause_ids(compare(plain, other, cases=10)) == [cause]
    assert compare(other, other, cases=10).equivalent
    allowed = compare(plain, other, cases=10, allow=[cause])
    assert (allowed.verdict, [one.id for one in allowed.allowed]) == ("equivalent", [cause])


def test_allowing_different_weights_compares_the_rest():
    a, allow = saved("a.pt", torch_layer("GRU")), ["different-weights"]
    assert compare(a, onnx_model("GRU", linear_before_reset=1), cases=10, allow=allow).equivalent
    assert cause_ids(compare(a, onnx_model("GRU"), cases=10, allow=allow)) == ["gru-reset-placement"]


def test_allowing_one_cause_leaves_the_other():
    layer = torch_layer(num_layers=2)
    result = compare(saved("a.pt", layer), edited(layer, FAULTS["stacked"][1]), cases=10, allow=["gate-order"])
    assert (result.verdict, cause_ids(result)) == ("different", ["bias-handling"])


@pytest.mark.parametrize(
    ("attributes", "verdict"),
    [
        ({"clip": 1.0}, "different"),
        ({"clip": 1000.0}, "inconclusive"),
        ({"activations": ["Sigmoid", "Elu", "Tanh"]}, "different"),
        ({"direction": "reverse"}, "different"),
    ],
)
def test_what_the_reference_cannot_express_never_passes_for_plain(attributes, verdict):
    odd = onnx_model(**attributes)
    result = compare(onnx_model(), odd, cases=10)
    assert (result.verdict, result.causes) == (verdict, [])
    assert any(next(iter(attributes)).replace("direction", "reverse") in note for note in result.sections[-1].notes)
    assert compare(odd, odd, cases=10).equivalent
    assert compare(odd, "reference", cases=10).verdict == ("equivalent" if "direction" in attributes else verdict)


def test_a_difference_that_no_case_shows_is_not_equivalence():
    def with_a_shut_unit(weight):
        def edit(arrays):
            arrays["B"][0, 0], arrays["W"][0, 0, 0] = -200.0, weight

        return onnx_model(edit=edit)

    result = compare(with_a_shut_unit(0.1), with_a_shut_unit(0.2), cases=10)
    assert [cause.id for cause in result.causes] == ["different-weights"]
    assert compare(with_a_shut_unit(0.1), with_a_shut_unit(0.2), cases=10, scope="layers").verdict == "inconclusive"


def test_layers_are_paired_by_their_weights_and_the_rest_is_reported():
    import torch

    first, second, third = (torch_layer(seed=seed) for seed in range(3))
    a = saved("a.pt", torch.nn.ModuleDict({"p": first, "q": second, "r": third}))
    result = compare(a, saved("b.pt", torch.nn.ModuleDict({"p": third, "x": first})), cases=10)
    assert [section.name for section in result.sections] == ["p vs x", "r vs p"]
    assert result.equivalent
    assert "Unpaired in a.pt: q (lstm 3→5)." in result.notes


def test_two_layers_that_changed_places_in_a_stack_differ():
    layer = torch_layer(inputs=5, num_layers=2)
    exchanged = {name[:-1] + "10"[int(name[-1])]: tensor for name, tensor in layer.state_dict().items()}
    result = compare(saved("a.pt", layer), saved("b.pt", exchanged), cases=10)
    assert [section.verdict for section in result.sections] == ["different"] * 2


def test_a_stack_that_is_cut_short_is_not_equivalent_unless_layers_are_selected():
    a, b = saved("a.pt", torch_layer(num_layers=2)), saved("b.pt", torch_layer())
    assert compare(a, b, cases=10).verdict == "inconclusive"
    assert compare(f"{a}:rnn.l0", b, cases=10).equivalent


def test_models_with_nothing_in_common():
    with pytest.raises(UsageError, match=r"No layer has a counterpart.*lstm 3→5.*gru 3→5"):
        compare(saved("a.pt", torch_layer()), onnx_model("GRU"))


def test_a_half_precision_copy_is_the_same_up_to_rounding():
    layer = torch_layer(num_layers=2)
    full, half = exported("a.onnx", layer), saved("half.pt", layer.half())
    result = compare(full, half, cases=10)
    assert result.equivalent
    assert any("float16's rounding" in note for note in result.sections[0].notes)
    assert cause_ids(compare(full, edited(layer, FAULTS["two gates swapped"][1]), cases=10)) == ["gate-order"]


def test_an_assumption_decides_and_one_that_fits_nothing_is_refused():
    layer = torch_layer("RNN", nonlinearity="relu")
    a, b = saved("a.pt", layer), exported("b.onnx", layer)
    result = compare(a, b, cases=10)
    assert cause_ids(result) == ["cell-activation"]
    assert any("assumed: cell-activation=tanh" in note for note in result.notes)
    assert compare(a, b, cases=10, assume=["a.pt:cell-activation=relu"]).equivalent
    with pytest.raises(UsageError, match="applies to nothing"):
        compare(a, b, assume=["b.onnx:cell-activation=relu"])


def test_the_replay_command_shows_the_same_numbers(cli):
    def swap(arrays):
        arrays["W"] = np.roll(arrays["W"], 5, axis=1)

    onnx.save(onnx_model(), "a.onnx")
    onnx.save(onnx_model(edit=swap), "b c.onnx")
    example = compare("a.onnx", "b c.onnx", cases=10).smallest_case
    done = cli(*shlex.split(example.replay)[1:])
    assert (done.returncode, example.finding in done.stdout) == (1, True)


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        (("encoder", "decoder"), ("encoder", "decoder"), "inconclusive"),
        (("rnn1", "rnn2"), ("layer1", "layer2"), "inconclusive"),
        (("encoder", "decoder"), ("decoder", "encoder"), "equivalent"),
    ],
)
def test_two_modules_that_hold_each_others_weights(first, second, verdict):
    import torch

    layers = [torch_layer(inputs=5, seed=seed) for seed in range(2)]
    a = saved("a.pt", torch.nn.ModuleDict(zip(first, layers)))
    b = saved("b.pt", torch.nn.ModuleDict(zip(second, layers[::-1])))
    assert compare(a, b, cases=10).verdict == verdict
    assert compare(a, f"{b}:{second[1]},{second[0]}", cases=10).equivalent


def test_lengths_get_a_note_only_where_one_graph_passes_them_and_the_other_does_not():
    saved("m.pt", torch_layer())
    convert_model("m.pt", Path("plain.onnx"), None, (), False, [])
    convert_model("m.pt", Path("lengths.onnx"), None, (), False, ["lengths"])
    assert compare("m.pt", "plain.onnx", scope="layers", cases=10).notes == []
    (note,) = compare("lengths.onnx", "plain.onnx", scope="layers", cases=10).notes
    assert note.startswith("plain.onnx passes no lengths")
