"""Cells of the user's own in NumPy, Keras, Flax and Equinox; TF1's cells; and stacks that mix cells."""

import numpy as np
import pytest
from trained import GROUP

from rnnparity.harness import assert_equivalent, compare

pytestmark = [GROUP, pytest.mark.filterwarnings("ignore")]
SMALL = {"steps": 3, "batch": 2, "input": 4, "hidden": 5}


def advance(gates, c, library, offset):
    i, f, g, o = library.split(gates, 4, axis=-1)
    i, f, o = ((1 + library.tanh(gate / 2)) / 2 for gate in (i, f + offset, o))
    c = f * c + i * library.tanh(g)
    return o * library.tanh(c), c


def in_numpy(offset):
    class Cell:
        def __init__(self, n_in, n_hidden):
            self.W, self.b = np.random.randn(4 * n_hidden, n_in + n_hidden), np.zeros(4 * n_hidden)

        def step(self, x, h, c):
            return advance(self.W @ np.concatenate([x, h]) + self.b, c, np, offset)

    return Cell


def in_keras(offset):
    import keras

    class Cell(keras.layers.Layer):
        def __init__(self, units, **options):
            super().__init__(**options)
            self.units, self.state_size = units, [units, units]

        def build(self, shape):
            self.w = self.add_weight(shape=(shape[-1], 4 * self.units))
            self.u = self.add_weight(shape=(self.units, 4 * self.units))
            self.b = self.add_weight(shape=(4 * self.units,))

        def call(self, inputs, states):
            gates = keras.ops.matmul(inputs, self.w) + keras.ops.matmul(states[0], self.u) + self.b
            h, c = advance(gates, states[1], keras.ops, offset)
            return h, [h, c]

    return Cell


def in_a_keras_loop(offset):
    import keras

    return keras.layers.RNN(in_keras(offset)(5), return_sequences=True)


def in_linen(offset):
    import jax.numpy as jnp
    from flax import linen

    class Cell(linen.Module):
        features: int

        @linen.compact
        def __call__(self, carry, x):
            c, h = carry
            gates = linen.Dense(4 * self.features)(x) + linen.Dense(4 * self.features, use_bias=False)(h)
            h, c = advance(gates, c, jnp, offset)
            return (c, h), h

    return Cell


def in_nnx(offset):
    import jax.numpy as jnp
    from flax import nnx

    class Cell(nnx.Module):
        def __init__(self, din, dhidden, *, rngs):
            self.linear = nnx.Linear(din + dhidden, 4 * dhidden, rngs=rngs)

        def __call__(self, x, h, c):
            return advance(self.linear(jnp.concatenate([h, x], -1)), c, jnp, offset)

    return Cell


def in_equinox(offset):
    import equinox
    import jax.numpy as jnp

    class Cell(equinox.Module):
        linear: equinox.nn.Linear

        def __init__(self, input_size, hidden_size, *, key):
            self.linear = equinox.nn.Linear(input_size + hidden_size, 4 * hidden_size, key=key)

        def __call__(self, x, hidden):
            return advance(self.linear(jnp.concatenate([x, hidden[0]])), hidden[1], jnp, offset)

    return Cell


def in_tf1(offset):
    from tf_keras.src.layers.rnn import legacy_cells

    return legacy_cells.BasicLSTMCell(5, forget_bias=offset)


@pytest.mark.parametrize("make", [in_numpy, in_keras, in_nnx, in_linen, in_a_keras_loop, in_equinox, in_tf1])
def test_a_right_cell_is_equivalent_and_a_fault_in_it_is_named(make):
    (section,) = assert_equivalent(make(0.0), cases=10, pin=SMALL).sections
    assert ("d_weight_hh" in [row.name for row in section.tensors]) == (make is not in_numpy)
    assert [cause.id for cause in compare(make(1.0), cases=10, pin=SMALL).causes] == ["forget-bias"]


def torch_stack(lstm, gru):
    """An LSTM under a GRU, each from its matrices and biases in torch's form."""
    import torch

    class Stack(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.lower, self.upper = torch.nn.LSTM(3, 5, batch_first=True), torch.nn.GRU(5, 4, batch_first=True)
            for parameter, array in zip(self.parameters(), (*lstm, *gru), strict=True):
                parameter.data = torch.tensor(np.array(array))

        def forward(self, x):
            return self.upper(self.lower(x)[0])[0]

    return Stack()


def test_a_keras_stack_of_unlike_cells_live_and_in_a_file(tmp_path):
    import keras

    stack = keras.layers.RNN([keras.layers.LSTMCell(5), keras.layers.GRUCell(4)], return_sequences=True)
    keras.Sequential([keras.Input((None, 3)), stack]).save(tmp_path / "stack.keras")
    w, u, b, *gru = stack.get_weights()
    lstm, as_it_is = (w.T, u.T, b, 0 * b), (gru[0].T, gru[1].T, *gru[2])
    reordered = [np.concatenate([a[4:8], a[:4], a[8:]]) for a in as_it_is]
    x = np.random.RandomState(0).randn(2, 4, 3).astype(np.float32)
    assert assert_equivalent(stack, torch_stack(lstm, reordered), data=x, cases=10, pin={"steps": 4}).scope == "whole"
    assert_equivalent(tmp_path / "stack.keras", stack, scope="layers", cases=10)
    for side in (stack, tmp_path / "stack.keras"):
        result = compare(side, torch_stack(lstm, as_it_is), scope="layers", cases=10)
        assert [[cause.id for cause in section.causes] for section in result.sections] == [[], ["gate-order"]]


def test_tf1_s_stack_of_unlike_cells_live_and_in_a_checkpoint(tmp_path):
    import tensorflow as tf
    from tf_keras.src.layers.rnn import legacy_cells

    stack = legacy_cells.MultiRNNCell([legacy_cells.LSTMCell(5, forget_bias=0.5), legacy_cells.GRUCell(4)])
    stack(tf.zeros((1, 3)), stack.zero_state(1, "float32"))
    scopes = ["rnn/multi_rnn_cell/cell_0/lstm_cell", "rnn/multi_rnn_cell/cell_1/gru_cell"]
    named = {
        f"{scope}/{w.name.rpartition('_cell/')[2][:-2]}": w
        for scope, cell in zip(scopes, stack._cells)
        for w in cell.weights
    }
    path = tf.compat.v1.train.Saver(named).save(None, str(tmp_path / "model.ckpt"))
    result = assert_equivalent(path, stack, assume=["forget-bias=0.5"], cases=10)
    assert [section.cell for section in result.sections] == ["lstm", "gru"]
    assert [cause.id for cause in compare(path, stack, cases=10).causes] == ["forget-bias"]


def test_the_steps_of_a_jax_cell_stay_in_order_past_the_tenth():
    """JAX sorts the keys of what it differentiates, and as text 10 comes before 2."""
    assert_equivalent(in_equinox(0.0), cases=10, pin=SMALL | {"steps": 12})
