"""Live layers and callables that hold their own weights, which are left as they were."""

import copy
import importlib
from pathlib import Path

import numpy as np
import pytest
from trained import GROUP, X, cause_ids, exported, keras_model, onnx_model, randomised, torch_layer, torch_output

from rnnparity.harness import UsageError, assert_equivalent, compare

pytestmark = [GROUP, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module", params=["keras", "tf_keras"])
def keras(request):
    return importlib.import_module(request.param)


def ported(layer, made):
    """The Keras layer `made` with the weights of a torch LSTM, copied as people do."""
    made.build((2, None, 3))
    arrays = [tensor.numpy() for tensor in layer.state_dict().values()]
    made.set_weights(
        [a for k in range(0, len(arrays), 4) for a in (arrays[k].T, arrays[k + 1].T, sum(arrays[k + 2 : k + 4]))]
    )
    return made


def test_torch_against_keras_and_both_stay_as_they_were(keras):
    import torch

    layer = torch_layer(bidirectional=True, batch_first=True)
    other = ported(layer, keras.layers.Bidirectional(keras.layers.LSTM(5, dropout=0.5)))
    state, config, weights = copy.deepcopy(layer.state_dict()), other.get_config(), other.get_weights()
    random_state = torch.get_rng_state()
    assert_equivalent(layer, other, cases=10, pin={"steps": 4})
    assert layer.training
    assert all(torch.equal(p, state[name]) and p.grad is None for name, p in layer.named_parameters())
    assert torch.equal(random_state, torch.get_rng_state())
    assert other.get_config() == config
    assert all(map(np.array_equal, weights, other.get_weights()))
    assert other(X).shape == (6, 10)


def test_a_stateful_layer_keeps_its_state(keras):
    layer = torch_layer()
    other = ported(layer, keras.layers.LSTM(5, stateful=True))
    other(X.swapaxes(0, 1))
    before = [state.numpy() for state in other.states]
    result = compare(other, layer, cases=10, pin={"steps": 4})
    assert result.equivalent
    assert any("is stateful" in note for note in result.notes)
    assert all(np.array_equal(old, new.numpy()) for old, new in zip(before, other.states))


def test_a_gru_copied_without_reordering(keras):
    layer, other = torch_layer("GRU"), keras.layers.GRU(5)
    other.build((None, None, 3))
    w, r, *biases = (tensor.numpy() for tensor in layer.state_dict().values())
    other.set_weights([w.T, r.T, np.stack(biases)])
    with pytest.raises(AssertionError, match=r"gate-order +Keras GRU"):
        assert_equivalent(layer, other, cases=10, pin={"steps": 3})


@pytest.mark.parametrize(
    ("merge", "verdict", "causes"), [("sum", "different", ["direction-merge"]), ("mul", "inconclusive", [])]
)
def test_merged_directions_are_not_concatenated_ones(merge, verdict, causes):
    import keras

    layer = torch_layer(bidirectional=True)
    other = ported(layer, keras.layers.Bidirectional(keras.layers.LSTM(5), merge_mode=merge))
    result = compare(layer, other, cases=10, pin={"steps": 2})
    assert (result.verdict, cause_ids(result)) == (verdict, causes)
    assert compare(exported("m.onnx", layer), other, cases=10, pin={"steps": 2}).equivalent


def test_a_reverse_layer_in_keras_and_in_onnx():
    import keras
    from onnx import numpy_helper

    model = onnx_model("RNN", direction="reverse")
    w, r, b = (numpy_helper.to_array(tensor)[0] for tensor in model.graph.initializer)
    layer = keras.layers.SimpleRNN(5, go_backwards=True, return_sequences=True)
    layer.build((None, None, 3))
    layer.set_weights([w.T, r.T, b[:5] + b[5:]])
    assert compare(layer, model, cases=10, pin={"steps": 3}).equivalent
    assert compare(layer, lambda x: layer(x), cases=10, pin={"steps": 3}, layout="batch-major").equivalent


def test_a_keras_model_against_its_file(keras):
    model = keras_model(keras, keras.layers.GRU(4, recurrent_activation="hard_sigmoid"), keras.layers.Dense(2))
    model.save("m.keras")
    assert compare(model, "m.keras", cases=10, pin={"steps": 3}).equivalent
    assert cause_ids(compare(randomised(model, 1), "m.keras", cases=10, pin={"steps": 3})) == ["different-weights"]


def test_a_sequential_model_against_a_bare_layer():
    import keras

    layer = torch_layer()
    model = keras.Sequential([ported(layer, keras.layers.LSTM(5)), keras.layers.Dense(1)])
    assert compare(layer, model, cases=10, pin={"steps": 2}).equivalent


def test_a_layer_that_is_not_built():
    import keras

    with pytest.raises(UsageError, match="has no weights yet"):
        compare(keras.layers.LSTM(3))


def test_a_stack_with_dropout_in_training_mode_against_its_export():
    import onnx

    layer = torch_layer(num_layers=2, dropout=0.5)
    assert_equivalent(layer, onnx.load(exported("m.onnx", layer)), cases=10)
    assert layer.training


def test_a_callable_with_its_own_weights():
    layer = torch_layer(num_layers=2, bidirectional=True)
    assert_equivalent(lambda data: torch_output(layer, data), layer, cases=10)
    stranger = torch_layer(num_layers=2, bidirectional=True, seed=1)
    result = compare(lambda data: torch_output(stranger, data), layer, cases=10)
    assert (result.verdict, result.causes) == ("different", [])


def test_a_callable_with_a_fault_gets_its_cause():
    layer = torch_layer()
    result = compare(layer, lambda x: torch_output(layer, x.swapaxes(0, 1)).swapaxes(0, 1), cases=12)
    assert cause_ids(result) == ["axes-swapped"]


def test_a_callable_that_wants_tensors():
    layer = torch_layer("GRU")
    assert_equivalent(layer, lambda x: layer(x), cases=10)


@pytest.mark.parametrize(("scale", "verdict"), [(1.0, "equivalent"), (1.01, "different")])
def test_the_code_of_a_module_or_a_subclass_is_run(scale, verdict):
    import torch

    class Wrapper(torch.nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.inner, self.dropout = inner, torch.nn.Dropout()

        def forward(self, x):
            return self.dropout(self.inner(x * scale)[0])

    class Subclass(torch.nn.LSTM):
        def forward(self, x, state=None):
            y, (h, c) = super().forward(x, state)
            return y, (h, c * scale)

    layer, subclass = torch_layer(num_layers=2), Subclass(3, 5, 2)
    subclass.load_state_dict(layer.state_dict())
    wrapper = Wrapper(layer)
    results = [compare(other, layer, cases=10) for other in (wrapper, subclass)]
    assert [result.verdict for result in results] == [verdict] * 2
    assert any(note.startswith("Wrapper was called as a port") for note in results[0].notes)
    assert wrapper.dropout.training


def test_a_callable_cannot_stand_for_two_networks():
    import torch

    with pytest.raises(UsageError, match="must stand for one stack of torch ModuleDict: a or b"):
        compare(torch.nn.ModuleDict({"a": torch_layer(), "b": torch_layer()}), lambda x: x)


def test_layers_that_changed_places_in_a_keras_model():
    import keras

    a, b = (keras_model(keras, *(keras.layers.GRU(3, return_sequences=True) for _ in "12")) for _ in "ab")
    b.set_weights(a.get_weights()[3:] + a.get_weights()[:3])
    assert compare(a, b, cases=10, pin={"steps": 1}, scope="layers").verdict == "inconclusive"
    assert compare(a, b, cases=10, pin={"steps": 1}).verdict == "different"


def test_the_merge_of_unlike_directions_counts():
    import keras

    def both(merge):
        back = keras.layers.SimpleRNN(2, go_backwards=True)
        return keras_model(keras, keras.layers.Bidirectional(keras.layers.GRU(2), merge, backward_layer=back))

    assert compare(both("sum"), both("concat"), cases=10, pin={"steps": 1}, scope="layers").verdict == "inconclusive"
    assert compare(both("sum"), both("concat"), cases=10, pin={"steps": 1}).verdict == "different"


def test_a_frameworks_own_function_is_no_custom_activation(keras):
    import tensorflow as tf

    layer = torch_layer()
    assert_equivalent(layer, ported(layer, keras.layers.LSTM(5, activation=tf.nn.tanh)), cases=10, pin={"steps": 2})


def test_a_quantised_layer_in_a_model_is_not_passed_over():
    import torch

    model = torch.nn.ModuleDict({"a": torch_layer(), "b": torch_layer("GRU")})
    result = compare(model, torch.ao.quantization.quantize_dynamic(model, {torch.nn.LSTM}), cases=10)
    assert result.verdict == "inconclusive"
    assert any(note.startswith("Not read in torch ModuleDict (B): a is a torch.ao") for note in result.notes)


def test_weights_that_were_never_loaded():
    import onnx

    onnx.save(onnx_model(), "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    model = onnx.load("m.onnx", load_external_data=False)
    Path("m.data").unlink()
    for side in (model, torch_layer(device="meta")):
        with pytest.raises(UsageError, match=r"cannot be read: .*Load them first"):
            compare(side)


def test_a_hard_sigmoid_in_place_of_tanh_is_not_blamed_on_the_gates(keras):
    layer = torch_layer()
    made = ported(layer, keras.layers.LSTM(layer.hidden_size, activation="hard_sigmoid"))
    (cause,) = compare(layer, made, cases=10).causes
    slope = "1/6" if keras.__name__ == "keras" else "0.2"
    assert cause.id == "cell-activation" and f"a hard sigmoid with slope {slope} for the candidate" in cause.summary
