"""TF1's `LSTMCell`, `GRUCell` and `BasicRNNCell` under `dynamic_rnn`, in a graph and a session."""

from dataclasses import dataclass
from importlib import metadata
from typing import Any

import tensorflow as tf

from ....cases.forms import from_fused, split_candidate, to_fused
from ....cases.problem import Outputs, Problem, named
from ...adapter import Run
from ...layers.layer import Layer
from ..recent import Recent
from ..stacks import by_layer

v1 = tf.compat.v1


@dataclass(frozen=True)
class _Shape:
    """What a graph is built for. The steps and the batch size are left open."""

    cell: str
    dtype: str
    input: int
    hidden: int
    proj: int
    directions: int
    state: bool
    lengths: bool
    forget_bias: float
    peepholes: bool


def _cell(shape: _Shape) -> Any:
    cells = v1.nn.rnn_cell
    if shape.cell == "lstm":
        return cells.LSTMCell(shape.hidden, shape.peepholes, num_proj=shape.proj or None, forget_bias=shape.forget_bias)
    if shape.cell == "gru":
        return cells.GRUCell(shape.hidden)
    return cells.BasicRNNCell(shape.hidden, tf.nn.relu if shape.cell == "rnn-relu" else tf.tanh)


def _network(shape: _Shape, inputs: dict[str, Any], lengths: Any) -> dict[str, Any]:
    """The outputs of one layer. Its cells are handed `inputs["weights"]` in place of variables."""
    lstm = shape.cell == "lstm"
    held = [split_candidate(one) if shape.cell == "gru" else one for one in inputs["weights"]]

    def variable(name: str, **_: object) -> Any:
        own = name.partition("_cell/")[2]
        return held["/bw/" in name]["projection" if own == "projection/kernel" else own]

    def initial(direction: int) -> Any:
        if not shape.state:
            return None
        h = inputs["h0"][direction]
        return v1.nn.rnn_cell.LSTMStateTuple(inputs["c0"][direction], h) if lstm else h

    x, options = inputs["x"], {"dtype": shape.dtype, "time_major": True}
    with v1.variable_scope("layer", custom_getter=variable):
        if shape.directions == 1:
            y, final = v1.nn.dynamic_rnn(_cell(shape), x, lengths, initial(0), **options)
            finals = [final]
        else:
            cells = _cell(shape), _cell(shape)
            both, finals = v1.nn.bidirectional_dynamic_rnn(*cells, x, lengths, initial(0), initial(1), **options)
            y = tf.concat(both, -1)
    if lstm:
        return {"y": y, "h": tf.stack([state.h for state in finals]), "c": tf.stack([state.c for state in finals])}
    return {"y": y, "h": tf.stack(finals)}


class _Graph:
    def __init__(self, shape: _Shape, example: dict[str, Any]) -> None:
        with tf.Graph().as_default() as graph:
            self.inputs = {
                name: [{key: v1.placeholder(shape.dtype, a.shape) for key, a in one.items()} for one in value]
                if name == "weights"
                else v1.placeholder(shape.dtype, (None, None, value.shape[2]))
                for name, value in example.items()
            }
            self.lengths = v1.placeholder(tf.int32, [None]) if shape.lengths else None
            self.outputs = _network(shape, self.inputs, self.lengths)
            self.cotangents = {name: v1.placeholder(shape.dtype, t.shape) for name, t in self.outputs.items()}
            flat = tf.nest.flatten
            gradients = tf.gradients(flat(self.outputs), flat(self.inputs), flat(self.cotangents))
            self.gradients = tf.nest.pack_sequence_as(self.inputs, gradients)
        self.session = v1.Session(graph=graph)

    def run(self, inputs: dict[str, Any], problem: Problem) -> tuple[Outputs, dict[str, Any]]:
        feed = dict(zip(tf.nest.flatten(self.inputs), tf.nest.flatten(inputs)))
        if self.lengths is not None:
            feed[self.lengths] = problem.lengths
        feed |= {self.cotangents[name]: d for name, d in (problem.cotangents or {}).items()}
        outputs, gradients = self.session.run((self.outputs, self.gradients if problem.cotangents else {}), feed)
        return outputs, gradients


class Tf1Cells:
    def __init__(self, forget_bias: float = 0.0, use_peepholes: bool = False) -> None:
        self.forget_bias = forget_bias
        self._graphs: Recent[_Shape, _Graph] = Recent()
        # TF1's own loops, which are also built several times faster than TF2's.
        v1.disable_control_flow_v2()

    def run(self, problem: Problem) -> Outputs:
        return by_layer(problem, self._layer)

    def prepare(self, layer: Layer, problem: Problem) -> Run:
        return Tf1Cells(layer.declared.forget_bias).run

    def _layer(self, problem: Problem) -> Outputs:
        cell, directions = problem.cell, problem.directions
        data = {"x": problem.x, "h0": problem.h0, "c0": problem.c0}
        inputs: dict[str, Any] = {name: array for name, array in data.items() if array is not None}
        inputs["weights"] = [to_fused(one.biased(), cell) for one in problem.weights]
        sizes = problem.x.shape[2], problem.hidden, problem.proj, directions
        given = "h0" in inputs, problem.lengths is not None
        shape = _Shape(cell, problem.dtype, *sizes, *given, self.forget_bias, problem.peepholes)
        outputs, gradients = self._graphs.get(shape, lambda: _Graph(shape, inputs)).run(inputs, problem)
        weights = [from_fused(one, cell, gradient=True) for one in gradients.pop("weights", ())]
        return outputs | {f"d_{name}": d for name, d in gradients.items()} | named(weights, directions, "d_")

    def about(self) -> dict[str, str]:
        return {"device": "cpu", "tensorflow": tf.__version__, "tf-keras": metadata.version("tf-keras")}
