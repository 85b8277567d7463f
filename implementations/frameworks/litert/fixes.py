"""The fix for a fused operator, as a change to what TensorFlow's converter is given."""

from ...layers.layer import Layer
from ...layers.mending import IN_WEIGHTS

_UNFUSED = "give the Keras layer unroll=True, or convert it from Keras 3"


def fix(cause: str, general: str, original: Layer, own: Layer) -> str:
    if cause == "cell-clip" and not original.declared.cell_clip:
        return f"set cellClip to 0 in the fused LSTM's options; or keep the converter from fusing it: {_UNFUSED}"
    if cause == "gate-activation":
        return f"the fused LSTM has only sigmoid gates, so keep the converter from fusing it: {_UNFUSED}"
    if cause == "cell-activation":
        return f"give the Keras layer activation={original.activation!r}, and convert it again"
    if cause in (*IN_WEIGHTS, "different-weights"):
        return f"in the Keras layer that it was converted from, {general}; then convert it again"
    return general
