"""A SavedModel's serving signature as a program."""

import contextlib
import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from ....cases.dtypes import Array
from ....cases.problem import Outputs
from ...layers.tensors import natural
from ...programs.program import Description, NotWhole, Program, Shake, TensorSpec, narrowest
from ...programs.python import as_outputs


def _specs(tensors: dict[str, Any]) -> tuple[TensorSpec, ...]:
    def shape(tensor: Any) -> tuple[int | str, ...] | None:
        return None if tensor.shape.rank is None else tuple("" if size is None else size for size in tensor.shape)

    return tuple(
        TensorSpec(name, tensors[name].dtype.name, shape(tensors[name])) for name in sorted(tensors, key=natural)
    )


class SavedModel(Program):
    def __init__(self, path: Path, signature: str) -> None:
        self._loaded = tf.saved_model.load(str(path.absolute()))  # the signature's variables live as long as this
        signatures = self._loaded.signatures
        if (
            name := signature or ("serving_default" if len(signatures) != 1 else next(iter(signatures)))
        ) not in signatures:
            raise NotWhole(
                f"{path} has no signature {name!r}; it has {', '.join(signatures) or 'none'}. Name one as {path}:NAME."
            )
        self._function = signatures[name]
        library = self._function.graph.as_graph_def()
        self._operators = {
            node.op for nodes in (library.node, *(f.node_def for f in library.library.function)) for node in nodes
        }
        self._assigns = any(name.startswith("Assign") for name in self._operators)
        self._shaken: list[tuple[Any, Array]] = []

    def describe(self) -> Description:
        weights = [variable.numpy() for variable in self._function.variables]
        tables = [v.shape[0] for v in self._function.variables if "embedding" in v.name and v.shape.rank == 2]
        return Description(
            _specs(self._function.structured_input_signature[1]),
            _specs(self._function.structured_outputs),
            holds_state=self._assigns,
            precision=narrowest(weights),
            vocabulary=min(tables, default=0),
            bidirectional=any("backward" in variable.name for variable in self._function.variables),
            weight_bytes=sum(weight.nbytes for weight in weights),
        )

    def run(self, inputs: Outputs) -> Outputs:
        outputs = self._function(**{name: tf.constant(array) for name, array in inputs.items()})
        return as_outputs({name: outputs[name] for name in sorted(outputs, key=natural)})

    @contextlib.contextmanager
    def fresh(self) -> Iterator[None]:
        before = [(v, v.numpy()) for v in self._function.variables] if self._assigns or self._shaken else []
        try:
            for variable, values in self._shaken:
                variable.assign(values)
            yield
        finally:
            for variable, values in before:
                variable.assign(values)

    def twin(self, shake: Shake, stream: np.random.Generator) -> Program:
        twin = copy.copy(self)
        twin._shaken = [(variable, shake(np.array(variable.numpy()), stream)) for variable in self._function.variables]
        return twin

    def about(self) -> dict[str, str]:
        return {"device": "cpu", "tensorflow": tf.__version__}
