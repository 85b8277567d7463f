"""Trained layers in torch."""

import functools
from typing import Any

import torch

from ....cases.problem import Problem
from ...adapter import Run
from ...layers.layer import Layer
from .layers import build_layer, run_layer


def built(problem: Problem) -> Any:
    # A new module draws its first weights, and the caller's random stream is not ours to advance.
    with torch.random.fork_rng(devices=[]):
        return build_layer(problem)


class Torch:
    def prepare(self, layer: Layer, problem: Problem) -> Run:
        return functools.partial(run_layer, built(problem))

    def about(self) -> dict[str, str]:
        return {"device": "cpu", "torch": str(torch.__version__)}
