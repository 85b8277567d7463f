"""A fault in B's weights is named by its tensor and direction, and doing what its fix says to B mends it."""

import re

import numpy as np
import onnx
import pytest
import torch
from trained import GROUP, cause_ids, onnx_model, onnx_output, torch_layer

from rnnparity.harness import compare
from rnnparity.reports.terminal import comparison_lines, plain

pytestmark = [GROUP, pytest.mark.filterwarnings("ignore")]
ORDINALS = ["1st", "2nd", "3rd", "4th"]


def arrays(**options):
    layer = torch_layer(inputs=12, hidden=16, **{"bidirectional": True} | options)
    return {key: tensor.numpy() for key, tensor in layer.state_dict().items()}


def between(a, b, **options):
    np.savez("a.npz", **a)
    np.savez("b.npz", **b)
    return compare("a.npz", "b.npz", cases=10, **options)


def blocks(array, *order):
    return np.concatenate([np.split(array, 4)[k] for k in order])


def int8(array):
    step = np.abs(array).max() / 127
    return np.rint(array / step) * step if array.ndim == 2 else array


def obeyed(fix, a, b):
    """B after doing what the words say."""
    b, names = dict(b), [name for name in re.findall(r"\w+", fix) if name in b]
    names += [f"{name}_reverse" for name in names if "likewise in the reverse direction" in fix]
    for name in names:
        if swap := re.search(r"swap the (\w+) and (\w+) blocks", fix):
            j, k = map(ORDINALS.index, swap.groups())
            b[name] = blocks(b[name], *({j: k, k: j}.get(n, n) for n in range(4)))
        elif change := re.search(r"(subtract|add) (\S+) (from|to) the forget block", fix):
            b[name] = b[name] + np.repeat(np.float32([0, float(change[2]), 0, 0]), 16) * (
                1 if change[1] == "add" else -1
            )
        elif expression := re.search(r"as a matrix m, with (\S+?)([,;]|$)", fix):
            b[name] = eval(expression[1], {"m": b[name]})
        elif "to zeros" in fix:
            b[name] = 0 * b[name]
        else:
            assert "copy" in fix
            b[name] = a[name]
    return b


FORGET = np.repeat(np.float32([0, 1, 0, 0]), 16)
FAULTS = [
    ("gate-order", "", lambda array: blocks(array, 0, 2, 1, 3)),
    ("gate-order", "_reverse", lambda array: blocks(array, 3, 1, 2, 0)),
    ("gate-order", "weight_hh_l0$", lambda array: blocks(array, 1, 0, 2, 3)),
    ("weights-transposed", "weight_ih_l0_reverse", lambda array: array.T.reshape(array.shape)),
    ("bias-handling", "bias_hh_l0_reverse", np.zeros_like),
    ("bias-handling", "bias_ih", np.negative),
    ("forget-bias", "bias_ih_l0$", lambda array: array - FORGET),
    ("forget-bias", "bias_hh", lambda array: array + FORGET),
    ("different-weights", "weight_hh_l0_reverse", lambda array: np.sin(1000 * array) / 4),
    ("different-weights", "bias_hh_l0$", lambda array: np.sin(1000 * array) / 4),
    ("different-weights", "_reverse", lambda array: np.sin(1000 * array) / 4),
]


@pytest.mark.parametrize(("cause", "keys", "spoil"), FAULTS, ids=[f"{cause} {keys}" for cause, keys, _ in FAULTS])
def test_the_fix_does_what_it_says(cause, keys, spoil):
    a = arrays()
    b = {key: spoil(array) if re.search(keys, key) else array for key, array in a.items()}
    (found,) = between(a, b).causes
    place = "reverse" if "reverse" in keys else "forward" if "$" in keys else None
    assert (found.id, found.side) == (cause, "b.npz")
    assert re.findall(r"only in the (\w+) direction", found.summary) == ([place] if place else [])
    assert between(a, obeyed(found.fix, a, b)), found.fix
    assert between(a, b, allow=[cause])


def test_a_bias_that_was_left_random_is_the_ports_fault():
    b = arrays()
    a = {key: 0 * array if "bias_hh" in key else array for key, array in b.items()}
    (found,) = between(a, b).causes
    assert (found.id, found.side) == ("bias-handling", "b.npz")
    assert between(a, obeyed(found.fix, a, b)), found.fix


def test_the_fix_names_the_half_of_an_onnx_bias():
    def without_the_second(held):
        held["B"][:, 20:] = 0

    (found,) = compare(onnx_model(edit=without_the_second), onnx_model(), cases=10).causes
    assert (found.side.endswith("(B)"), found.fix) == (True, "set the second half of B to zeros")


