"""Sides that are no scripts: compiled Keras models, and (model, loss, optimizer)."""

import copy
import json

import numpy as np
import pytest
import torch
from torch import nn

from rnnparity import UsageError, assert_trains_alike, compare_training

STREAM = np.random.default_rng(0)
DATA = {"x": STREAM.normal(size=(70, 6, 5)).astype("float32"), "y": STREAM.integers(0, 3, 70)}


class Net(nn.Module):
    """It starts as Keras does."""

    def __init__(self, batch_first=True):
        super().__init__()
        self.rnn, self.head = nn.LSTM(5, 8, batch_first=batch_first), nn.Linear(8, 3)
        for name, parameter in self.named_parameters():
            (nn.init.zeros_ if "bias" in name else nn.init.xavier_uniform_)(parameter)
        nn.init.orthogonal_(self.rnn.weight_hh_l0)
        self.rnn.bias_hh_l0.requires_grad_(False)

    def forward(self, x):
        return self.head(self.rnn(x)[0][:, -1])


def in_torch(net=None, **settings):
    torch.manual_seed(0)
    net = net or Net()
    return net, nn.CrossEntropyLoss(), torch.optim.Adam(net.parameters(), **settings)


def in_keras():
    import keras

    keras.utils.set_random_seed(0)
    layers = [keras.Input((6, 5)), keras.layers.LSTM(8, unit_forget_bias=False), keras.layers.Dense(3, "softmax")]
    model = keras.Sequential(layers)
    model.compile("adam", "sparse_categorical_crossentropy")
    return model


def test_live_objects_are_left_as_they_were():
    port = in_torch(Net(batch_first=False), betas=(0.9, 0.99))
    before = copy.deepcopy(port[0].state_dict())
    with pytest.raises(AssertionError, match=r"(?s)axes-swapped.*betas\[1\]=0.999"):
        assert_trains_alike(in_torch(), port, data=DATA)
    assert all(torch.equal(tensor, before[name]) for name, tensor in port[0].state_dict().items())
    assert not port[0].rnn.batch_first and not port[2].state and port[0].head.weight.grad is None


def test_what_is_no_side_is_refused():
    with pytest.raises(UsageError, match=r"\(model, loss, optimizer\)"):
        compare_training(in_torch(), Net(), data=DATA)
    with pytest.raises(UsageError, match="needs inputs and labels"):
        compare_training(in_torch(), in_torch(), data={"x": DATA["x"]})


def test_a_compiled_keras_model_live_and_saved(cli, tmp_path):
    model = in_keras()
    before = model.get_weights()
    result = assert_trains_alike(model, in_torch(), data=DATA, steps=8)
    assert result.losses[0] == pytest.approx(result.losses[1], rel=1e-4) and len(result.losses[0]) == 8
    assert all(map(np.array_equal, before, model.get_weights()))
    model.save(tmp_path / "model.keras")
    np.savez(tmp_path / "data.npz", **DATA)
    (tmp_path / "port.py").write_text(
        f"import runpy\ndef make():\n    return runpy.run_path({__file__!r})['in_torch'](lr=1)"
    )
    assert cli("training", "model.keras", "port.py:make", "--data", "data.npz", "--json", "r.json").returncode == 1
    assert [cause["id"] for cause in json.loads((tmp_path / "r.json").read_text())["causes"]] == ["optimizer-settings"]


def in_flax(library, optimizer, dropout=0.0):
    import jax
    import optax
    from flax import linen, nnx

    glorot = nnx.initializers.glorot_uniform()

    class InNnx(nnx.Module):
        def __init__(self, rngs):
            self.rnn = nnx.RNN(nnx.OptimizedLSTMCell(5, 8, kernel_init=glorot, rngs=rngs))
            self.drop, self.head = nnx.Dropout(dropout, rngs=rngs), nnx.Linear(8, 3, kernel_init=glorot, rngs=rngs)

        def __call__(self, x):
            return self.head(self.drop(self.rnn(x)[:, -1]))

    class InLinen(linen.Module):
        @linen.compact
        def __call__(self, x, train=False):
            last = linen.RNN(linen.LSTMCell(8))(x)[:, -1]
            return linen.Dense(3)(linen.Dropout(dropout, deterministic=not train)(last))

    model = InNnx(nnx.Rngs(0)) if library == "nnx" else (InLinen(), InLinen().init(jax.random.key(0), DATA["x"]))
    return model, optax.softmax_cross_entropy_with_integer_labels, optimizer(optax)


@pytest.mark.parametrize("library", ["nnx", "linen"])
def test_flax_and_optax(library):
    options = {"data": DATA, "allow": ["initial-values"]}
    assert_trains_alike(in_torch(), in_flax(library, lambda optax: optax.adam(1e-3)), **options)
    port = in_flax(library, lambda optax: optax.chain(optax.clip_by_global_norm(1), optax.adamw(1e-3, b1=0.8)), 0.3)
    dropout, clipping, settings = compare_training(in_torch(), port, **options).causes
    assert (dropout.id, dropout.value, clipping.id, clipping.value) == ("dropout", 0.3, "gradient-clipping", 1)
    assert "b1=0.9" in settings.fix and "weight_decay=0" in settings.fix


def test_what_was_left_out_of_the_data_is_said(tmp_path):
    (tmp_path / "data").mkdir()
    for name, array in DATA.items():
        np.save(tmp_path / f"data/{name}.npy", array)
    (tmp_path / "data/more.pkl").touch()
    assert "more.pkl" in str(compare_training(in_torch(), in_torch(), data=tmp_path / "data", steps=2))
