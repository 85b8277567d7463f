"""What is read from Keras files computes what Keras does with them."""

import importlib

import h5py
import numpy as np
import pytest
from trained import GROUP, X, as_read, assert_same_outputs, keras_model, keras_output, summary

from rnnparity.cases.errors import UsageError
from rnnparity.implementations.layers.assumptions import Assumptions
from rnnparity.implementations.loading.reading import read_model

pytestmark = [GROUP, pytest.mark.filterwarnings("ignore")]
SEQUENCES = {"return_sequences": True}


@pytest.fixture(scope="module", params=["keras", "tf_keras"])
def keras(request):
    return importlib.import_module(request.param)


@pytest.fixture(scope="module")
def mixed(keras):
    """Names that mislead and sort in another order, nesting, and conventions that only the config records."""
    layers = keras.layers
    inner = [layers.GRU(4, reset_after=False, recurrent_activation="hard_sigmoid", name="lstm", **SEQUENCES)]
    return keras_model(
        keras,
        layers.Bidirectional(layers.LSTM(5, activation="softsign", **SEQUENCES), name="z"),
        keras.Sequential(inner, name="nested"),
        layers.SimpleRNN(2, activation="relu", name="forward_net", **SEQUENCES),
        layers.RNN(layers.LSTMCell(3, use_bias=False), name="b", **SEQUENCES),
        layers.Bidirectional(layers.GRU(2, **SEQUENCES), merge_mode="sum", name="a"),
    )


@pytest.mark.parametrize("name", ["m.h5", "m.keras"])
def test_whole_models(tmp_path, mixed, name):
    mixed.save(tmp_path / name)
    layers = read_model(str((tmp_path / name).rename(tmp_path / name.upper()))).layers
    assert summary(layers) == [
        ("z", "lstm", 3, 5, 2),
        ("lstm", "gru", 10, 4, 1),
        ("forward_net", "rnn-relu", 4, 2, 1),
        ("b", "lstm", 2, 3, 1),
        ("a", "gru", 3, 2, 2),
    ]
    assert not any(layer.assumed for layer in layers)
    assert_same_outputs(as_read(layers), keras_output(mixed))


def test_weights_alone_leave_the_activations_to_be_assumed(tmp_path, keras):
    options = {"recurrent_activation": "hard_sigmoid", **SEQUENCES}
    model = keras_model(
        keras, keras.layers.Bidirectional(keras.layers.LSTM(5, **options)), keras.layers.LSTM(2, **options)
    )
    model.save_weights(path := str(tmp_path / "m.weights.h5"))
    assert [layer.assumed for layer in read_model(path).layers] == [
        ("gate-activation", "cell-activation", "merge"),
        ("gate-activation", "cell-activation", "direction"),
    ]
    # Keras 2 writes such a file exactly as an early Keras 3 does, so its user has to say which it was.
    gate = "hard_sigmoid_keras2" if keras.__name__ == "tf_keras" else "hard_sigmoid"
    told = read_model(path, Assumptions([f"gate-activation={gate}"]))
    assert_same_outputs(as_read(told.layers), keras_output(model))


def test_get_weights_in_an_npz_file(tmp_path, keras):
    model = keras_model(keras, keras.layers.GRU(2, **SEQUENCES), keras.layers.LSTM(4, **SEQUENCES))
    np.savez(tmp_path / "m.npz", *model.get_weights())
    assert_same_outputs(as_read(read_model(str(tmp_path / "m.npz")).layers), keras_output(model))


def old_weights(path, gates, biases, version):
    """The weights of one layer as Keras 2.2 saved them, under a name that gives nothing away."""
    stream = np.random.RandomState(1)
    shapes = {"kernel": (3, 5 * gates), "recurrent_kernel": (5, 5 * gates), "bias": (5 * gates * biases,)}
    with h5py.File(path, "w") as file:
        file.attrs.update(layer_names=[b"thing"], keras_version=version, backend="tensorflow")
        group = file.create_group("thing")
        group.attrs["weight_names"] = [f"thing/{name}:0".encode() for name in shapes]
        for name, shape in shapes.items():
            group[f"thing/{name}:0"] = stream.uniform(-0.7, 0.7, shape).astype(np.float32)
    return str(path)


