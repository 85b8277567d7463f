"""The fix for a recurrent node, as an edit of the ONNX file."""

from ....cases.forms import FORMS
from ...layers.layer import Layer
from ...layers.mending import IN_WEIGHTS
from .writer import activation_attributes


def fix(cause: str, general: str, original: Layer, own: Layer) -> str:
    node = f"the {own.cell.partition('-')[0].upper()} node"
    wanted = original.declared
    if cause in IN_WEIGHTS:
        gates = ", ".join(FORMS["onnx"].gates(own.cell))
        return (
            f"{general} (inputs of {node}; ONNX's order of gates is {gates})"
            if own.cell in ("lstm", "gru")
            else general
        )
    if cause == "gru-reset-placement":
        return f"set linear_before_reset={int(not wanted.reset_before)} on {node}"
    if cause in ("gate-activation", "cell-activation") and "hard_tanh" not in (wanted.gate, original.activation):
        return f"set {_activations(original)} on {node}"
    if cause == "coupled-gates" and wanted.coupled != "input":
        return f"set input_forget={int(bool(wanted.coupled))} on {node}"
    if cause == "peepholes" and not original.peepholes:
        return f"remove P, the eighth input of {node}"
    return general


def _activations(layer: Layer) -> str:
    settings = []
    for name, values in activation_attributes(layer).items():
        if isinstance(values, list) and values:
            listed = ", ".join(value if isinstance(value, str) else f"{value:.7g}" for value in values)
            settings.append(f"{name}=[{listed}]")
    return " and ".join(settings)
