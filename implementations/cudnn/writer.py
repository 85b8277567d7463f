"""cuDNN's opaque buffer with both biases: raw bytes, or one NumPy array if the name ends in `.npy`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..adapter import Run
from ..layers.layer import all_weights
from ..layers.writing import Stack, example, written_dtype
from ..reference import evaluate
from .buffer import Network, from_buffer, to_buffer


def write(stacks: Sequence[Stack], path: Path) -> None:
    (stack,) = stacks
    buffer = to_buffer(all_weights(stack), Network.of(example(stack, stacks))).astype(written_dtype(stacks))
    with path.open("wb") as stream:
        np.save(stream, buffer) if path.suffix.lower() == ".npy" else stream.write(buffer.tobytes())


def load(stacks: Sequence[Stack], path: Path) -> list[Run]:
    buffer = np.load(path) if path.suffix.lower() == ".npy" else np.fromfile(path, written_dtype(stacks))
    weights = from_buffer(buffer.astype(np.float64), Network.of(example(stacks[0], stacks)))
    return [lambda problem: evaluate(replace(problem, weights=weights))]
