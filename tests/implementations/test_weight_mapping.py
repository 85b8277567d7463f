"""Weights that are carried from one definition of a model to another make it compute the same."""

import importlib
import pickle

import numpy as np
import pytest
import torch
from torch import nn

from rnnparity.implementations.frameworks.keras import weights as in_keras
from rnnparity.implementations.frameworks.keras.variables import named_variables
from rnnparity.implementations.frameworks.torch import weights as in_torch
from rnnparity.implementations.weights.listing import mapping_lines, side_by_side
from rnnparity.implementations.weights.pairing import pair_layers

RANDOM = np.random.default_rng(0)
IDS = RANDOM.integers(0, 11, (3, 7))
X = RANDOM.standard_normal((3, 7, 4)).astype("float32")


class Tagger(nn.Module):
    """Defined in another order than it is used in, with two dense layers of one size."""

    def __init__(self):
        super().__init__()
        self.last, self.first = nn.Linear(6, 6), nn.Linear(6, 6)
        self.gru = nn.GRU(10, 3, bidirectional=True, batch_first=True)
        self.lstm = nn.LSTM(6, 5, 2, bidirectional=True, batch_first=True)
        self.norm, self.batch_norm = nn.LayerNorm(6, eps=1e-3), nn.BatchNorm1d(6, eps=1e-3)
        self.conv, self.words = nn.Conv1d(4, 6, 3), nn.Embedding(11, 4)

    def forward(self, ids):
        x = self.batch_norm(self.conv(self.words(ids).transpose(1, 2))).transpose(1, 2)
        return self.last(self.first(self.norm(self.gru(self.lstm(x)[0])[0])).tanh())


def tagger(keras):
    layers = keras.layers
    head = keras.Sequential([layers.TimeDistributed(layers.Dense(6, "tanh")), layers.Dense(6)])
    cells = [kind(size, return_sequences=True) for kind, size in [(layers.LSTM, 5), (layers.LSTM, 5), (layers.GRU, 3)]]
    front = [layers.Embedding(11, 4), layers.Conv1D(6, 3), layers.BatchNormalization()]
    return keras.Sequential([*front, *map(layers.Bidirectional, cells), layers.LayerNormalization(), head])


class Looped(nn.Module):
    def __init__(self):
        super().__init__()
        self.upper, self.lower = nn.LSTMCell(4, 4), nn.LSTMCell(4, 4)
        self.unused = nn.Linear(2, 2)

    def forward(self, x):
        lower = upper = (next(self.parameters()).new_zeros(len(x), 4),) * 2
        for step in x.unbind(1):
            lower = self.lower(step, lower)
            upper = self.upper(lower[0], upper)
        return upper[0]


def stacked_cells(keras):
    return keras.layers.RNN([keras.layers.LSTMCell(4), keras.layers.LSTMCell(4)])


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)
        self.depthwise, self.pointwise = nn.Conv1d(4, 8, 2, groups=4, bias=False), nn.Conv1d(8, 4, 1)
        self.back, self.rnn = nn.ConvTranspose1d(4, 4, 2), nn.RNN(4, 4, batch_first=True)
        self.square, self.shift = nn.Parameter(torch.ones(4, 4)), nn.Parameter(torch.ones(1, 1, 4))

    def forward(self, x):
        x = self.attention(x, x, x)[0].transpose(1, 2)
        x = self.back(self.pointwise(self.depthwise(x))).transpose(1, 2)
        return self.rnn(x)[0] @ self.square.T + self.shift


def attending(keras):
    layers, x = keras.layers, keras.Input((7, 4))
    y = layers.SeparableConv1D(4, 2, depth_multiplier=2)(layers.MultiHeadAttention(2, 2)(x, x))
    y = layers.SimpleRNN(4, return_sequences=True)(layers.Conv1DTranspose(4, 2)(y))
    return keras.Model(x, layers.Dense(4)(y))


class Flattening(nn.Module):
    """Its channels come first where a picture is flattened, both for each step and for the whole."""

    def __init__(self):
        super().__init__()
        self.conv, self.rnn, self.head = nn.Conv2d(1, 5, 2), nn.GRU(15, 2, batch_first=True), nn.Linear(12, 3)
        self.whole = nn.Linear(90, 3)

    def forward(self, x):
        picture = self.conv(x[:, None])
        steps, _ = self.rnn(picture.transpose(1, 2).flatten(2))
        return self.head(steps.reshape(len(x), -1)) + self.whole(picture.flatten(1))


def flattening(keras):
    layers, x = keras.layers, keras.Input((7, 4))
    picture = layers.Conv2D(5, 2)(layers.Reshape((7, 4, 1))(x))
    steps = layers.GRU(2, return_sequences=True)(layers.Reshape((6, 15))(picture))
    both = [keras.Sequential([layers.Flatten(), layers.Dropout(0.1), layers.Dense(3)])(one) for one in (steps, picture)]
    return keras.Model(x, layers.Add()(both))


