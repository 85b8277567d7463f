"""How often `compare` ranks first the one layer that was quantised far too coarsely.

Usage: narrow_layers.py [MODELS] [WAY …]. Each way to quantise gets so many generated models.
"""

import logging
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent))

import quantised

import rnnparity
from rnnparity.implementations.frameworks.litert.file import modules


def in_tflite(seed, way, folder):
    """A Keras 2 model of fused LSTMs and dense layers. The original is that model, or its float file."""
    import tensorflow as tf
    import tf_keras as keras

    stream = np.random.default_rng(seed)
    keras.utils.set_random_seed(seed)
    kinds = [*["dense"] * stream.integers(2), *["lstm"] * stream.integers(1, 4), *["dense"] * stream.integers(1, 3)]
    model = keras.Sequential([keras.Input((30, quantised.FEATURES), batch_size=1)])
    for place, (kind, size) in enumerate(zip(kinds, stream.permutation([12, 16, 20, 24, 32, 36]).tolist())):
        if kind == "lstm":
            model.add(keras.layers.LSTM(size, return_sequences=True, name=f"lstm{place}"))
        else:
            model.add(
                keras.layers.Dense(size, activation="tanh" if place < len(kinds) - 1 else None, name=f"dense{place}")
            )

    model.set_weights([array * (3 if array.ndim > 1 else 1) for array in model.get_weights()])  # as after training

    def converted(path, is_narrow):
        converter = tf.lite.TFLiteConverter.from_keras_model(model)
        if is_narrow:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: ([row[None]] for row in quantised.inputs())
        path.write_bytes(converter.convert())
        return str(path)

    original = keras.models.clone_model(model) if way == "keras against tflite" else None
    if original is not None:
        original.set_weights(model.get_weights())
    wide = converted(folder / "float.tflite", False) if original is None else original
    layer, bits = model.layers[stream.integers(len(kinds))], stream.integers(3, 5)
    layer.set_weights([quantised.coarse(array, bits) if array.ndim > 1 else array for array in layer.get_weights()])
    narrow = converted(folder / "int8.tflite", True)
    # The converter gives a fused layer no name of Keras's, so the layer is known by its width.
    interpreter = modules()[0].Interpreter(narrow)
    details = [detail for detail in interpreter.get_tensor_details() if list(detail["shape"][-1:]) == [layer.units]]
    return wide, narrow, {detail["name"].partition(";")[0] for detail in details}


def main(count=50, *ways):
    logging.disable(logging.WARNING)
    for way in ways or (*quantised.WAYS, "tflite", "keras against tflite"):
        first = 0
        for seed in range(int(count)):
            with tempfile.TemporaryDirectory() as folder:
                a, b, culprit = (in_tflite if "tflite" in way else quantised.pair)(seed, way, Path(folder))
                result = rnnparity.compare(a, b, data=quantised.inputs(), layout="batch-major", cases=10)
            error = result.sections[0].narrow_error
            ranked = [layer.name for layer in error.layers] if error else [""]
            is_first = ranked[0] in culprit if "tflite" in way else culprit in ranked[0]
            first += is_first
            if not is_first:
                print(f"  {way}, seed {seed}: {culprit} is coarse, and the ranking is {ranked[:3]}")
        print(f"{way}: first in {first} of {count}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
