"""The variables of a TensorFlow checkpoint."""

import functools
import glob
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

from ....cases.errors import UsageError
from ...layers.tensors import Tensor, natural
from ..record import Contents, Source

_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"  # ends every name in a TF2 checkpoint
_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_NUMBERED = re.compile(r"(^|/)(_?trainable_|_all_)?variables/\d+/")
_CHECKPOINT_PART = re.compile(r"\.(index|meta|data-\d+-of-\d+)$")


def find_prefix(path: Path) -> Path | None:
    """The prefix of the TensorFlow checkpoint that `path` is, is a part of, or is the folder of."""
    if path.is_dir():
        indices = sorted(path.glob("*.index")) or sorted(path.glob("variables/*.index"))
        if len(indices) > 1:
            raise UsageError(f"{path} holds {len(indices)} checkpoints. Name one, such as {indices[-1]}.")
        return indices[0].with_suffix("") if indices else None
    prefix = _CHECKPOINT_PART.sub("", str(path))
    # TensorFlow writes a text file named `checkpoint` beside every checkpoint, also beside one of that name.
    if Path(f"{prefix}.index").is_file() and (prefix != str(path) or not path.exists() or path.name == "checkpoint"):
        return Path(prefix)
    if prefix != str(path) and path.exists():
        raise UsageError(f"{path} is a part of a TensorFlow checkpoint. Put {prefix}.index beside it.")
    return None


def _size(prefix: Path) -> int:
    if not (parts := glob.glob(f"{glob.escape(str(prefix))}.data-*")):
        raise UsageError(f"{prefix}.index holds no weights. Put {prefix}.data-00000-of-00001 beside it.")
    return sum(Path(part).stat().st_size for part in parts)


def open_checkpoint(source: Source) -> Contents:
    size = _size(source.path)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import tensorflow as tf

    # An absolute path, so that TensorFlow cannot take it for a URL.
    reader = tf.train.load_checkpoint(str(source.path.absolute()))
    shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
    names = _own_names(reader) if _GRAPH in shapes else {}
    tensors = {
        names.get(key, key.removesuffix(_VALUE)): Tensor(
            tuple(shapes[key]), dtypes[key].name, functools.partial(reader.get_tensor, key)
        )
        for key in sorted(shapes, key=natural)
    }
    return Contents(tensors, size)


def _own_names(reader: Any) -> dict[str, str]:
    """Of the variables that are saved under a number: in an export's list, or in an optimiser's list of weights."""
    from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

    nodes = TrackableObjectGraph.FromString(reader.get_tensor(_GRAPH)).nodes
    names = {one.checkpoint_key: one.full_name for node in nodes for one in node.attributes}
    counts = Counter(names.values())
    return {key: name for key, name in names.items() if name and counts[name] == 1 and _NUMBERED.search(key)}
