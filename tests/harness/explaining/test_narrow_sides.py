"""Where a narrow side's error arises, what it clips, and that each fix works when it is applied."""

import ast
import contextlib
import re
import warnings

import numpy as np
import onnx
import pytest
import quantised
import torch
from onnx import numpy_helper
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic
from quantised import FEATURES, export, in_onnx_dynamically, in_onnx_statically, inputs
from torch import nn

import rnnparity
from rnnparity.harness.binding.binding import bind
from rnnparity.harness.explaining.models.clipping import clipped_inputs, saturating_states
from rnnparity.harness.explaining.models.layer_errors import narrow_error
from rnnparity.harness.opening.programs import open_program
from rnnparity.harness.running.tally import Tally
from rnnparity.harness.settings import Settings
from rnnparity.reports.html.page import to_html

pytestmark = pytest.mark.filterwarnings("ignore")


@contextlib.contextmanager
def bound(a, b, data, layout="batch-major"):
    settings = Settings(data=data, layout=layout)
    with open_program(a, settings) as first, open_program(b, settings) as second:
        yield bind([first, second], settings).trial


def located(a, b, data):
    with bound(a, b, data) as trial:
        return narrow_error(trial)


def clipping_in(*arguments):
    """Return the causes of that kind, without the rest of a comparison."""
    with bound(*arguments) as trial:
        found = [next(suspects(trial, Tally(trial)), None) for suspects in (clipped_inputs, saturating_states)]
    return {suspect.cause.id: suspect.cause for suspect in found if suspect}


def compare(a, b, data, **options):
    return rnnparity.compare(a, b, data=data, cases=20, allow=["reduced-precision"], **options)


def causes(result):
    return [cause.id for cause in result.causes]


def named_in(fix, option):
    return {option: ast.literal_eval(re.search(rf"{option}=(\[.*?\])", fix)[1])}


def test_the_coarse_layer_ranks_first_in_generated_models(tmp_path):
    first = 0
    for seed in range(50):
        a, b, culprit = quantised.pair(seed, quantised.WAYS[seed % len(quantised.WAYS)], tmp_path)
        first += culprit in located(a, b, inputs()).layers[0].name
    print(f"first in {first} of 50")
    assert first >= 48


class Chain(nn.Module):
    def __init__(self, outlier=""):
        super().__init__()
        torch.manual_seed(0)
        self.front, self.rnn, self.out = nn.Linear(FEATURES, 16), nn.LSTM(16, 20, batch_first=True), nn.Linear(20, 12)
        self.rnn.bias_ih_l0.data[20:40] += 3
        if outlier:  # one large weight makes the step of all the others coarse
            next(getattr(self, outlier).parameters()).data[0, 0] = 9
        self.eval()

    def forward(self, x):
        return self.out(self.rnn(self.front(x))[0][:, -1])


def test_a_layer_that_is_left_in_float_only_inherits():
    model = Chain("front")
    result = compare(model, quantised.in_torch_dynamically(model, {"front"}), inputs(steps=60))
    error = result.sections[0].narrow_error
    layers = {layer.name: layer for layer in error.layers}
    assert error.layers[0].name == "front" and layers["front"].inherits == 0
    assert layers["rnn"].adds < 1e-5 and layers["rnn"].inherits == layers["rnn"].total
    with torch.no_grad():
        wide = model.front(torch.tensor(inputs(steps=60)))
        narrow = quantised.in_torch_dynamically(model, {"front"}).front(torch.tensor(inputs(steps=60)))
    assert layers["front"].adds == pytest.approx(float((narrow - wide).norm() / wide.norm()), rel=0.3)
    assert np.mean(layers["rnn"].by_step[-6:]) > 2 * layers["rnn"].by_step[0]
    assert re.search(r"layer +adds +inherits +error +at the start +at the end", str(result))
    assert "Error of each layer along the sequence" in to_html(result)


@pytest.mark.parametrize("way", ["dynamic", "static", "operators"])
@pytest.mark.parametrize("outlier", ["front", "out"])
def test_the_node_that_is_named_is_the_one_to_exclude(way, outlier, tmp_path):
    source = export(Chain(outlier), tmp_path / "float.onnx")

    def error_with(**options):
        if way == "dynamic":
            narrow = in_onnx_dynamically(source, tmp_path / "int8.onnx", **options)
        else:
            options["quant_format"] = QuantFormat.QDQ if way == "static" else QuantFormat.QOperator
            options["op_types_to_quantize"] = ["MatMul", "Gemm"]
            narrow = in_onnx_statically(source, tmp_path / "int8.onnx", [{"x": inputs()}], **options)
        return located(onnx.load(source), narrow, inputs())

    before = error_with()
    assert outlier in before.layers[0].name
    after = error_with(**named_in(before.fix, "nodes_to_exclude"))
    assert all(layer.adds < before.layers[0].adds / 3 for layer in after.layers if outlier in layer.name)
    assert outlier not in after.layers[0].name or after.layers[0].adds < 1e-4


