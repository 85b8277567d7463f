"""A state dict that `nn.LSTM`, `nn.GRU` or `nn.RNN` loads."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from ...adapter import Run
from ...layers.writing import Stack, example, prefixes, state_dict
from .layers import build_layer, run_layer


def write(stacks: Sequence[Stack], path: Path) -> None:
    with path.open("wb") as stream:
        torch.save({name: torch.from_numpy(array) for name, array in state_dict(stacks).items()}, stream)


def load(stacks: Sequence[Stack], path: Path) -> list[Run]:
    with path.open("rb") as stream:
        state = torch.load(stream, weights_only=True)
    runs: list[Run] = []
    for stack, prefix in zip(stacks, prefixes(stacks, ".")):
        module = build_layer(example(stack, stacks).map(np.zeros_like))
        module.load_state_dict({key.removeprefix(prefix): t for key, t in state.items() if key.startswith(prefix)})
        runs.append(functools.partial(run_layer, module))
    return runs
