"""The saved parameters of a user's own class, read in the layout that a survey found in that class."""

from collections.abc import Mapping, Sequence

from .....cases.dtypes import Array
from .....cases.errors import UsageError
from .....implementations.frameworks.calling import plain
from .....implementations.layers.layer import Layer, Model, Unreadable
from .....implementations.layers.tensors import check_shapes
from .....implementations.loading.reading import read_tensors
from .....implementations.user_code.code import holder_type
from .....implementations.user_code.storage import canonical
from ....opening.side import Side

LABEL = "state dict"


def beside_state_dict(specs: Sequence[object]) -> bool:
    return any(isinstance(spec, Mapping) and holder_type(other) for spec, other in zip(specs, specs[::-1]))


def read_state_dict(spec: object, code: Side) -> Model | None:
    """Nothing unless it holds every array of the code under its name, with some prefix before each or none."""
    usage = code.surveyed and code.surveyed.usage
    if not usage or not usage.stored or not isinstance(spec, str | Mapping):
        return None
    names = [one.name for one in usage.stored]

    def choose(keys: Sequence[str]) -> dict[str, str]:
        prefixes = [key.removesuffix(names[0]) for key in keys if key.endswith(names[0])]
        whole = [prefix for prefix in prefixes if all(prefix + name in keys for name in names)]
        return {name: whole[0] + name for name in names} if len(whole) == 1 else {}

    arrays: dict[str, Array]
    if isinstance(spec, str):
        arrays, others = read_tensors(spec, choose)
    else:
        arrays = {name: plain(spec[key]) for name, key in choose(list(map(str, spec))).items()}
        others = len(spec) > len(arrays)
    if not arrays:
        return None
    label = spec if isinstance(spec, str) else LABEL
    try:
        weights = canonical(usage.stored, arrays, usage.cell)
        check_shapes([weights], usage.cell)
    except (ValueError, Unreadable):
        shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in arrays.items())
        raise UsageError(f"{label} has the names of {code.label}, but not its shapes: {shapes}.") from None
    layer = Layer(usage.cell, usage.cell, (weights,), "float32", "reference")
    return Model(label, LABEL, (layer,), argument=spec if isinstance(spec, str) else "", only_layers=not others)
