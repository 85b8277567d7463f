"""Weights that differ are found though no output shows it, and those of a right port are never blamed."""

import contextlib
import copy

import numpy as np
import onnx
import pytest
import torch
import zoo
from onnx import numpy_helper
from torch import nn

from rnnparity.harness.commands.compare.routes import plan_programs
from rnnparity.harness.explaining.models.weights import IN_LAYERS, compare_weights
from rnnparity.harness.settings import Settings
from rnnparity.implementations.weights.by_value import compare_by_value
from rnnparity.implementations.weights.pairing import pair_layers

pytestmark = pytest.mark.filterwarnings("ignore")
X = torch.randn(2, 7, 4, generator=torch.Generator().manual_seed(0))


def findings(a, b, **options):
    with contextlib.ExitStack() as opened:
        return compare_weights(plan_programs((a, b), Settings(**options), opened).trials[0])


def blamed(a, b, **options):
    return [cause.value for cause in findings(a, b, **options).causes]


def exported(model, path="b.onnx", **options):
    return zoo.export(zoo.Entry(model, {"x": X}), path, **options)


class Classifier(nn.Module):
    def __init__(self, cell=nn.LSTM, bidirectional=False):
        super().__init__()
        torch.manual_seed(0)
        self.rnn = cell(4, 8, batch_first=True, bidirectional=bidirectional)
        self.head = nn.Linear(16 if bidirectional else 8, 3)
        self.eval()

    def forward(self, x):
        return self.head(self.rnn(x)[0])


class Blind(Classifier):
    """It always answers with zeros, so no output shows any of its weights."""

    def forward(self, x):
        return (super().forward(x) - 100).relu()


def changed(model, name, change=lambda tensor: 1.01 * tensor):
    model = copy.deepcopy(model)
    tensor = model.state_dict()[name]
    tensor.copy_(change(tensor))
    return model


def in_keras(model):
    import keras
    import zoo_in_keras

    x = keras.Input((7, 4), 2)
    return keras.Model(x, keras.ops.relu(zoo_in_keras.every(model, x) - 100))


def in_litert(model):
    import tensorflow as tf

    with open("b.tflite", "wb") as file:
        file.write(tf.lite.TFLiteConverter.from_keras_model(in_keras(model)).convert())
    return "b.tflite"


PORTS = [copy.deepcopy, exported, in_keras, in_litert]


@pytest.mark.parametrize("port", PORTS)
@pytest.mark.parametrize("cell", [nn.LSTM, nn.GRU])
def test_a_right_port_has_every_tensor(cell, port):
    model = Blind(cell, bidirectional=True)
    found = findings(model, port(model), data={"x": X.numpy()})
    assert (found.causes, found.matched, found.unpaired) == ([], 10, 0)


@pytest.mark.parametrize("port", PORTS)
@pytest.mark.parametrize("name", ["rnn.weight_hh_l0_reverse", "rnn.weight_ih_l0", "head.weight"])
def test_a_matrix_that_is_off_by_one_percent_is_found_in_any_layout(name, port):
    model = Blind(bidirectional=True)
    (cause,) = findings(model, port(changed(model, name)), data={"x": X.numpy()}).causes
    assert cause.id == "different-weights" and cause.value != IN_LAYERS
    assert name in cause.fix


@pytest.mark.parametrize("port", ["linen_pair", "nnx_fused", "haiku_pair", "equinox_module"])
def test_a_port_to_jax_has_every_tensor(port):
    import in_jax

    from rnnparity.implementations.frameworks.jax.program import JaxProgram
    from rnnparity.implementations.frameworks.torch.weights import weighted_layers

    model = in_jax.in_torch_with_gru() if port == "equinox_module" else in_jax.in_torch()
    program = JaxProgram(getattr(in_jax, port)()).settled({"x": in_jax.X})
    layers = weighted_layers(model, lambda: model(torch.tensor(in_jax.X))), program.weighted_layers({"x": in_jax.X})
    a = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    b = {name: array.astype("float32") for name, array in pair_layers(*layers).weights(a).items()}
    found = compare_by_value(a, b, layers)
    assert not (found.only_a or found.only_b or any(mismatch.beyond_rounding for mismatch in found.different))

    name = next(name for name in a if "weight_hh" in name)
    found = compare_by_value(a | {name: 1.01 * a[name]}, b, layers)
    assert {mismatch.a for mismatch in found.different if mismatch.beyond_rounding} == {name}


