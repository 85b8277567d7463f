"""What is read from TensorFlow checkpoints computes what TF1's cells, or cuDNN's equations, do."""

import numpy as np
import pytest
from trained import (
    GROUP,
    X,
    as_read,
    assert_same_outputs,
    keras_model,
    keras_output,
    saved,
    summary,
    torch_layer,
    torch_output,
)

from rnnparity.cases.errors import UsageError
from rnnparity.harness import compare
from rnnparity.implementations.layers.assumptions import Assumptions
from rnnparity.implementations.loading.reading import read_model

pytestmark = [GROUP, pytest.mark.filterwarnings("ignore")]


def checkpoint(path, network):
    """Saves the variables of `network(v1, cells, x)` with random values. Returns the prefix and its output."""
    import tensorflow as tf
    from tf_keras.src.layers.rnn import legacy_cells

    v1, stream = tf.compat.v1, np.random.RandomState(0)
    with tf.Graph().as_default(), v1.Session() as session:
        y = network(v1, legacy_cells, tf.constant(X))
        for variable in v1.global_variables():
            variable.load(stream.uniform(-0.7, 0.7, variable.shape.as_list()), session)
        return v1.train.Saver().save(session, str(path / "model.ckpt"), 7), session.run(y)


def variables(path, arrays):
    import tensorflow as tf

    prefix = str(path / "model.ckpt")
    tf.raw_ops.SaveV2(
        prefix=prefix, tensor_names=list(arrays), shape_and_slices=[""] * len(arrays), tensors=list(arrays.values())
    )
    return prefix


def stacked(v1, cells, x):
    listed = [
        cells.LSTMCell(5, num_proj=2),
        cells.GRUCell(4),
        cells.BasicRNNCell(3),
        cells.BasicLSTMCell(2, name="own"),
    ]
    y = v1.nn.dynamic_rnn(cells.MultiRNNCell(listed), x, dtype="float32", time_major=True)[0]
    v1.get_variable("rnn/dense/kernel", (10, 8)), v1.get_variable("rnn/dense/bias", (8,))
    return y


def both_ways(v1, cells, x):
    ys, _ = v1.nn.bidirectional_dynamic_rnn(cells.LSTMCell(5), cells.LSTMCell(5), x, dtype="float32", time_major=True)
    return v1.concat(ys, -1)


def test_cells(tmp_path):
    prefix, y = checkpoint(tmp_path, stacked)
    for spelling in (prefix, f"{prefix}.index", f"{prefix}.meta", f"{prefix}.data-00000-of-00001", str(tmp_path)):
        layers = read_model(spelling).layers
        assert [layer.cell for layer in layers] == ["lstm", "gru", "rnn-tanh", "lstm"]
    assert_same_outputs(as_read(layers), y)


def test_two_directions_run_in_tf1_and_the_offset_is_blamed(tmp_path):
    prefix, y = checkpoint(tmp_path, both_ways)
    (layer,) = read_model(prefix).layers
    assert (layer.directions, layer.declared.forget_bias) == (2, 1.0)
    assert_same_outputs(as_read([layer]), y)

    import torch

    from rnnparity.cases.problem import named

    copied = {name: torch.tensor(array).float() for name, array in named(layer.weights, 2).items()}
    result = compare(prefix, port := saved(tmp_path / "copied.pt", copied), cases=10)
    assert [(cause.id, cause.side, cause.value) for cause in result.causes] == [("forget-bias", str(port), -1.0)]
    assert "tensorflow" in result.sides[0].versions


def test_keras_layers_in_a_tf2_checkpoint(tmp_path):
    import tf_keras

    layers = tf_keras.layers
    both = layers.Bidirectional(layers.LSTM(4, return_sequences=True))
    model = keras_model(tf_keras, both, layers.GRU(2, return_sequences=True))
    model.save_weights(str(tmp_path / "weights"))
    assert_same_outputs(as_read(read_model(str(tmp_path / "weights")).layers), keras_output(model))


def test_the_canonical_forms_of_cudnn(tmp_path):
    lstm, gru = torch_layer(), torch_layer("GRU", inputs=5, hidden=4)
    w, r, b_w, b_r = (np.split(tensor.numpy(), 4) for tensor in lstm.state_dict().values())
    scope = "a/rnn/multi_rnn_cell/cell_0/cudnn_compatible_lstm_cell"
    arrays = {
        f"{scope}/kernel": np.hstack([np.vstack([w[k].T, r[k].T]) for k in (0, 2, 1, 3)]),
        f"{scope}/bias": np.hstack([b_w[k] + b_r[k] for k in (0, 2, 1, 3)]),
    }
    w, r, b_w, b_r = (np.split(tensor.numpy(), 3) for tensor in gru.state_dict().values())
    scope = "b/rnn/multi_rnn_cell/cell_0/cudnn_compatible_gru_cell"
    arrays |= {
        f"{scope}/gates/kernel": np.hstack([np.vstack([w[k].T, r[k].T]) for k in (0, 1)]),
        f"{scope}/gates/bias": np.hstack([b_w[k] + b_r[k] for k in (0, 1)]),
        f"{scope}/candidate/input_projection/kernel": w[2].T,
        f"{scope}/candidate/input_projection/bias": b_w[2],
        f"{scope}/candidate/hidden_projection/kernel": r[2].T,
        f"{scope}/candidate/hidden_projection/bias": b_r[2],
    }
    layers = read_model(variables(tmp_path, arrays)).layers
    assert_same_outputs(as_read(layers), torch_output(gru, torch_output(lstm)))


def test_the_opaque_buffer_needs_its_sizes(tmp_path):
    layer = torch_layer(num_layers=2, bidirectional=True)
    tensors = sorted(layer.state_dict().items(), key=lambda item: item[0].startswith("bias"))
    prefix = variables(tmp_path, {"cudnn_lstm/opaque_kernel": np.concatenate([t.numpy().ravel() for _, t in tensors])})
    with pytest.raises(UsageError, match=r"records no sizes.*--assume hidden="):
        read_model(prefix)
    with pytest.raises(UsageError, match="no cuDNN buffer with cell=lstm, hidden=7"):
        read_model(prefix, Assumptions(["hidden=7"]))
    layers = read_model(prefix, Assumptions(["hidden=5", "layers=2", "directions=2"])).layers
    assert summary(layers) == [("cudnn_lstm.l0", "lstm", 3, 5, 2), ("cudnn_lstm.l1", "lstm", 10, 5, 2)]
    assert_same_outputs(as_read(layers), torch_output(layer))
