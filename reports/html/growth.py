"""The chart of how each layer's error grows along the sequence."""

from ..result import NarrowError
from .curves import Chart, Curve
from .scales import decades, indices

_STYLES = ("unfixed", "served", "baseline", "fixed")


def growth_chart(error: NarrowError) -> Chart | None:
    """Draw the layers that add most. Return nothing if no layer has steps."""
    layers = [layer for layer in error.layers if len(layer.by_step) > 1][: len(_STYLES)]
    if not layers:
        return None
    x = indices("step", error.steps)
    y = decades("error, as a share of the output", [share for layer in layers for share in layer.by_step])
    curves = []
    for layer, style in zip(layers, _STYLES):
        stretch = error.steps / len(layer.by_step)
        points = [f"{x.x((k + 0.5) * stretch - 0.5):g},{y.y(share):g}" for k, share in enumerate(layer.by_step)]
        curves.append(Curve(layer.name, style, " ".join(points)))
    return Chart(x, y, curves)