@pytest.mark.parametrize("name", ["rnn.weight_hh_l0", "head.weight", "head.bias"])
@pytest.mark.parametrize("original", [copy.deepcopy, lambda model: exported(model, "a.onnx")])
def test_unrelated_values_are_found_by_their_name_or_their_place(name, original):
    port = changed(Blind(), name, lambda tensor: tensor + torch.rand_like(tensor))
    assert len(blamed(original(Blind()), exported(port))) == 1


def test_one_value_is_enough():
    port = Blind()
    port.rnn.weight_hh_l0.data[20, 3] += 0.01
    assert blamed(Blind(), exported(port))


def test_a_recurrent_bias_is_left_to_the_comparison_of_layers():
    port = Blind()
    port.rnn.bias_ih_l0.data[8:16] += 1
    assert blamed(Blind(), exported(port)) == [IN_LAYERS]


@pytest.mark.parametrize("port", [copy.deepcopy, exported])
def test_two_biases_count_as_their_sum(port):
    summed = Blind()
    summed.rnn.bias_ih_l0.data += summed.rnn.bias_hh_l0.data
    summed.rnn.bias_hh_l0.data.zero_()
    assert blamed(Blind(), port(summed)) == []


class Scaling(Classifier):
    def forward(self, x):
        return super().forward(1.01 * x)


@pytest.mark.parametrize("port", [copy.deepcopy, exported])
def test_a_scale_that_only_the_code_holds_may_be_folded(port):
    assert blamed(Scaling(), port(changed(Classifier(), "rnn.weight_ih_l0"))) == []


class BlindWithGain(Blind):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.linspace(0.95, 1.05, 8))

    def forward(self, x):
        return (self.head(self.gain * self.rnn(x)[0]) - 100).relu()


def test_a_stored_gain_may_be_folded_where_no_output_shows_it():
    model = BlindWithGain()
    found = findings(model, changed(Blind(), "head.weight", lambda tensor: tensor * model.gain.data))
    assert (found.causes, found.unpaired) == ([], 0)


def trained_norm(size):
    norm = nn.BatchNorm1d(size).eval()
    for tensor in norm.weight, norm.running_var:
        tensor.data.uniform_(0.8, 1.2)
    for tensor in norm.bias, norm.running_mean:
        tensor.data.uniform_(-0.1, 0.1)
    return norm


class BlindWithNorms(Blind):
    def __init__(self, *blocks):
        super().__init__()
        self.blocks = nn.Sequential(*blocks)
        self.eval()

    def forward(self, x):
        return super().forward(self.blocks(x.transpose(1, 2)).transpose(1, 2))


def test_each_of_many_folded_norms_is_recognised():
    """torch lists all parameters before all buffers, so a norm's gain lies far from its variance."""
    torch.manual_seed(0)
    blocks = []
    for _ in range(5):
        blocks += [nn.Conv1d(4, 4, 3, padding=1), trained_norm(4), nn.Tanh()]
    model = BlindWithNorms(*blocks)
    found = findings(model, exported(model))
    assert (found.causes, found.unpaired) == ([], 0)


def test_a_norm_that_only_the_original_has_may_have_gone_into_a_recurrent_kernel():
    torch.manual_seed(0)
    norm, port = trained_norm(4), Blind()
    scale = norm.weight.data / (norm.running_var + norm.eps).sqrt()
    port.rnn.bias_ih_l0.data += port.rnn.weight_ih_l0.data @ (norm.bias.data - norm.running_mean * scale)
    port.rnn.weight_ih_l0.data *= scale
    assert blamed(BlindWithNorms(norm), exported(port)) == []
    assert blamed(BlindWithNorms(norm), exported(changed(port, "rnn.weight_hh_l0")))


