"""Trained layers in the reference."""

from dataclasses import replace

from ....cases.layouts import reversed_steps
from ....cases.problem import Outputs, Problem
from ...adapter import Run
from ...layers.layer import Layer
from ...reference import evaluate
from ...reference.entry import Reference


class Equations(Reference):
    def prepare(self, layer: Layer, problem: Problem) -> Run:
        def backwards(one: Problem) -> Outputs:
            flip = reversed_steps(one.real)
            outputs = evaluate(replace(one, x=one.x[flip]), layer.declared)
            return outputs | {"y": outputs["y"][flip][::-1]}

        return backwards if layer.backwards else lambda one: evaluate(one, layer.declared)
