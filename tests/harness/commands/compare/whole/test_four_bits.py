"""Weights of four bits are narrow in every runtime, and allowing them passes no wrong model."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import zoo
from onnx import helper, numpy_helper
from trained import GROUP

from rnnparity.harness import compare
from rnnparity.implementations.frameworks.openvino.program import open_file as open_in_openvino
from rnnparity.implementations.frameworks.openvino.program import openvino
from rnnparity.implementations.programs.precision import FOUR_BITS

pytestmark = [GROUP, pytest.mark.filterwarnings("ignore")]
SCALE = 0.05


def in_four_bits(weights):
    return np.clip(np.rint(weights / SCALE), -8, 7).astype(np.int8)


def packed(numbers):
    nibbles = numbers.ravel().astype(np.uint8) & 15
    return nibbles[::2] | nibbles[1::2] << 4


def net(sign=1):
    torch.manual_seed(0)
    head = torch.nn.Linear(32, 8, bias=False)
    model = zoo.Net(lambda net, x: sign * zoo.every(net, x), rnn=zoo.lstm(4, 32), head=head)
    return zoo.Entry(model.eval(), {"x": torch.randn(2, 5, 4)})


def with_head_replaced(replace, sign=1):
    model = onnx.load(zoo.export(net(sign), "b.onnx", opset_version=17))
    model.opset_import[0].version, model.ir_version = 21, 10
    (head,) = (tensor for tensor in model.graph.initializer if list(tensor.dims) == [32, 8])
    weights = in_four_bits(numpy_helper.to_array(head))
    model.graph.initializer.remove(head)
    replace(model, head.name, weights)
    onnx.save(model, "b.onnx")
    return "b.onnx"


def dequantised(model, name, weights):
    stored = helper.make_tensor("stored", onnx.TensorProto.INT4, weights.shape, packed(weights).tobytes(), raw=True)
    model.graph.initializer.extend([stored, numpy_helper.from_array(np.float32(SCALE), "scale")])
    model.graph.node.insert(0, helper.make_node("DequantizeLinear", ["stored", "scale"], [name]))


def multiplied_in_blocks(model, name, weights):
    (node,) = (node for node in model.graph.node if name in node.input)
    stored = numpy_helper.from_array(packed(weights.T + 8).reshape(8, 1, 16), "stored")
    model.graph.initializer.extend([stored, numpy_helper.from_array(np.full(8, SCALE, np.float32), "scale")])
    sizes = {"K": 32, "N": 8, "bits": 4, "block_size": 32}
    inputs = [node.input[0], "stored", "scale"]
    node.CopyFrom(helper.make_node("MatMulNBits", inputs, list(node.output), domain="com.microsoft", **sizes))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


def in_onnx(sign=1):
    return with_head_replaced(dequantised, sign)


def in_onnx_runtime(sign=1):
    return with_head_replaced(multiplied_in_blocks, sign)


def in_openvino(sign=1):
    openvino.save_model(openvino.Core().read_model(in_onnx(sign)), "b.xml", compress_to_fp16=False)
    return "b.xml"


@pytest.mark.parametrize("quantised", [in_onnx, in_onnx_runtime, in_openvino])
def test_they_are_named_and_hide_no_fault(quantised):
    result = compare(net().model, quantised(), cases=10)
    assert result.verdict == "different" and FOUR_BITS in str(result)
    assert [(cause.id, cause.value) for cause in result.causes] == [("reduced-precision", "int4")]
    assert compare(net().model, quantised(), cases=10, allow=["reduced-precision"])
    assert not compare(net().model, quantised(sign=-1), cases=10, allow=["reduced-precision"])


def with_layer_in_four_bits(fault):
    model = onnx.load(zoo.export(net(), "b.onnx", opset_version=17))
    model.opset_import[0].version, model.ir_version = 21, 10
    (layer,) = (node for node in model.graph.node if node.op_type == "LSTM")
    (tensor,) = (tensor for tensor in model.graph.initializer if tensor.name == layer.input[2])
    weights = in_four_bits(fault(numpy_helper.to_array(tensor).reshape(4, 32, 32)).reshape(tensor.dims))
    model.graph.initializer.remove(tensor)
    dequantised(model, tensor.name, weights)
    onnx.save(model, "b.onnx")
    return "b.onnx"


@pytest.mark.parametrize(
    ("fault", "verdict"),
    [
        (lambda gates: gates, "equivalent"),
        (lambda gates: gates[[0, 2, 1, 3]], "different"),
        (lambda gates: gates.swapaxes(1, 2), "different"),
    ],
)
def test_a_recurrent_matrix_of_four_bits_is_allowed_only_if_it_is_right(fault, verdict):
    result = compare(net().model, with_layer_in_four_bits(fault), cases=10, allow=["reduced-precision"])
    assert result.verdict == verdict, str(result)


def assert_has_four_bits(program):
    description = program.describe()
    assert description.precision == "int8" and FOUR_BITS in description.notes


def test_openvino_counts_them_as_narrow():
    assert_has_four_bits(open_in_openvino(Path(in_openvino()), ""))


def test_in_keras():
    import keras

    from rnnparity.implementations.frameworks.keras.program import KerasProgram

    model = keras.Sequential([keras.Input((5, 4)), keras.layers.LSTM(32), keras.layers.Dense(8)])
    model.layers[-1].quantize("int4")
    assert_has_four_bits(KerasProgram(model))


def test_in_litert():
    import flatbuffers
    import tensorflow as tf
    import tf_keras

    from rnnparity.implementations.frameworks.litert.file import Graphs, modules
    from rnnparity.implementations.frameworks.litert.program import open_file

    converter = tf.lite.TFLiteConverter.from_keras_model(tf_keras.Sequential([tf_keras.layers.Dense(32, input_dim=64)]))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    graphs, types = Graphs(converter.convert()), modules()[1].TensorType
    (weights,) = (tensor for tensor in graphs.model.subgraphs[0].tensors if tensor.type == types.INT8)
    graphs.model.buffers[weights.buffer].data = packed(graphs.stored(weights) // 16)
    weights.type = types.INT4
    builder = flatbuffers.Builder()
    builder.Finish(graphs.model.Pack(builder), b"TFL3")
    Path("m.tflite").write_bytes(builder.Output())
    assert_has_four_bits(open_file(Path("m.tflite"), ""))


def test_in_torch():
    class Packed(torch.nn.Module):
        def __init__(self):
            super().__init__()
            weights = torch.randint(16, (16, 32), dtype=torch.int32)
            self.register_buffer("weights", torch._convert_weight_to_int4pack_for_cpu(weights, 1))
            self.register_buffer("scales", torch.full((1, 16, 2), SCALE))

        def forward(self, x):
            product = torch._weight_int4pack_mm_for_cpu(x.reshape(-1, 32), self.weights, 32, self.scales)
            return product.reshape(*x.shape[:-1], 16)

    original, quantised = net().model, net().model
    original.head, quantised.head = torch.nn.Linear(32, 16, bias=False), Packed()
    assert FOUR_BITS in str(compare(original, quantised, cases=10))