class Projecting(Classifier):
    def __init__(self):
        super().__init__()
        self.enter = nn.Linear(4, 4)

    def forward(self, x):
        return super().forward(self.enter(x))


def test_a_layer_may_be_folded_into_the_kernel_after_it():
    model, port = Projecting(), Classifier()
    kernel = model.rnn.weight_ih_l0.data
    port.rnn.weight_ih_l0.data = kernel @ model.enter.weight.data
    port.rnn.bias_ih_l0.data += kernel @ model.enter.bias.data
    found = findings(model, port)
    assert (found.causes, found.matched, found.unpaired) == ([], 4, 4)


def test_hidden_units_may_come_in_another_order():
    model, port = Classifier(nn.RNN), Classifier(nn.RNN)
    order = torch.randperm(8)
    for tensor in port.rnn.parameters():
        tensor.data = tensor.data[order]
    for tensor in port.rnn.weight_hh_l0, port.head.weight:
        tensor.data = tensor.data[:, order]
    assert blamed(model, port) == []


def as_int8(tensor):
    step = tensor.abs().max() / 127
    return (tensor / step).round() * step


@pytest.mark.parametrize("rounding", [torch.Tensor.half, torch.Tensor.bfloat16, as_int8])
def test_only_what_exceeds_the_rounding_of_the_storage_counts(rounding):
    def stored(model):
        for tensor in model.parameters():
            if tensor.ndim > 1:
                tensor.data = rounding(tensor.data).float()
        return exported(model)

    found = findings(Blind(), stored(Blind()))
    assert (found.causes, found.unpaired) == ([], 0)
    assert blamed(Blind(), stored(changed(Blind(), "rnn.weight_hh_l0")))


class Remembering(Classifier):
    """It keeps its latest state, and has a layer that it never calls."""

    def __init__(self, seed):
        super().__init__()
        torch.manual_seed(seed)
        self.register_buffer("latest", torch.randn(8))
        self.register_buffer("calls", torch.tensor(float(seed)))
        self.unused = nn.Linear(8, 8)

    def forward(self, x):
        states = self.rnn(x)[0]
        self.latest.copy_(states[0, -1].detach())
        self.calls += 1
        return self.head(states)


def test_a_state_and_an_unused_layer_are_no_weights():
    assert blamed(Remembering(1), Remembering(2)) == []


class Centring(Classifier):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.randn(4))

    def forward(self, x):
        return super().forward(x - self.mean).clamp(min=100)


def test_a_buffer_that_the_outputs_depend_on_is_a_weight():
    assert blamed(Centring(), changed(Centring(), "mean")) == [["mean"]]


class Masking(Classifier):
    def __init__(self, low):
        super().__init__()
        self.register_buffer("mask", torch.tensor([0, 0, low]))

    def forward(self, x):
        return (super().forward(x) + self.mask).softmax(-1)


def test_two_ways_to_write_minus_infinity_are_no_difference():
    assert blamed(Masking(-1e4), Masking(-1e9)) == []


def test_a_tensor_that_no_node_reads_is_no_weight():
    for seed, path in enumerate(["a.onnx", "b.onnx"]):
        model = onnx.load(exported(Classifier(), path))
        left_over = np.random.default_rng(seed).standard_normal((5, 5), np.float32)
        model.graph.initializer.append(numpy_helper.from_array(left_over, "left over"))
        onnx.save(model, path)
    assert blamed("a.onnx", "b.onnx") == []


def test_a_function_without_weights_gives_no_findings():
    call = Classifier().__call__
    assert findings(Classifier(), lambda x: call(torch.as_tensor(x)).detach().numpy()) is None
