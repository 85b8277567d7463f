"""A Keras model with an input [B, T, I] and an output [B, T, D·H] for each stack."""

import contextlib
import functools
import logging
import os
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import h5py
import numpy as np

from ....cases.errors import UsageError, quietly
from ....cases.layouts import swap_major
from ....cases.problem import Outputs, Problem
from ...adapter import Run
from ...layers.writing import Stack, identifiers, written_dtype
from .runtime import Keras


def _keras(stacks: Sequence[Stack]) -> Keras:
    """Keras 3, unless the hard sigmoid is the one that only Keras 2 has."""
    declared = [layer.declared for stack in stacks for layer in stack]
    slopes = {
        conventions.slope for conventions in declared if "hard_sigmoid" in (conventions.gate, conventions.candidate)
    }
    if len(slopes) > 1:
        raise UsageError(
            "The layers use the hard sigmoids of both Keras 2 and Keras 3. Convert them apart (FILE:LAYER)."
        )
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("KERAS_X64_MODE", "explicit_x64")  # or float64 layers on torch and JAX hold float32
    return Keras("tf_keras" if slopes == {0.2} else "keras")


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Keras warns that HDF5 is its older format, and that the model was never compiled."""
    logging.disable(logging.WARNING)
    try:
        with quietly():
            yield
    finally:
        logging.disable(logging.NOTSET)


@contextlib.contextmanager
def named_for_keras(path: Path) -> Iterator[Path]:
    """Keras chooses the format by a lower-case extension, and refuses any other."""
    hdf5 = h5py.is_hdf5(path) or (not zipfile.is_zipfile(path) and path.suffix.lower() in (".h5", ".hdf5"))
    with tempfile.TemporaryDirectory() as folder, _quietly():
        (alias := Path(folder, "model.h5" if hdf5 else "model.keras")).symlink_to(path.absolute())
        yield alias


def write(stacks: Sequence[Stack], path: Path) -> None:
    runtime, dtype = _keras(stacks), written_dtype(stacks)
    inputs, outputs = [], []
    for stack, name in zip(stacks, identifiers(stacks)):
        inputs.append(y := runtime.keras.Input((None, stack[0].input_size), dtype=dtype, name=f"{name}_input"))
        for index, layer in enumerate(stack):
            made = runtime.make(layer, dtype, f"{name}_l{index}" if len(stack) > 1 else name)
            y = made(y)
            runtime.load(made, layer, dtype)
        outputs.append(y)
    model = runtime.keras.Model(*((inputs, outputs) if len(stacks) > 1 else (inputs[0], outputs[0])))
    path.touch()
    with named_for_keras(path) as alias:
        model.save(str(alias))


def load(stacks: Sequence[Stack], path: Path) -> list[Run]:
    with named_for_keras(path) as alias:
        model = _keras(stacks).keras.models.load_model(str(alias), compile=False)

    def run(index: int, problem: Problem) -> Outputs:
        inputs = [np.zeros((problem.batch, 1, stack[0].input_size), problem.dtype) for stack in stacks]
        inputs[index] = swap_major(problem.x).astype(problem.dtype)
        y = model(inputs)[index] if len(stacks) > 1 else model(inputs[0])
        return {"y": swap_major(np.asarray(y.detach().cpu() if hasattr(y, "detach") else y))}

    return [functools.partial(run, index) for index in range(len(stacks))]
