"""Arrays under torch's names, with the conventions beside them where torch's are not theirs."""

import functools
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from ....cases.problem import Outputs, Problem
from ...adapter import Run
from ...layers.layer import all_weights
from ...layers.layer import stacks as stacks_of
from ...layers.tensors import Found
from ...layers.writing import Stack, state_dict
from ...reference import evaluate
from ..torch.names import find_among
from . import stored_conventions
from .file import archived


def write(stacks: Sequence[Stack], path: Path) -> None:
    layers = [layer for stack in stacks for layer in stack]
    arrays = state_dict(stacks)
    if any(layer.declared.changes() or layer.cell.startswith("rnn") for layer in layers):
        arrays[stored_conventions.KEY] = stored_conventions.encode(layers)
    with path.open("wb") as stream:
        np.savez(stream, **arrays)  # type: ignore[arg-type]


def load(stacks: Sequence[Stack], path: Path) -> list[Run]:
    found = Found()
    with ExitStack() as opened:
        tensors = archived(path, opened)
        find_among(tensors, found, "reference")
        if stored_conventions.KEY in tensors:
            stored_conventions.restore(found, tensors[stored_conventions.KEY])
    return [functools.partial(_run, stack) for stack in stacks_of(found.layers)]


def _run(stack: Stack, problem: Problem) -> Outputs:
    return evaluate(replace(problem, cell=stack[0].cell, weights=all_weights(stack)), stack[0].declared)
