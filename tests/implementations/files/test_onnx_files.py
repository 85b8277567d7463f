"""What is read from ONNX files computes what ONNX Runtime does with them."""

import onnx
import pytest
from onnx import TensorProto, helper
from trained import GROUP, as_read, assert_same_outputs, exported, onnx_model, onnx_output, torch_layer, torch_output

from rnnparity.cases.errors import UsageError
from rnnparity.implementations.layers.layer import stacks
from rnnparity.implementations.loading.reading import read_model

pytestmark = GROUP


def read(tmp_path, model, **options):
    onnx.save(model, tmp_path / "m.onnx", **options)
    return read_model(str(tmp_path / "m.onnx")).layers


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("LSTM", {"direction": "bidirectional"}),
        ("LSTM", {"activations": ["HardSigmoid", "Relu", "Softsign"]}),
        ("LSTM", {"activations": ["HardSigmoid", "Tanh", "Tanh"], "activation_alpha": [1 / 6]}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1}),
        ("RNN", {"activations": ["Relu"]}),
        ("RNN", {"activations": ["Affine"], "activation_alpha": [1.0], "activation_beta": [0.0]}),
    ],
)
def test_attributes_become_conventions(tmp_path, operator, attributes):
    model = onnx_model(operator, **attributes)
    (layer,) = read(tmp_path, model)
    assert not layer.unmodelled
    assert_same_outputs(as_read([layer]), onnx_output(model))


@pytest.mark.parametrize(
    ("attributes", "key"),
    [
        ({"clip": 2.0}, "clip"),
        ({"activations": ["Sigmoid", "Elu", "Tanh"]}, "activations"),
        ({"activations": ["HardSigmoid", "Tanh", "Tanh"], "activation_beta": [0.4]}, "activation_beta"),
        (
            {"activations": ["Sigmoid", "Tanh", "Tanh", "Sigmoid", "Relu", "Tanh"], "direction": "bidirectional"},
            "activations",
        ),
    ],
)
def test_what_the_reference_lacks_is_kept(tmp_path, attributes, key):
    assert key in read(tmp_path, onnx_model(**attributes))[0].unmodelled


def test_an_export_is_read_as_one_stack(tmp_path):
    layer = torch_layer("GRU", num_layers=3, bidirectional=True)
    layers = read_model(exported(tmp_path / "m.onnx", layer)).layers
    assert [len(stack) for stack in stacks(layers)] == [3]
    assert_same_outputs(as_read(layers), torch_output(layer))


def test_weights_that_the_graph_computes(tmp_path):
    import torch

    layer = torch_layer()
    with pytest.warns():
        torch.onnx.export(layer, (torch.ones(2, 1, 3),), tmp_path / "m.onnx", dynamo=False, do_constant_folding=False)
    assert "Slice" in {node.op_type for node in onnx.load(tmp_path / "m.onnx").graph.node}
    assert_same_outputs(as_read(read_model(str(tmp_path / "m.onnx")).layers), torch_output(layer))


def test_the_same_node_in_two_branches_is_one_layer(tmp_path):
    model = onnx_model()
    expected, (node,) = onnx_output(model), model.graph.node
    branches = {}
    for name in ("then_branch", "else_branch"):
        node.name = name
        branches[name] = helper.make_graph([node], name, [], model.graph.output)
    model.graph.input.append(helper.make_tensor_value_info("which", TensorProto.BOOL, []))
    node.CopyFrom(helper.make_node("If", ["which"], ["y"], **branches))
    (layer,) = read(tmp_path, model)
    assert layer.remarks == ("also runs as then_branch",)
    assert_same_outputs(as_read([layer]), expected)


def test_weights_in_a_file_beside_the_model(tmp_path):
    options = {"save_as_external_data": True, "location": "m.data", "size_threshold": 0}
    assert_same_outputs(as_read(read(tmp_path, onnx_model(), **options)), onnx_output(onnx_model()))
    (tmp_path / "m.data").unlink()
    with pytest.raises(UsageError, match=r"keeps its weights in m\.data"):
        read_model(str(tmp_path / "m.onnx"))


def test_weights_that_are_inputs(tmp_path):
    model = onnx_model()
    del model.graph.initializer[0]
    model.graph.input.append(helper.make_tensor_value_info("W", TensorProto.FLOAT, [1, 20, 3]))
    with pytest.raises(UsageError, match="takes its weights from the graph's input 'W'"):
        read(tmp_path, model)


@pytest.mark.parametrize(
    ("above", "depths"),
    [
        (lambda b, c, y: c(b(y)[0]), [3]),
        (lambda b, c, y: b(y)[0] + c(y)[0], [2, 1]),
        (lambda b, c, y: c(b(y.transpose(0, 1))[0]), [1, 2]),
    ],
    ids=["chain", "fork", "along the batch"],
)
def test_only_a_chain_along_the_steps_is_a_stack(tmp_path, above, depths):
    import torch

    class Net(torch.nn.ModuleList):
        def forward(self, x):
            return above(self[1], self[2], self[0](x)[0])

    net = Net([torch_layer(), torch_layer(inputs=5, seed=1), torch_layer(inputs=5, seed=2)])
    assert [len(stack) for stack in stacks(read_model(exported(tmp_path / "m.onnx", net)).layers)] == depths


@pytest.mark.parametrize("value", [0.0, 0.5])
def test_a_stored_initial_state_is_named(tmp_path, value):
    import torch

    class Net(torch.nn.ModuleList):
        def forward(self, x):
            return self[0](x, self.state.expand(1, x.shape[1], 5).contiguous())

    net = Net([torch_layer("GRU")])
    net.state = torch.nn.Parameter(torch.full((1, 1, 5), value))
    notes = read_model(exported(tmp_path / "m.onnx", net)).notes()
    assert ["starts from a stored initial_h" in note for note in notes] == [True] * bool(value)


def test_an_unknown_direction_is_not_taken_for_forward(tmp_path):
    (path := tmp_path / "m.onnx").write_bytes(onnx_model(direction="backward").SerializeToString())
    with pytest.raises(UsageError, match="direction 'backward'"):
        read_model(str(path))
