"""An ONNX model with an input `x` [T, B, I] and outputs `y`, `h` and `c` for each stack.

On request it also takes `h0` and `c0`, and `lengths`.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import compose

from ....cases.problem import Outputs, Problem
from ...adapter import Run
from ...layers.layer import Layer
from ...layers.writing import Stack, example, identifiers, prefixes
from .operators import build_model, inputs_of, open_session
from .runtime import with_attributes

_OPSET = 14  # the oldest with today's form of the three operators, so that old runtimes load the file
_NAMES = {"hard_sigmoid": "HardSigmoid", "identity": "Affine"}


def activation_attributes(layer: Layer) -> dict[str, object]:
    conventions = layer.declared
    names = {
        "lstm": [conventions.gate, layer.activation, conventions.output or "tanh"],
        "gru": [conventions.gate, layer.activation],
    }
    listed = names.get(layer.cell, [layer.activation]) * layer.directions
    parameters = {"hard_sigmoid": (conventions.slope, 0.5), "identity": (1.0, 0.0)}
    return {
        "activations": [_NAMES.get(name, name.capitalize()) for name in listed],
        "activation_alpha": [parameters[name][0] for name in listed if name in parameters],
        "activation_beta": [parameters[name][1] for name in listed if name in parameters],
    }


def write(stacks: Sequence[Stack], path: Path, state: bool = False, lengths: bool = False) -> None:
    models = []
    for stack, name, prefix in zip(stacks, identifiers(stacks), prefixes(stacks, "_")):
        problem = example(stack, stacks)
        if state:
            zeros = {name: np.zeros(shape) for name, shape in problem.output_shapes.items()}
            problem = replace(problem, h0=zeros["h"], c0=zeros.get("c"))
        if lengths:
            problem = replace(problem, lengths=np.ones(1, np.int32))
        model = build_model(problem, _OPSET, not stack[0].declared.reset_before)
        model = compose.add_prefix(model, prefix)
        # ONNX Runtime takes axes of the same name to have the same size.
        for value in (*model.graph.input, *model.graph.output):
            for axis in filter(lambda axis: axis.dim_param, value.type.tensor_type.shape.dim):
                axis.dim_param = prefix + axis.dim_param
        for index, node in enumerate(with_attributes(model, [activation_attributes(layer) for layer in stack])):
            node.name = f"{name}.l{index}" if len(stack) > 1 else name
        models.append(model)
    whole = functools.reduce(lambda a, b: compose.merge_models(a, b, io_map=[], name="rnn"), models)
    onnx.checker.check_model(whole)
    path.write_bytes(whole.SerializeToString())


def load(stacks: Sequence[Stack], path: Path) -> list[Run]:
    session = open_session(onnx.load(path, "protobuf"))

    def run(prefix: str, problem: Problem) -> Outputs:
        given = inputs_of(replace(problem, lengths=problem.full_lengths))
        feed = {}
        for one in session.get_inputs():
            # The inputs of other stacks get one step of zeros.
            own = one.name.startswith(prefix) and one.name.removeprefix(prefix) in ("x", "h0", "c0", "lengths")
            shape = [size if isinstance(size, int) else len(problem.full_lengths) if own else 1 for size in one.shape]
            blank = np.ones(shape, np.int32) if len(shape) == 1 else np.zeros(shape, np.float32)
            feed[one.name] = given.get(one.name.removeprefix(prefix), blank) if own else blank
        return dict(zip(problem.output_shapes, session.run([prefix + name for name in problem.output_shapes], feed)))

    return [functools.partial(run, prefix) for prefix in prefixes(stacks, "_")]