def test_torch_s_advice_leaves_the_layer_in_float():
    model = Chain("rnn")
    before = located(model, quantised.in_torch_dynamically(model), inputs())
    assert "qconfig_spec" in before.fix and "without 'rnn'" in before.fix
    after = located(model, quantised.in_torch_dynamically(model, {"front", "out"}), inputs())
    assert after.layers[0].adds < before.layers[0].adds / 3


def test_only_reduce_range_narrows_an_lstm_s_weights(tmp_path):
    """So `int8-saturation` does not advise unsigned weights."""
    source = export(Chain(), tmp_path / "float.onnx")

    def weights(**options):
        quantize_dynamic(source, tmp_path / "int8.onnx", **options)
        graph = onnx.load(tmp_path / "int8.onnx").graph
        (node,) = [node for node in graph.node if node.op_type == "DynamicQuantizeLSTM"]
        return next(numpy_helper.to_array(tensor) for tensor in graph.initializer if tensor.name == node.input[1])

    unsigned = weights(weight_type=QuantType.QUInt8)
    assert unsigned.dtype == np.int8 and abs(unsigned).max() == 127
    assert abs(weights(reduce_range=True)).max() <= 64


def test_a_clipped_input_is_named_until_it_is_calibrated_on_the_data(tmp_path):
    source, data = export(Chain(), tmp_path / "float.onnx"), inputs()

    def calibrated_on(x):
        return compare(onnx.load(source), in_onnx_statically(source, tmp_path / "int8.onnx", [{"x": x}]), data)

    clipped = calibrated_on(data / 4)
    assert (clipped.verdict, causes(clipped)) == ("different", ["input-clipped"])
    assert "CalibrationDataReader" in clipping_in(str(source), str(tmp_path / "int8.onnx"), data)["input-clipped"].fix
    assert calibrated_on(data)
    assert calibrated_on(0.97 * data), "a few values just past the range do no harm"


