"""Each signature of a SavedModel as a program."""

import contextlib
import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from ....cases.problem import Outputs
from ...layers.tensors import natural
from ...programs.precision import HALF_TYPES
from ...programs.program import Description, Program, TensorSpec, Unloadable
from ...programs.trees import Inputs, as_array, as_outputs


def _specs(tensors: dict[str, Any]) -> tuple[TensorSpec, ...]:
    def shape(tensor: Any) -> tuple[int | str, ...] | None:
        return None if tensor.shape.rank is None else tuple("" if size is None else size for size in tensor.shape)

    return tuple(
        TensorSpec(name, tensors[name].dtype.name, shape(tensors[name])) for name in sorted(tensors, key=natural)
    )


class SavedModel(Program):
    def __init__(self, path: Path, signature: str) -> None:
        self._loaded = tf.saved_model.load(str(path.absolute()))  # the signature's variables live as long as this
        names = sorted(self._loaded.signatures, key="serving_default".__ne__)
        if signature not in ("", *names) or not names:
            raise Unloadable(
                f"{path} has no signature {signature or 'serving_default'!r}; it has {', '.join(names) or 'none'}. "
                f"Name one as {path}:NAME."
            )
        self._entry_points = () if signature else tuple(names)
        self._choose(signature or names[0])

    def _choose(self, name: str) -> None:
        self._function = self._loaded.signatures[name]
        self._variables = {f"{one.name}#{index}": one for index, one in enumerate(self._function.variables)}
        graph = self._function.graph.as_graph_def()
        nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
        self._assigns = any(node.op.startswith("Assign") for node in nodes)
        types = {tf.as_dtype(node.attr["T"].type).name for node in nodes if "T" in node.attr and node.attr["T"].type}
        self._precision = min(types & set(HALF_TYPES), default="")
        self._lent: Outputs = {}

    def entry_point(self, name: str) -> Program:
        chosen = copy.copy(self)
        chosen._choose(name)
        return chosen

    def describe(self) -> Description:
        variables = self._function.variables
        return Description(
            _specs(self._function.structured_input_signature[1]),
            _specs(self._function.structured_outputs),
            exported=True,
            ordered=False,
            entry_points=self._entry_points,
            holds_state=self._assigns,
            precision=self._precision,
            tables=tuple(sorted({one.shape[0] for one in variables if one.shape.rank == 2})),
            bidirectional=any("backward" in variable.name for variable in variables),
            weight_bytes=sum(4 * one.shape.num_elements() for one in variables),
        )

    def run(self, inputs: Inputs) -> Outputs:
        outputs = self._function(**{name: tf.constant(array) for name, array in inputs.items()})
        return as_outputs({name: outputs[name] for name in sorted(outputs, key=natural)})

    @contextlib.contextmanager
    def fresh(self) -> Iterator[None]:
        before = [(one, one.numpy()) for one in self._variables.values() if self._assigns or self._lent]
        try:
            for name, values in self._lent.items():
                self._variables[name].assign(tf.cast(values, self._variables[name].dtype))
            yield
        finally:
            for variable, values in before:
                variable.assign(values)

    def weights(self) -> Outputs:
        return {name: as_array(one.numpy()) for name, one in self._variables.items() if one.dtype.is_floating}

    def with_weights(self, weights: Outputs) -> Program:
        changed = copy.copy(self)
        changed._lent = self._lent | weights
        return changed

    def about(self) -> dict[str, str]:
        return {"device": "cpu", "tensorflow": tf.__version__}
