"""What `repair` changes in a layer, and what the editors of the file formats share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...cases.dtypes import Array
from ...cases.forms import to_form, to_onnx
from ...cases.problem import Weights
from ..conventions.catalogue import undone
from ..conventions.switches import Conventions
from .layer import Layer

# CuDNNLSTM and CuDNNGRU hand each gate's block to cuDNN as it lies in memory, which reads it as [H, in].
CUDNN_BLOCKS = Conventions(scramble_ih="blocks-inverse", scramble_hh="blocks-inverse")
# The causes that other weights undo, in any format.
IN_WEIGHTS = (
    "gate-order",
    "weights-transposed",
    "concat-order",
    "bias-handling",
    "forget-bias",
    "gru-candidate-bias",
    "gru-update-flipped",
)


class NoEdit(Exception):
    """Why the file cannot be mended, in sentences."""


@dataclass(frozen=True)
class Mend:
    before: Layer
    after: Layer

    def settings(self) -> dict[str, str]:
        """The conventions that change, with their new values."""
        old = self.before.described()
        new = ({"input_forget": "0"} if "input_forget" in old else {}) | self.after.described()
        return {key: value for key, value in new.items() if old.get(key) != value}


def weights_only(mends: Sequence[Mend], kind: str) -> None:
    for mend in mends:
        if wanted := ", ".join(f"{key}={value}" for key, value in mend.settings().items()):
            raise NoEdit(f"{mend.before.name} needs {wanted}, which {kind} cannot hold. Change the code that runs it.")


def changed_arrays(mends: Sequence[Mend], shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Array]:
    """The tensors to replace, under the file's own names and in its own form. `shapes` are those that it has."""
    changed: dict[str, Array] = {}
    for mend in mends:
        if not mend.before.keys or "gate-order" in mend.before.given:
            raise NoEdit(
                f"{mend.before.name} is stored in a form that is read but not written. Use `rnnparity convert`."
            )
        if mend.after.bias and not mend.before.bias:
            raise NoEdit(f"{mend.before.name} has no bias, and needs one. Build the layer with a bias.")
        old, new = (_stored(layer, shapes) for layer in (mend.before, mend.after))
        changed |= {key: array for key, array in new.items() if not np.array_equal(array, old[key])}
    return changed


def _stored(layer: Layer, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Array]:
    if layer.form == "onnx":
        arrays = to_onnx(layer.weights, layer.cell)
        return {key: arrays[role] for role, key in layer.keys[0].items()}
    stored: dict[str, Array] = {}
    for weights, keys in zip(layer.weights, layer.keys):
        arrays = _one_direction(weights, layer, shapes.get(keys.get("bias", ""), ()))
        stored |= {key: arrays[role] for role, key in keys.items()}
    return stored


def _one_direction(weights: Weights, layer: Layer, bias_shape: tuple[int, ...]) -> dict[str, Array]:
    """By role, with Keras's one tensor for both biases as `bias`."""
    for_cudnn = bias_shape == (2 * len(weights.w_ih),)
    weights = undone(weights, layer.cell, CUDNN_BLOCKS) if for_cudnn else weights
    arrays = to_form(weights.biased(), layer.cell, layer.form).arrays()
    both = np.stack([arrays["b_ih"], arrays["b_hh"]])
    apart = not layer.declared.reset_before if layer.cell == "gru" else len(bias_shape) == 2
    return arrays | {"bias": both.ravel() if for_cudnn else both if apart else both.sum(axis=0)}