class Stubbed(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.quant, self.dequant = torch.ao.quantization.QuantStub(), torch.ao.quantization.DeQuantStub()
        self.front, self.rnn = nn.Linear(FEATURES, 16), nn.GRU(16, 8, batch_first=True)
        self.eval()

    def forward(self, x):
        return self.rnn(self.dequant(self.front(self.quant(x))))[0]


def test_torch_s_static_quantisation_clips_and_is_located():
    def calibrated_on(x):
        model = Stubbed()
        observer = torch.ao.quantization.MinMaxObserver.with_args(reduce_range=False)
        model.qconfig = torch.ao.quantization.QConfig(observer, torch.ao.quantization.default_weight_observer)
        model.rnn.qconfig = None
        prepared = torch.ao.quantization.prepare(model)
        prepared(torch.tensor(x))
        return compare(Stubbed(), torch.ao.quantization.convert(prepared), inputs())

    clipped = calibrated_on(inputs() / 4)
    assert causes(clipped) == ["input-clipped"] and "between prepare and convert" in clipped.causes[0].fix
    worst = clipped.sections[0].narrow_error.layers[0]
    assert (worst.name, worst.clipped) == ("quant", True)
    assert "input-clipped" not in causes(calibrated_on(inputs()))


class Step(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.cell, self.out = nn.LSTMCell(FEATURES, 12), nn.Linear(12, 3)
        self.cell.bias_ih.data[12:24] += 3

    def forward(self, x, h, c):
        h, c = self.cell(x, (h, c))
        return self.out(h), h, c


def feeds_of(model, data):
    h = c = torch.zeros(len(data), 12)
    for x in torch.tensor(data).unbind(1):
        yield {"x": x.numpy(), "h": h.numpy(), "c": c.numpy()}
        with torch.no_grad():
            _, h, c = model(x, h, c)


def test_a_saturating_state_is_named_with_its_step_and_both_fixes_work(tmp_path):
    model, data = Step().eval(), inputs(rows=3, steps=80) + 1
    example = torch.zeros(1, FEATURES), torch.zeros(1, 12), torch.zeros(1, 12)
    names = ("x", "h", "c"), ("y", "h_next", "c_next")
    source = export(model, tmp_path / "float.onnx", example, names, {name: {0: "batch"} for name in names[0]})
    long = list(feeds_of(model, data))
    # Short clips with all of the data's values, so that only the state is out of range.
    short = list(feeds_of(model, data.reshape(-1, 4, FEATURES)))

    def calibrated_on(feeds, **options):
        return onnx.load(source), in_onnx_statically(source, tmp_path / "int8.onnx", feeds, **options)

    result = compare(calibrated_on(short)[0], str(tmp_path / "int8.onnx"), data)
    assert (result.verdict, causes(result)) == ("different", ["state-saturates"])
    (cause,) = result.causes
    cells, calibrated = (np.array([feed["c"] for feed in feeds[1:]]) for feeds in (long, short))
    first_beyond = ((cells > calibrated.max()) | (cells < calibrated.min())).any(axis=(1, 2)).argmax()
    assert cause.value["state"] == "c_next" and abs(cause.value["step"] - first_beyond) <= 1
    assert clipping_in(*calibrated_on(short), data.swapaxes(0, 1), "time-major")[cause.id].value == cause.value
    saturating = max(layer.total for layer in result.sections[0].narrow_error.layers)
    for mended in (calibrated_on(long), calibrated_on(short, **named_in(cause.fix, "op_types_to_quantize"))):
        assert not clipping_in(*mended, data)
        assert max(layer.total for layer in located(*mended, data).layers) < saturating / 2


def test_a_state_that_is_small_for_another_reason_does_not_saturate(tmp_path):
    model, data = Step().eval(), inputs(rows=3, steps=80) + 1
    example = torch.zeros(1, FEATURES), torch.zeros(1, 12), torch.zeros(1, 12)
    names, free = (("x", "h", "c"), ("y", "h_next", "c_next")), {name: {0: "batch"} for name in "xhc"}
    original = onnx.load(export(model, tmp_path / "float.onnx", example, names, free))
    model.cell.bias_ih.data[12:24] -= 3
    source = export(model, tmp_path / "forgetful.onnx", example, names, free)
    assert not clipping_in(original, in_onnx_statically(source, tmp_path / "int8.onnx", feeds_of(model, data)), data)


@pytest.fixture(scope="module")
def tflite(tmp_path_factory):
    """Convert a fused LSTM with a long memory: in float, or in int8 with the given calibration."""
    import tensorflow as tf
    import tf_keras as keras

    keras.utils.set_random_seed(0)
    layers = [keras.layers.LSTM(12, return_sequences=True), keras.layers.Dense(5)]
    model = keras.Sequential([keras.Input((40, FEATURES), batch_size=1), *layers])
    kernel, recurrent, bias = layers[0].get_weights()
    layers[0].set_weights([kernel, recurrent / 4, bias + np.repeat([0, 2, 0, 0], 12)])
    folder = tmp_path_factory.mktemp("tflite")
    model.save(folder / "saved")

    def converted(name, calibration=None, float_nodes=None):
        converter = tf.lite.TFLiteConverter.from_saved_model(str(folder / "saved"))
        if calibration is not None:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: ([row[None]] for row in calibration)
        if float_nodes:
            options = tf.lite.experimental.QuantizationDebugOptions(**float_nodes)
            debugger = tf.lite.experimental.QuantizationDebugger(
                converter=converter, debug_dataset=converter.representative_dataset, debug_options=options
            )
            content = debugger.get_nondebug_quantized_model()
        else:
            content = converter.convert()
        (folder / name).write_bytes(content)
        return str(folder / name)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield converted("float.tflite"), converted


# Its first half drives the state one way, and its second half back.
SWINGING = (np.abs(inputs(rows=4, steps=40)) * np.repeat([1, -1], 20)[:, None]).astype(np.float32)


def test_a_fused_lstm_s_state_saturates_until_it_is_calibrated_or_left_in_float(tflite):
    wide, converted = tflite
    jittering = (np.abs(SWINGING) * np.resize([1, -1], 40)[:, None]).astype(np.float32)
    jittering = np.concatenate([jittering, -jittering])
    narrow = converted("short.tflite", jittering)
    (cause,) = clipping_in(wide, narrow, SWINGING).values()
    assert cause.id == "state-saturates" and 0 < cause.value["step"] < 20
    assert "lstm" in located(wide, narrow, SWINGING).layers[0].name
    # The converter sees the state only at the end of each call, so the data as it is does not help.
    assert clipping_in(wide, converted("whole.tflite", SWINGING), SWINGING)
    endings = np.concatenate([np.pad(SWINGING, [(0, 0), (cut, 0), (0, 0)])[:, :40] for cut in (0, 10, 20, 30)])
    assert not clipping_in(wide, converted("endings.tflite", endings), SWINGING)
    in_float = converted("mixed.tflite", jittering, named_in(cause.fix, "denylisted_nodes"))
    assert not clipping_in(wide, in_float, SWINGING)


def test_tflite_micro_runs_a_file_and_is_reset_for_each_case(tflite):
    wide, converted = tflite
    result = rnnparity.compare(wide, f"tflite-micro:{wide}", data=inputs(steps=40) / 4, cases=20)
    assert "tflite-micro" in result.sides[1].versions
    assert result, result
    narrow = f"tflite-micro:{converted('quiet.tflite', SWINGING / 4)}"
    assert "representative_dataset" in clipping_in(wide, narrow, SWINGING)["input-clipped"].fix
    assert located(wide, narrow, SWINGING / 4).layers[0].adds > 0
