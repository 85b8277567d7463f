"""Whether a side is a trained model, told without importing a framework."""

import os
import re

from ...implementations import registry
from .naming import is_function


def is_model(spec: object) -> bool:
    """Text that only looks like a path counts too, so that a missing or foreign file is reported as such."""
    if isinstance(spec, str):
        head, _, rest = (part.strip() for part in spec.partition(":"))
        # `openvino:model.onnx` is a model, and `openvino:axes=free` an implementation.
        if rest and any(head == format.prefix for format in registry.programs()):
            return os.path.exists(rest) or not re.match(r"\s*\w+\s*=", rest)
        if is_function(spec) or (head in registry.names() and not (rest and os.path.exists(spec))):
            return False
        paths = (spec, spec.rpartition(":")[0], head)  # a path may hold colons itself
        return "." in head or os.sep in spec or any(os.path.exists(p) or os.path.exists(f"{p}.index") for p in paths)
    from ...implementations.layers.layer import Model
    from ...implementations.loading import live

    return isinstance(spec, Model) or (live.holds_layers(spec) and not live.is_written_cell(spec))
