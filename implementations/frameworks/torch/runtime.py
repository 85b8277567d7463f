"""Trained layers in torch."""

import functools

import torch

from ....cases.problem import Problem
from ...adapter import Run
from ...layers.layer import Layer
from .layers import build_layer, run_layer


class Torch:
    def prepare(self, layer: Layer, problem: Problem) -> Run:
        return functools.partial(run_layer, build_layer(problem))

    def about(self) -> dict[str, str]:
        return {"device": "cpu", "torch": str(torch.__version__)}
