"""The tensors of a safetensors file."""

import functools
import json
import math

from safetensors import safe_open

from ...layers.tensors import MAX_VALUES, Tensor, check_claim, natural
from ..record import Contents, Source

_SAFETENSORS_DTYPES = {"F64": "float64", "F32": "float32", "F16": "float16", "BF16": "bfloat16"}


def open_file(source: Source) -> Contents:
    path = source.path
    # The library would refuse a huge claim too, but in the words that it has for a truncated file.
    size = path.stat().st_size
    with path.open("rb") as stream:
        header = json.loads(stream.read(min(int.from_bytes(stream.read(8), "little"), size)))
    for name, entry in header.items():
        if name != "__metadata__" and math.prod(entry["shape"]) > MAX_VALUES:
            check_claim(name, entry["shape"], size)
    file = source.opened.enter_context(safe_open(path, "numpy"))
    tensors = {}
    for name in sorted(file.keys(), key=natural):
        view = file.get_slice(name)
        dtype = _SAFETENSORS_DTYPES.get(view.get_dtype(), view.get_dtype())
        tensors[name] = Tensor(tuple(view.get_shape()), dtype, functools.partial(file.get_tensor, name))
    return Contents(tensors)
