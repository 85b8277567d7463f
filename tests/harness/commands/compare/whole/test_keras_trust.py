"""Without --trust, a Keras file runs none of its own code."""

import json
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from trained import GROUP

from rnnparity.harness import UsageError, compare
from rnnparity.implementations.frameworks.keras.config import holds_code
from rnnparity.implementations.frameworks.keras.loader import load_model
from rnnparity.implementations.programs.program import Unloadable

pytestmark = [GROUP, pytest.mark.filterwarnings("ignore")]


@pytest.mark.parametrize(
    ("kind", "config", "is_code"),
    [
        ("SlicingOpLambda", {"function": "__operators__.getitem"}, False),
        ("SlicingOpLambda", {"function": "io.write_file"}, True),
        ("TFOpLambda", {"function": "math.add"}, True),
        ("InstanceMethod", {"attr_name": "save"}, True),
        ("ClassMethod", {"cls_symbol": "RaggedTensor", "method_name": "from_tensor"}, True),
        ("TensorFlowOpLayer", {"node_def": {"op": "WriteFile"}}, True),
        ("StringLookup", {"vocabulary": "words.txt"}, True),
        ("StringLookup", {"vocabulary": ["words.txt"]}, False),
        ("LSTM", {"activation": "tanh"}, False),
    ],
)
def test_a_layer_that_names_a_function_is_code(kind, config, is_code):
    assert (
        holds_code({"class_name": "Functional", "config": {"layers": [{"class_name": kind, "config": config}]}})
        is is_code
    )


def change_layer(path, index, **settings):
    with h5py.File(path, "r+") as file:
        config = json.loads(file.attrs["model_config"])
        config["config"]["layers"][index]["config"] |= settings
        file.attrs["model_config"] = json.dumps(config)


def test_a_slice_needs_no_trust_and_another_function_in_its_place_does():
    import tf_keras

    x = tf_keras.Input((None, 3))
    tf_keras.Model(x, tf_keras.layers.GRU(4, return_sequences=True)(x)[:, -1]).save("m.h5")
    assert compare("m.h5", "m.h5", cases=10).headline == "equivalent"
    change_layer("m.h5", -1, function="math.negative")
    result = compare("m.h5", "m.h5", cases=10)
    assert not result and "--trust" in str(result)


def test_keras_s_safe_mode_decides_too():
    """It keeps a model from reading a vocabulary from any path that it names."""
    import keras

    Path("words.txt").write_text("5\n7\n")
    ids = keras.Input((None,), dtype="int64")
    found = keras.layers.IntegerLookup(vocabulary=[5, 7])(ids)
    keras.Model(ids, keras.layers.GRU(4)(keras.layers.Embedding(3, 2)(found))).save("m.h5")
    change_layer("m.h5", 1, vocabulary="words.txt")
    result = compare("m.h5", "m.h5", cases=10)
    assert "--trust" in str(result) and not result, result.partial
    assert compare("m.h5", "m.h5", data=np.array([[5, 7, 5]]), trust=True, cases=10).headline == "equivalent"


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
def test_keras_2_reads_a_vocabulary_from_a_path_only_with_trust(suffix):
    import tf_keras

    Path("words.txt").write_text("5\n7\n")
    ids = tf_keras.Input((None,), dtype="int64")
    found = tf_keras.layers.IntegerLookup(vocabulary=str(Path("words.txt").resolve()))(ids)
    tf_keras.Model(ids, tf_keras.layers.GRU(4)(tf_keras.layers.Embedding(3, 2)(found))).save(path := f"m{suffix}")
    data = np.array([[5, 7, 5]])
    with pytest.raises(UsageError, match=r"or read files that it names.* --trust"):
        compare(path, path, data=data, cases=10)
    assert compare(path, path, data=data, trust=True, cases=10).headline == "equivalent"


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
@pytest.mark.parametrize("is_link", [False, True])
def test_weights_in_another_file_are_refused_before_keras_can_follow_them(suffix, is_link):
    """Older versions of Keras do not look."""
    with h5py.File("m.h5", "w") as file:
        if is_link:
            file["kernel"] = h5py.ExternalLink("other.h5", "kernel")
        else:
            file.create_dataset("kernel", (2,), "float32", external=[("other.bin", 0, 8)])
    with zipfile.ZipFile("m.keras", "w") as archive:
        archive.write("m.h5", "model.weights.h5")
        archive.writestr("config.json", "{}")
        archive.writestr("metadata.json", "{}")
    with pytest.raises(Unloadable, match="keeps the tensor 'kernel' in another file"):
        load_model(Path(f"m{suffix}"), trust=False)