def randomised(module):
    with torch.no_grad():
        for name, tensor in module.state_dict().items():
            if tensor.is_floating_point():
                tensor.uniform_(0.5 if "running_var" in name else -0.7, 0.7)
    return module.eval()


def layers_of(module, x=X):
    return in_torch.weighted_layers(module, lambda: module(torch.tensor(x)))


def values_of(module):
    return {name: tensor.numpy().copy() for name, tensor in module.state_dict().items()}


def load(module, values):
    module.load_state_dict({name: torch.tensor(array) for name, array in values.items()}, strict=False)


def as_array(tensor):
    return tensor.detach().numpy() if torch.is_tensor(tensor) else np.asarray(tensor)


PORTS = [(Tagger, tagger, IDS), (Looped, stacked_cells, X), (Attending, attending, X), (Flattening, flattening, X)]


@pytest.mark.parametrize("package", ["keras", "tf_keras"])
@pytest.mark.parametrize(("in_torch_class", "build", "x"), PORTS)
def test_weights_go_from_torch_to_keras_and_back(package, in_torch_class, build, x):
    module, model = randomised(in_torch_class()), build(importlib.import_module(package))
    model(x)
    listed = pickle.loads(pickle.dumps(in_keras.weighted_layers(model, lambda: model(x))))
    mapping = pair_layers(layers_of(module, x), listed)
    assert mapping.complete, "\n".join(side_by_side(mapping))

    variables, carried = named_variables(model), mapping.weights(values_of(module))
    assert carried.keys() == variables.keys()
    for name, array in carried.items():
        variables[name].assign(array.astype("float32"))
    expected = as_array(module(torch.tensor(x)))
    np.testing.assert_allclose(as_array(model(x)), expected, atol=1e-5)

    other = randomised(in_torch_class())
    load(other, mapping.reversed().weights(carried))
    np.testing.assert_allclose(as_array(other(torch.tensor(x))), expected, atol=1e-5)
    assert not any("call" in vars(layer) for layer in model._flatten_layers())


def test_gradients_are_those_that_the_other_framework_computes():
    import tensorflow as tf
    import tf_keras

    model, module = tagger(tf_keras), Tagger().eval()
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(model(IDS) ** 2)
    variables = named_variables(model)
    gradients = {n: tf.convert_to_tensor(g).numpy() for n, g in tape.gradient(loss, variables).items() if g is not None}
    mapping = pair_layers(in_keras.weighted_layers(model, lambda: model(IDS)), layers_of(module, IDS))
    load(module, mapping.weights({name: variable.numpy() for name, variable in variables.items()}))
    module(torch.tensor(IDS)).square().sum().backward()
    own = {name: parameter.grad.numpy() for name, parameter in module.named_parameters()}

    for expected, found in (mapping.gradients(gradients), own), (mapping.reversed().gradients(own), gradients):
        assert expected.keys() == found.keys()
        for name, array in expected.items():
            np.testing.assert_allclose(found[name], array, atol=1e-4 * np.abs(array).max())


def test_two_biases_are_compared_as_their_sum():
    import keras

    layer, module = keras.layers.LSTM(2), nn.LSTM(4, 2)
    layer(X)
    listed = in_keras.weighted_layers(layer, lambda: layer(X))
    mapping = pair_layers(listed, layers_of(module))
    (bias,) = mapping.sources()["bias_hh_l0"]
    step = np.arange(8.0)

    assert mapping.doubled_biases() == [("bias_ih_l0", "bias_hh_l0")]
    assert mapping.updates({bias: step})["bias_ih_l0"].tolist() == step.tolist()
    folded = mapping.folded({"bias_ih_l0": step, "bias_hh_l0": step})
    assert folded["bias_ih_l0"].tolist() == (2 * step).tolist() and not folded["bias_hh_l0"].any()

    module.bias_ih_l0.requires_grad_(False)
    frozen = pair_layers(listed, layers_of(module))
    assert not frozen.doubled_biases()
    assert frozen.weights({bias: step})["bias_hh_l0"].tolist() == step.tolist()


def test_a_bias_that_one_side_lacks_is_named():
    with_bias, without = nn.Linear(4, 2), nn.Linear(4, 2, bias=False)
    mapping = pair_layers(layers_of(with_bias), layers_of(without))
    assert mapping.complete and mapping.only_in_a() == ("bias",)
    assert mapping_lines(mapping) == ["Linear (dense 4→2)  → Linear; B has no bias"]
    assert not mapping.reversed().weights(values_of(without))["bias"].any()


def test_models_that_cannot_be_paired_are_listed_side_by_side():
    a, b = nn.Sequential(nn.Linear(4, 3), nn.LSTM(3, 5)), nn.Sequential(nn.Linear(4, 3), nn.GRU(3, 5))
    mapping = pair_layers(layers_of(a), layers_of(b))
    assert not mapping.complete
    assert side_by_side(mapping)[1:3] == ["  0 (dense 4→3)    0 (dense 4→3)", "* 1 (lstm 3→5)   * 1 (gru 3→5)"]
