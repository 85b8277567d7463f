"""ONNX's `LSTM`, `GRU` and `RNN` operators, in ONNX Runtime."""

from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from ....cases.dtypes import DTYPES
from ....cases.forms import to_onnx
from ....cases.problem import Outputs, Problem
from ...adapter import Run

OPSET = min(22, onnx.defs.onnx_opset_version())
_PEEPHOLES = 7  # the place of P among an LSTM node's inputs
_CPU = "CPUExecutionProvider"


def build_model(
    problem: Problem, opset: int = OPSET, linear_before_reset: bool = True, input_forget: bool = False
) -> Any:
    """A model with one operator for each layer, which holds the problem's weights. T and B are left open.

    Its inputs are `x` and whichever of `lengths`, `h0` and `c0` the problem has. Those and its outputs `y`, `h` and
    `c` are in canonical form.
    """
    dtype, directions = DTYPES[problem.dtype], problem.directions
    operators: dict[str, tuple[str, dict[str, object]]] = {
        "lstm": ("LSTM", {"input_forget": 1} if input_forget else {}),
        "gru": ("GRU", {"linear_before_reset": int(linear_before_reset)}),
        "rnn-tanh": ("RNN", {}),
        "rnn-relu": ("RNN", {"activations": ["Relu"] * directions}),
    }
    operator, attributes = operators[problem.cell]
    direction = "bidirectional" if directions == 2 else "forward"
    states, layers = list(problem.output_shapes)[1:], range(problem.layers)
    given = inputs_of(problem)
    initial = [f"{state}0" for state in states if f"{state}0" in given]

    constants = {"merged": np.array([0, 0, -1], np.int64)}
    nodes = []
    for n in layers:
        held = to_onnx(problem.weights[n * directions : (n + 1) * directions], problem.cell)
        constants |= {f"{name}_{n}": array.astype(dtype) for name, array in held.items()}
        if initial:
            constants[f"rows_{n}"] = np.arange(n * directions, (n + 1) * directions, dtype=np.int64)
        inputs = [f"y_{n - 1}" if n else "x", f"W_{n}", f"R_{n}", f"B_{n}" if problem.bias else ""]
        inputs += ["lengths" if "lengths" in given else "", *(f"{name}_{n}" for name in initial)]
        if problem.peepholes:
            inputs += [""] * (_PEEPHOLES - len(inputs)) + [f"P_{n}"]
        outputs = [f"{name}_{n}" for name in ("Y", *states)]
        sizes = {"hidden_size": problem.hidden, "direction": direction}
        nodes += [
            *(helper.make_node("Gather", [name, f"rows_{n}"], [f"{name}_{n}"]) for name in initial),
            helper.make_node(operator, inputs, outputs, f"layer_{n}", **sizes, **attributes),
            helper.make_node("Transpose", [f"Y_{n}"], [f"TBDH_{n}"], perm=[0, 2, 1, 3]),
            helper.make_node("Reshape", [f"TBDH_{n}", "merged"], ["y" if n == layers[-1] else f"y_{n}"]),
        ]
    nodes += [helper.make_node("Concat", [f"{state}_{n}" for n in layers], [state], axis=0) for state in states]

    def described(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        axes = ["B"] if name == "lengths" else ["T" if name in ("x", "y") else shape[0], "B", shape[2]]
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), axes)

    graph = helper.make_graph(
        nodes,
        problem.cell,
        [described(name, array.shape, array.dtype) for name, array in given.items()],
        [described(name, shape, dtype) for name, shape in problem.output_shapes.items()],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    opsets = [helper.make_opsetid("", opset)]
    # ONNX Runtime refuses a file format newer than itself, and those before 4 need weights listed as inputs.
    return helper.make_model(graph, opset_imports=opsets, ir_version=max(4, helper.find_min_ir_version_for(opsets)))


def open_session(model: Any) -> Any:
    """A session on one thread of the CPU."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # an error is raised as well, and reported from there
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=[_CPU])
    session.disable_fallback()
    session._model_bytes = None  # a second copy of the weights, which only the fallback needs
    return session


def load_model(model: Any) -> Run:
    """Runs a model with the inputs and outputs of `build_model`, and its own weights, on a problem's data."""
    session = open_session(model)
    names = [output.name for output in session.get_outputs()]
    return lambda problem: dict(zip(names, session.run(names, inputs_of(problem))))


def inputs_of(problem: Problem) -> Outputs:
    data = {"x": problem.x, "h0": problem.h0, "c0": problem.c0}
    arrays = {name: array.astype(DTYPES[problem.dtype]) for name, array in data.items() if array is not None}
    return arrays | ({} if problem.lengths is None else {"lengths": problem.lengths.astype(np.int32)})


class OnnxOperators:
    def __init__(
        self, opset: int = OPSET, linear_before_reset: bool = True, input_forget: bool = False, peepholes: bool = False
    ) -> None:
        self.opset, self.linear_before_reset, self.input_forget = min(opset, OPSET), linear_before_reset, input_forget

    def run(self, problem: Problem) -> Outputs:
        return load_model(build_model(problem, self.opset, self.linear_before_reset, self.input_forget))(problem)

    def about(self) -> dict[str, str]:
        return {"device": "cpu", "onnxruntime": onnxruntime.__version__, "onnx": onnx.__version__}