@pytest.mark.parametrize(
    ("rounding", "beside"),
    [
        (int8, ["reduced-precision"]),
        (lambda array: np.float32(np.char.mod("%.4f", array)), ["reduced-precision"]),
        (lambda array: array + np.sin(1000 * array) / 500, ["different-weights"]),
        (lambda array: array.astype(np.float16).astype(np.float32), []),
    ],
)
def test_a_convention_is_found_beneath_rounding_or_training_and_is_not_allowed_with_it(rounding, beside):
    a = arrays()
    rounded = {key: rounding(array) for key, array in a.items()}
    swapped = {key: blocks(array, 0, 2, 1, 3) for key, array in rounded.items()}
    assert cause_ids(between(a, rounded)) == beside
    assert cause_ids(between(a, swapped)) == ["gate-order", *beside]
    assert between(a, rounded, allow=beside)
    assert cause_ids(between(a, swapped, allow=["different-weights"])) == ["gate-order"]


def test_another_checkpoint_is_paired_in_order_and_said_once():
    result = between(arrays(num_layers=4), arrays(num_layers=4, seed=1))
    assert [section.name for section in result.sections] == [f"rnn.l{k}" for k in range(4)]
    assert len(result.causes) == plain(comparison_lines(result)).count("different-weights") == 1


@pytest.mark.parametrize(
    ("attributes", "cause"), [({"peepholes": 1.0}, "peepholes"), ({"input_forget": 1}, "coupled-gates")]
)
def test_peepholes_and_coupled_gates_on_either_side(attributes, cause):
    own, other = onnx_model(**attributes), onnx_model()
    assert compare(own, cases=10) and compare(own, own, cases=10)
    for sides in ((own, other), (other, own), (own, "cudnn-model")):
        assert cause_ids(compare(*sides, cases=10, scope="layers")) == [cause]
        assert compare(*sides, cases=10, scope="layers", allow=[cause])


def test_a_reverse_layer_is_given_lengths():
    onnx.save(onnx_model(direction="reverse"), "m.onnx")
    assert "ragged lengths" not in (right := compare("m.onnx", cases=10)).sections[0].not_covered and right

    def careless(x, W, R, B, lengths):
        return onnx_output(onnx_model(edit=lambda held: {"W": W, "R": R, "B": B}), x)

    assert cause_ids(compare("m.onnx", careless, cases=10)) == ["lengths-ignored"]


class Calling(torch.nn.Module):
    def __init__(self, layer, passes_the_state=True):
        super().__init__()
        self.layer, self.passes_the_state, self.batches = layer, passes_the_state, set()

    def forward(self, x, hx=None):
        self.batches.add(x.shape[1 - self.layer.batch_first])
        return self.layer(x, hx if self.passes_the_state else None)


@pytest.mark.parametrize("batch_first", [False, True])
def test_a_module_that_only_calls_the_layer_is_the_layer_with_its_state_and_its_pins(batch_first):
    layer = torch_layer(batch_first=batch_first)
    assert (
        "initial state" not in (result := compare(layer, Calling(layer), cases=10)).sections[0].not_covered and result
    )
    assert cause_ids(compare(layer, Calling(layer, False), cases=10)) == ["initial-state-ignored"]
    assert compare(layer, module := Calling(layer), cases=10, pin={"batch": 1}) and module.batches == {1}


def test_two_whole_models_are_given_their_optional_state_and_keep_to_a_pinned_batch():
    layer = torch_layer(batch_first=True)
    options = {"data": torch.randn(1, 6, 3), "cases": 10, "layout": "batch-major", "scope": "whole"}
    assert cause_ids(compare(Calling(layer), Calling(layer, False), **options)) == ["initial-state-ignored"]
    assert compare(Calling(layer), module := Calling(layer), pin={"batch": 1}, **options) and module.batches == {1}


def test_a_dynamically_quantised_layer_is_coarse_and_does_not_leak():
    layer = torch_layer(inputs=12, hidden=16)
    quantised = torch.ao.quantization.quantize_dynamic(torch.nn.Sequential(layer), {torch.nn.LSTM})[0]
    for port in (quantised, lambda x: quantised(torch.as_tensor(x))[0]):
        assert cause_ids(compare(layer, port, cases=20)) == ["reduced-precision"]
        assert compare(layer, port, cases=20, allow=["reduced-precision"])
