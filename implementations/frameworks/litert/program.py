"""A whole TFLite model."""

import contextlib
import warnings
from collections.abc import Iterator
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from ....cases.dtypes import Array
from ....cases.errors import Unavailable
from ....cases.problem import Outputs
from ...programs.forcing import next_for_all
from ...programs.precision import FOUR_BITS
from ...programs.program import Description, Program, Tap, TapKind, TensorSpec
from ...programs.trees import Inputs, as_outputs
from .file import Graphs, modules
from .inner import CellState, as_floats, origin_of, with_further_inputs

_MOVING = ("CAST", "RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "SELECT", "SELECT_V2", "ADD")


def scale_of(detail: dict[str, Any]) -> tuple[float, int]:
    """Of an input or output that the caller has to quantise; (0, 0) for any other."""
    scale, zero = detail["quantization"]
    return (scale, zero) if np.dtype(detail["dtype"]).kind in "iu" else (0.0, 0)


def quantised(array: Array, detail: dict[str, Any]) -> Array:
    scale, zero = scale_of(detail)
    if not scale:
        return array
    bounds = np.iinfo(detail["dtype"])
    return np.asarray(np.clip(np.rint(array / scale + zero), bounds.min, bounds.max), detail["dtype"])


def dequantised(array: Array, detail: dict[str, Any]) -> Array:
    scale, zero = scale_of(detail)
    return (array.astype(np.float32) - zero) * np.float32(scale) if scale else array


def _floating(graphs: Graphs) -> Outputs:
    """Views of the file's bytes."""
    return {f"tensor {index}": array for index, array in enumerate(graphs.constants()) if array.dtype.kind == "f"}


def spec_of(name: str, detail: dict[str, Any], vocabulary: int = 0) -> TensorSpec:
    shape = tuple("" if size < 0 else int(size) for size in detail["shape_signature"])
    dtype = "float32" if scale_of(detail)[0] else np.dtype(detail["dtype"]).name
    scale = scale_of(detail) if scale_of(detail)[0] else None
    return TensorSpec(name, dtype, shape, vocabulary=vocabulary, quantised=scale)


class LiteProgram(Program):
    def __init__(self, content: bytes, entry_point: str = "", keep_all: bool = False) -> None:
        self._content, self._keep_all = content, keep_all
        self._tapped: LiteProgram | None = None
        self._cell_states: dict[int, CellState] = {}  # by the place of each fused int8 LSTM
        self._graphs = Graphs(content)
        signatures = {one.signatureKey.decode(): one for one in self._graphs.model.signatureDefs or ()}
        self._entry_points = sorted(signatures, key=lambda name: (name != entry_point, name != "serving_default"))
        self._signature = signatures[self._entry_points[0]] if signatures else None
        self._subgraph = self._signature.subgraphIndex if self._signature else 0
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
        # The interpreter's own methods reach only the first subgraph.
        self._runner = self._interpreter.get_signature_runner(self._entry_points[0]) if self._subgraph else None
        self._used = False

    def _by_name(self) -> list[dict[str, Any]]:
        """Under the names that the user chose, and in the order in which the interpreter lists them."""
        if self._runner:
            return [self._runner.get_input_details(), self._runner.get_output_details()]
        details = self._interpreter.get_input_details(), self._interpreter.get_output_details()
        if self._signature is None:
            return [{detail["name"]: detail for detail in listed} for listed in details]
        found = []
        for maps, listed in zip((self._signature.inputs, self._signature.outputs), details):
            found.append({one.name.decode(): d for d in listed for one in maps if one.tensorIndex == d["index"]})
        return found

    def _vocabularies(self) -> dict[int, int]:
        """For each tensor that indexes a table, perhaps after being moved or cast, that table's rows."""
        tensors, found = self._graphs.model.subgraphs[self._subgraph].tensors, {}
        own = [(kind, operator) for index, kind, operator in self._graphs.operators() if index == self._subgraph]
        for kind, operator in reversed(own):
            if kind in ("GATHER", "EMBEDDING_LOOKUP"):
                table, ids = operator.inputs[:: 1 if kind == "GATHER" else -1]
                if len(tensors[table].shape) == 2:
                    found[ids] = int(tensors[table].shape[0])
            elif kind in _MOVING and operator.outputs[0] in found:
                found |= dict.fromkeys(operator.inputs, found[operator.outputs[0]])
        return found

    def _bounds(self, index: int) -> tuple[float, float] | None:
        """The values that an input can hold, if it is quantised as it comes in or by its first operator."""
        for graph, kind, operator in self._graphs.operators():
            if (graph, kind) == (self._subgraph, "QUANTIZE") and operator.inputs[0] == index:
                index = operator.outputs[0]
        details = (detail for detail in self._interpreter.get_tensor_details() if detail["index"] == index)
        detail = None if self._subgraph else next(details, None)
        if detail is None or not scale_of(detail)[0]:
            return None
        (scale, zero), limits = scale_of(detail), np.iinfo(detail["dtype"])
        return scale * (limits.min - zero), scale * (limits.max - zero)

    def describe(self) -> Description:
        weights, vocabularies = list(self._graphs.constants()), self._vocabularies()
        inputs = []
        for name, detail in self._inputs.items():
            spec = spec_of(name, detail, vocabularies.get(detail["index"], 0))
            inputs.append(replace(spec, bounds=self._bounds(detail["index"])))
        notes = []
        for verb, details in (("takes", self._inputs), ("returns", self._outputs)):
            for name, detail in details.items():
                if (scale := scale_of(detail))[0]:
                    kind = np.dtype(detail["dtype"]).name
                    notes.append(f"{verb} {name} as {kind}, which stands for {scale[0]:.6g} × (value − {scale[1]})")
        has_quantised_ends = bool(notes)
        has_bytes = any(weight.dtype == np.int8 and weight.ndim > 1 for weight in weights)
        if has_four_bits := self._graphs.has_four_bits():
            notes.append(FOUR_BITS)
        return Description(
            tuple(inputs),
            tuple(spec_of(name, detail) for name, detail in self._outputs.items()),
            framework="Keras",
            exported=True,
            ordered=False,
            entry_points=tuple(self._entry_points),
            holds_state=self._holds_state,
            precision="int8" if has_quantised_ends or has_bytes or has_four_bits else "",
            calibrated="QUANTIZE" in self._kinds or has_quantised_ends,
            tables=tuple(set(vocabularies.values())),
            bidirectional=any(kind.startswith(("REVERSE", "BIDIRECTIONAL")) for kind in self._kinds),
            weight_bytes=sum(w.nbytes for w in weights if w.dtype == np.float32),
            notes=tuple(notes),
        )

    def entry_point(self, name: str) -> Program:
        return type(self)(self._content, name)

    def run(self, inputs: Inputs) -> Outputs:
        self._used = True
        inputs = {name: quantised(array, self._inputs[name]) for name, array in inputs.items()}
        outputs = self._runner(**inputs) if self._runner else self._invoked(inputs)
        return as_outputs({name: dequantised(outputs[name], detail) for name, detail in self._outputs.items()})

    def _invoked(self, inputs: Inputs) -> Outputs:
        interpreter = self._interpreter
        shapes = {self._inputs[name]["index"]: array.shape for name, array in inputs.items()}
        if shapes != self._shapes:
            self._shapes = {}  # until it has worked
            for index, shape in shapes.items():
                interpreter.resize_tensor_input(index, shape, strict=True)
            interpreter.allocate_tensors()
            self._shapes = shapes
        for name, array in inputs.items():
            interpreter.set_tensor(self._inputs[name]["index"], array)
        interpreter.invoke()
        return {name: interpreter.get_tensor(detail["index"]) for name, detail in self._outputs.items()}

    @contextlib.contextmanager
    def fresh(self) -> Iterator[None]:
        if self._holds_state and self._used:
            self._reset()
        self._tapped = None
        yield

    def _reset(self) -> None:
        """Only a new interpreter resets every kind of variable."""
        self._start()

    def weights(self) -> Outputs:
        return {name: array.astype(np.float32) for name, array in _floating(self._graphs).items()}

    def with_weights(self, weights: Outputs) -> Program:
        content = bytearray(self._content)
        for name, array in _floating(Graphs(content)).items():  # type: ignore[arg-type]
            array[...] = weights.get(name, array)
        return type(self)(bytes(content), next(iter(self._entry_points), ""))

    def tap(self, inputs: Inputs) -> tuple[Outputs, list[Tap]]:
        """A second interpreter is tapped, since one that keeps every tensor uses other kernels."""
        given = next_for_all()
        if self._tapped is None:
            self._tapped = self._keeping_all(list(given))
        outputs = self._tapped.run(inputs | given)
        for name, detail in self._outputs.items():
            outputs[name] = given.get(str(detail["index"]), outputs[name])
        return outputs, self._tapped._taps()

    def _keeping_all(self, replaced: list[str]) -> "LiteProgram":
        content, further = self._content, dict[int, int]()
        if replaced:
            content, further = with_further_inputs(content, map(int, replaced))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # LiteRT warns that keeping every tensor takes memory
            program = type(self)(content, next(iter(self._entry_points), ""), keep_all=True)
        details = {detail["index"]: detail for detail in program._interpreter.get_input_details()}
        program._inputs = self._inputs | {str(index): details[new] for index, new in further.items()}
        program._outputs = self._outputs
        return program

    def _tensor(self, index: int, subgraph: int) -> Array:
        return np.asarray(self._interpreter.get_tensor(index, subgraph))

    def _taps(self) -> list[Tap]:
        """Return the tensors of the latest call."""
        taps: list[Tap] = []
        computed = set(self._graphs.model.subgraphs[0].inputs)  # those of the first graph that depend on an input
        for number, (index, kind, operator) in enumerate(self._graphs.operators()):
            tensors, fused = self._graphs.model.subgraphs[index].tensors, "LSTM" in kind or "RNN" in kind
            places: list[tuple[int, TapKind]] = [(operator.inputs[0], "recurrent-input")] if fused else []
            places += [(k, "recurrent-output" if fused else "plain") for k in operator.outputs]
            # A loop's body holds one step, so its tensors only help to find counterparts.
            name = tensors[places[-1][0]].name.decode().partition(";")[0] if places and index == self._subgraph else ""
            if is_layer := index == self._subgraph == 0 and not computed.isdisjoint(operator.inputs):
                computed.update(operator.outputs)
            for k, tap_kind in places:
                origin = origin_of(k, tensors[k]) if is_layer and tap_kind != "recurrent-input" else None
                with contextlib.suppress(ValueError):  # some tensors have no memory of their own
                    taps.append(Tap(name, as_floats(self._tensor(k, index), tensors[k]), tap_kind, origin))
            if is_layer and CellState.can_follow(kind, operator, tensors):
                if number not in self._cell_states:
                    self._cell_states[number] = CellState(self._graphs, operator, tensors)
                taps.append(self._cell_states[number].after(taps[-2].values, taps[-1].values))
        return taps

    def about(self) -> dict[str, str]:
        package = "tensorflow" if modules()[0].__name__.startswith("tensorflow") else "ai-edge-litert"
        return {"device": "cpu", package: metadata.version(package)}


def open_file(path: Path, part: str) -> Program:
    return LiteProgram(path.read_bytes())
