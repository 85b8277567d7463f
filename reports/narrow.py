"""Where a narrow side's error arises, in words and as a table."""

import math

from .result import LayerError, NarrowError
from .words import counted, percent

_MOST_ROWS = 8
_ENDS = 10  # the start and the end are each a tenth of the steps
KEY = "Each figure is a root mean square, as a share of the size of the original's output of that layer."


def lead(error: NarrowError) -> str:
    """Say which layer adds most."""
    where = f"On {error.description}, over {counted(error.steps, 'step')}"
    if error.lost_at:
        return (
            f"{where}, {error.side} is too far off to be followed from the layer {error.lost_at} on. Look there first."
        )
    return f"{where}, the layer of {error.side} that adds the most error is {error.layers[0].name}."


def table(error: NarrowError, most_rows: int = _MOST_ROWS) -> list[list[str]]:
    rows = [["layer", "adds", "inherits", "error", "at the start", "at the end"]]
    for layer in error.layers[:most_rows]:
        adds = _share(layer.adds) + (" (clipped)" if layer.clipped else "")
        rows.append([layer.name, adds, _share(layer.inherits), _share(layer.total), *_ends(layer)])
    return rows


def _ends(layer: LayerError) -> list[str]:
    if not layer.by_step:
        return ["", ""]
    count = math.ceil(len(layer.by_step) / _ENDS)
    return [_share(math.hypot(*part) / math.sqrt(count)) for part in (layer.by_step[:count], layer.by_step[-count:])]


def _share(share: float) -> str:
    return percent(share) if share >= 1e-5 else "0%"
