"""A whole TFLite model."""

import contextlib
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from ....cases.errors import Unavailable
from ....cases.problem import Outputs
from ...layers.tensors import natural
from ...programs.program import Description, Program, Shake, Tap, TapKind, TensorSpec, narrowest
from .file import Graphs, modules


def _scale(detail: dict[str, Any]) -> tuple[float, int]:
    """Of an input or output that the caller has to quantise; (0, 0) for any other."""
    scale, zero = detail["quantization"]
    return (scale, zero) if np.dtype(detail["dtype"]).kind in "iu" else (0.0, 0)


def _spec(name: str, detail: dict[str, Any], vocabulary: int = 0) -> TensorSpec:
    shape = tuple("" if size < 0 else int(size) for size in detail["shape_signature"])
    dtype = "float32" if _scale(detail)[0] else np.dtype(detail["dtype"]).name
    return TensorSpec(name, dtype, shape, vocabulary=vocabulary)


class LiteProgram(Program):
    def __init__(self, content: bytes, keep_all: bool = False) -> None:
        self._content, self._keep_all = content, keep_all
        self._graphs = Graphs(content)
        self._kinds = {kind for _, kind, _ in self._graphs.operators()}
        if flex := sorted(kind for kind in self._kinds if kind.startswith("Flex")):
            raise Unavailable(
                f"it uses TensorFlow's own operator {flex[0]}, which LiteRT does not have. Convert it with a fixed "
                "batch size, and without SELECT_TF_OPS"
            )
        variables = any(tensor.isVariable for graph in self._graphs.model.subgraphs for tensor in graph.tensors)
        self._holds_state = variables or "VAR_HANDLE" in self._kinds
        self._start()
        self._inputs, self._outputs = self._by_name()

    def _start(self) -> None:
        self._interpreter = modules()[0].Interpreter(
            model_content=self._content, num_threads=1, experimental_preserve_all_tensors=self._keep_all
        )
        self._interpreter.allocate_tensors()
        self._shapes = {one["index"]: tuple(one["shape"]) for one in self._interpreter.get_input_details()}
        self._used = False

    def _by_name(self) -> tuple[dict[str, Any], ...]:
        """A signature has the names that the user chose; the tensors' own order may be any."""
        details = self._interpreter.get_input_details(), self._interpreter.get_output_details()
        signature = next((one for one in self._graphs.model.signatureDefs or () if one.subgraphIndex == 0), None)
        if signature is None:
            return tuple({detail["name"]: detail for detail in listed} for listed in details)
        found = []
        for maps, listed in zip((signature.inputs, signature.outputs), details):
            by_index = {detail["index"]: detail for detail in listed}
            named = {one.name.decode(): by_index[one.tensorIndex] for one in maps}
            found.append({name: named[name] for name in sorted(named, key=natural)})
        return tuple(found)

    def describe(self) -> Description:
        graphs, weights = self._graphs, list(self._graphs.constants())
        main = graphs.model.subgraphs[0]
        tables = [
            int(table.shape[0])
            for index, kind, operator in graphs.operators()
            if kind in ("GATHER", "EMBEDDING_LOOKUP") and index == 0
            if len((table := main.tensors[operator.inputs[0 if kind == "GATHER" else 1]]).shape) == 2
            and table.type in (0, 1, 9)
        ]
        vocabulary = min(tables, default=0)
        quantised = any(w.dtype == np.int8 and w.ndim > 1 for w in weights)
        # Keras leaves token ids as float32, unless it is told otherwise.
        ids = {
            name: vocabulary
            for name, detail in self._inputs.items()
            if len(detail["shape"]) == 2 == len(self._inputs) + 1
        }
        return Description(
            tuple(_spec(name, detail, ids.get(name, 0)) for name, detail in self._inputs.items()),
            tuple(_spec(name, detail) for name, detail in self._outputs.items()),
            framework="Keras",
            exported=True,
            holds_state=self._holds_state,
            precision="int8" if quantised else narrowest([w for w in weights if w.dtype.kind == "f"]),
            calibrated="QUANTIZE" in self._kinds or any(_scale(detail)[0] for detail in self._inputs.values()),
            vocabulary=vocabulary,
            bidirectional=any(kind.startswith(("REVERSE", "BIDIRECTIONAL")) for kind in self._kinds),
            weight_bytes=sum(w.nbytes for w in weights if w.dtype == np.float32),
        )

    def run(self, inputs: Outputs) -> Outputs:
        interpreter, self._used = self._interpreter, True
        shapes = {self._inputs[name]["index"]: array.shape for name, array in inputs.items()}
        if shapes != self._shapes:
            self._shapes = {}  # until it has worked
            for index, shape in shapes.items():
                interpreter.resize_tensor_input(index, shape, strict=True)
            interpreter.allocate_tensors()
            self._shapes = shapes
        for name, array in inputs.items():
            detail = self._inputs[name]
            if (scale := _scale(detail))[0]:
                bounds = np.iinfo(detail["dtype"])
                array = np.clip(np.rint(array / scale[0] + scale[1]), bounds.min, bounds.max).astype(detail["dtype"])
            interpreter.set_tensor(detail["index"], array)
        interpreter.invoke()
        outputs = {name: interpreter.get_tensor(detail["index"]) for name, detail in self._outputs.items()}
        for name, detail in self._outputs.items():
            if (scale := _scale(detail))[0]:
                outputs[name] = (outputs[name].astype(np.float32) - scale[1]) * np.float32(scale[0])
        return outputs

    @contextlib.contextmanager
    def fresh(self) -> Iterator[None]:
        """Only a new interpreter resets every kind of variable."""
        if self._holds_state and self._used:
            self._start()
        yield

    def twin(self, shake: Shake, stream: np.random.Generator) -> Program:
        content = bytearray(self._content)
        for weight in Graphs(content).constants():  # type: ignore[arg-type]
            weight[...] = shake(weight, stream)
        return LiteProgram(bytes(content))

    def tap(self, inputs: Outputs) -> tuple[Outputs, list[Tap]]:
        if not self._keep_all:
            self._keep_all = True
            self._start()
        outputs, taps = self.run(inputs), []
        for index, kind, operator in self._graphs.operators():
            tensors, fused = self._graphs.model.subgraphs[index].tensors, "LSTM" in kind or "RNN" in kind
            places: list[tuple[int, TapKind]] = [(operator.inputs[0], "recurrent-input")] if fused else []
            places += [(k, "recurrent-output" if fused else "plain") for k in operator.outputs]
            # A loop's body holds one step, so its tensors only help to find counterparts.
            name = tensors[places[-1][0]].name.decode().partition(";")[0] if places and not index else ""
            for k, tap_kind in places:
                with contextlib.suppress(ValueError):  # some tensors have no memory of their own
                    taps.append(Tap(name, self._interpreter.get_tensor(k, index), tap_kind))
        return outputs, taps

    def about(self) -> dict[str, str]:
        package = "tensorflow" if modules()[0].__name__.startswith("tensorflow") else "ai-edge-litert"
        return {"device": "cpu", package: metadata.version(package)}


def open_file(path: Path, part: str) -> Program:
    return LiteProgram(path.read_bytes())