@pytest.mark.parametrize(("kind", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_cudnn_weights_are_what_keras_2_makes_of_them(tmp_path, kind, gates):
    import tf_keras

    path = old_weights(tmp_path / "m.h5", gates, 2, "2.2.4")
    model = keras_model(tf_keras, getattr(tf_keras.layers, kind)(5, **SEQUENCES))
    model.load_weights(path)
    assert_same_outputs(as_read(read_model(path).layers), keras_output(model))


@pytest.mark.parametrize(
    ("version", "gate"), [("2.2.4", "hard_sigmoid"), ("2.2.4-tf", "sigmoid"), ("2.3.1", "sigmoid")]
)
def test_the_assumed_gate_is_the_default_of_the_version(tmp_path, version, gate):
    (layer,) = read_model(old_weights(tmp_path / "m.h5", 3, 1, version)).layers
    assert (layer.declared.gate, layer.declared.reset_before) == (gate, True)


def test_a_custom_layer_is_not_taken_for_a_plain_one(tmp_path, keras):
    class Zoneout(keras.layers.LSTM):
        pass

    keras_model(keras, Zoneout(5, name="odd", **SEQUENCES), keras.layers.LSTM(2, name="plain")).save(
        tmp_path / "m.keras"
    )
    model = read_model(str(tmp_path / "m.keras"))
    assert [layer.name for layer in model.layers] == ["plain"]
    assert "odd is a Zoneout" in model.skipped[0]


def test_a_lambda_layer_is_never_run(tmp_path, keras):
    marker = str(tmp_path / "ran")
    touching = keras.layers.Lambda(lambda x, marker: (open(marker, "w").close(), x)[1], arguments={"marker": marker})
    model = keras_model(keras, keras.layers.LSTM(2), touching)
    model(np.zeros((1, 1, 3)))
    model.save(tmp_path / "m.h5")
    (tmp_path / "ran").unlink()
    assert len(read_model(str(tmp_path / "m.h5")).layers) == 1
    assert not (tmp_path / "ran").exists()


def test_a_cell_with_further_weights_is_not_taken_for_a_plain_one(tmp_path, keras):
    class Normed(keras.layers.LSTMCell):
        def build(self, shape):
            super().build(shape)
            self.norm = keras.layers.LayerNormalization()
            self.norm.build((None, self.units))

    keras_model(keras, keras.layers.RNN(Normed(5))).save_weights(path := str(tmp_path / "m.weights.h5"))
    with pytest.raises(UsageError, match=r"also has .*cell/norm/vars/0"):
        read_model(path)


@pytest.mark.parametrize("name", ["m.h5", "m.keras"])
def test_layers_that_need_their_code_are_listed(tmp_path, keras, name):
    class Summing(keras.layers.Layer):
        state_size = 3

        def call(self, x, states):
            return x + states[0], [x + states[0]]

    layers = keras.layers
    leaky = layers.GRU(2, activation=layers.LeakyReLU(), name="leaky", **SEQUENCES)
    summing = layers.RNN(Summing(), name="summing", **SEQUENCES)
    keras_model(keras, summing, leaky, layers.LSTM(2, name="plain")).save(tmp_path / name)
    model = read_model(str(tmp_path / name))
    assert [layer.name for layer in model.layers] == ["plain"]
    assert [reason.split()[0] for reason in model.skipped] == ["leaky", "summing"]


@pytest.mark.parametrize("name", ["m.h5", "m.keras"])
def test_a_backward_layer_with_a_name_of_its_own(tmp_path, keras, name):
    ahead, back = (keras.layers.GRU(4, activation="relu", go_backwards=flag, **SEQUENCES) for flag in (False, True))
    model = keras_model(keras, keras.layers.Bidirectional(ahead, backward_layer=back))
    model.save(tmp_path / name)
    assert_same_outputs(as_read(read_model(str(tmp_path / name)).layers), keras_output(model))


def test_stacked_cells_in_both_directions_are_two_networks(tmp_path, keras):
    cells = keras.layers.RNN([keras.layers.LSTMCell(3), keras.layers.LSTMCell(3)], **SEQUENCES)
    model = keras_model(keras, keras.layers.Bidirectional(cells))
    model.save(tmp_path / "m.keras")
    layers = read_model(str(tmp_path / "m.keras")).layers
    assert [layer.backwards for layer in layers] == [False, False, True, True]
    both = np.concatenate([as_read(layers[:2]), as_read(layers[2:], X[::-1])[::-1]], axis=-1)
    assert_same_outputs(both, keras_output(model))


def test_attributes_named_for_directions_are_no_bidirectional_layer(tmp_path):
    import keras

    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.forward_gru, self.backward_gru = keras.layers.GRU(3, **SEQUENCES), keras.layers.GRU(3)

        def call(self, x):
            return self.backward_gru(self.forward_gru(x))

    (net := Net())(X)
    net.save_weights(path := str(tmp_path / "m.weights.h5"))
    assert summary(read_model(path).layers) == [(f"{way}_gru", "gru", 3, 3, 1) for way in ("backward", "forward")]


def test_an_optimisers_moments_are_no_layers(tmp_path):
    import tf_keras

    model = keras_model(tf_keras, tf_keras.layers.LSTM(5, **SEQUENCES))
    model.compile("adam", "mse")
    model.optimizer.build(model.trainable_variables)
    model.save_weights(prefix := str(tmp_path / "checkpoint"))
    (layer,) = read_model(prefix).layers
    assert_same_outputs(as_read([layer]), keras_output(model))
