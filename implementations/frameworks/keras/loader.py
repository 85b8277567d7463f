"""Keras's own loader."""

import contextlib
import importlib.util
from pathlib import Path
from typing import Any

from ...programs.program import Unloadable
from .file import read_config, runs_code, tensor_in_another_file
from .runtime import Keras
from .writer import named_for_keras


def load_model(path: Path, trust: bool, compiled: bool = False) -> Any:
    version, _ = read_config(path)
    if name := tensor_in_another_file(path):  # older versions of Keras would read it
        raise Unloadable(
            f"{path} keeps the tensor {name!r} in another file, which Keras never does. Get it again from its source."
        )
    old = not version.startswith("3") and importlib.util.find_spec("tf_keras") is not None
    keras = Keras("tf_keras" if old else "keras").keras
    with contextlib.nullcontext(path) if path.is_dir() else named_for_keras(path) as alias:
        return keras.models.load_model(str(alias), compile=compiled, safe_mode=not trust)


def load_ordinarily(path: Path, trust: bool) -> None:
    """With its optimiser. Weights alone cannot be loaded without their model."""
    if read_config(path)[1] is not None and (trust or not runs_code(path)):
        load_model(path, trust, compiled=True)
