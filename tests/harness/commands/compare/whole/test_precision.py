"""Precision is read from types and operators, or shown by experiment; and allowing it excuses nothing else."""

import numpy as np
import onnx
import pytest
import torch
import zoo
from onnx import numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic
from trained import cause_ids
from zoo import export, made

from rnnparity.harness import compare
from rnnparity.implementations.frameworks.onnx.program import OnnxProgram

pytestmark = pytest.mark.filterwarnings("ignore")
ALLOW = {"allow": ["reduced-precision"], "cases": 10}


def scaled(factor):
    return made("gru", lambda n, x: factor * zoo.every(n, x))


@pytest.mark.parametrize("factor", [1e-7, 1e7])
def test_the_units_of_the_outputs_change_no_verdict(factor):
    assert compare(scaled(factor).model, export(scaled(factor), "b.onnx"), cases=20).equivalent
    assert compare(scaled(factor).model, export(scaled(1.001 * factor), "b.onnx"), cases=10).verdict == "different"


def test_a_probability_near_zero_is_not_blamed_for_a_fast_sigmoid():
    entry = made("gru", lambda n, x: zoo.every(n, x).sigmoid())
    entry.model.head.bias.data -= 6
    assert compare(entry.model, export(entry, "b.onnx"), cases=20).equivalent
    # Further out, the sigmoid's own error hides the recurrence. No case differs there either, and the control says so.
    entry.model.head.bias.data -= 5
    (section,) = compare(entry.model, export(entry, "b.onnx"), cases=20).sections
    assert section.agreed == section.cases_run and section.verdict == "inconclusive"


def test_weights_on_a_coarse_grid_on_both_sides_widen_nothing():
    a, b = (scaled(factor) for factor in (1, 1.001))
    a.model.bfloat16().float(), b.model.bfloat16().float()
    assert compare(a.model, export(b, "b.onnx"), **ALLOW).verdict == "different"


def behind_a_function(model):
    call = model.__call__
    return lambda x: call(torch.as_tensor(x)).detach().numpy()


@pytest.mark.parametrize(
    "port", [behind_a_function, lambda model: export(zoo.Entry(model, made("gru").inputs), "b.onnx")]
)
def test_half_weights_are_named_with_their_gap_and_hide_not_even_a_faint_fault(port):
    (allowed,) = compare(made("gru").model, port(made("gru").model.half().float()), **ALLOW).allowed
    assert allowed.value == "float16" and 1e-5 < float(allowed.summary.rpartition(" ")[2]) < 1e-1
    assert compare(made("gru").model, port(scaled(1.01).model.half().float()), **ALLOW).verdict == "different"


@pytest.mark.parametrize("fault", [None, "gru-reset-placement", "different-weights"])
def test_beneath_int8_the_layers_and_the_weights_are_still_compared(fault):
    entry = made("gru")
    entry.model.rnn.weight_hh_l0.data *= 0.05
    entry.model.rnn.bias_hh_l0.data *= 0.02
    quantize_dynamic(export(entry, "a.onnx"), "b.onnx", weight_type=QuantType.QUInt8)
    model = onnx.load("b.onnx")
    if fault == "gru-reset-placement":
        next(a for node in model.graph.node for a in node.attribute if a.name == "linear_before_reset").i = 0
    elif fault:
        tensor = next(one for one in model.graph.initializer if list(one.dims) == [1, 60, 7])
        tensor.CopyFrom(numpy_helper.from_array(1.002 * numpy_helper.to_array(tensor), tensor.name))
    onnx.save(model, "b.onnx")
    assert cause_ids(compare("a.onnx", "b.onnx", **ALLOW)) == ([fault] if fault else [])


def test_unsigned_weights_compute_the_same_whole_numbers():
    """Where the signed ones cannot saturate: on any CPU, with 7 bits."""
    quantize_dynamic(export(made("classifier"), "a.onnx"), "b.onnx", reduce_range=True)
    signed, x = OnnxProgram(onnx.load("b.onnx")), {"x": np.random.RandomState(0).randn(2, 5, 6).astype("f")}
    for one, other in zip(signed.run(x).values(), signed.unsaturated().run(x).values(), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-6)
    assert OnnxProgram(onnx.load("a.onnx")).unsaturated() is None


def test_a_tiny_probability_is_held_to_the_sigmoid_s_range_beside_a_sensitive_one():
    class Detector(torch.nn.Module):
        def __init__(self):
            super().__init__()
            torch.manual_seed(0)
            self.rnn, self.head = torch.nn.GRU(7, 16, batch_first=True), torch.nn.Linear(16, 1)

        def forward(self, x):
            return torch.sigmoid(self.head(40 * self.rnn(x)[0]) - 12)

    model, axes = Detector().eval(), {"x": {0: "batch", 1: "steps"}}
    torch.onnx.export(model, torch.randn(2, 5, 7), "b.onnx", input_names=["x"], dynamic_axes=axes, dynamo=False)
    assert compare(model, "b.onnx", cases=40).equivalent
