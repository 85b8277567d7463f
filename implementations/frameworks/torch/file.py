"""The tensors of a torch file, at any depth of a checkpoint."""

import argparse
import datetime
import pathlib
import pickle
import re
import types
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ....cases.errors import UsageError, quietly
from ...layers.tensors import Tensor
from ..record import Contents, Source
from . import unpickling

_SAFE_FROM = "2.10"  # before it, a crafted file gets past weights_only=True (CVE-2025-32434, CVE-2026-24747)


def open_torch(source: Source) -> Contents:
    return Contents({name: as_tensor(tensor) for name, tensor in named_tensors(load_safely(source.path))})


def _on_cpu(storage: Any, place: str) -> Any:
    return storage


def load_safely(path: Path, mapped: bool = True, placing: unpickling.Placing = _on_cpu) -> object:
    """`placing` is told of each storage, with the device that it was saved from."""
    try:
        if torch.__version__ < _SAFE_FROM:
            return unpickling.load(path, _plain_data(), placing)
        return _load_weights_only(path, mapped, placing)
    except pickle.UnpicklingError as error:
        if not (needed := re.search(r"GLOBAL (\S+)|Unsupported operand", str(error))):
            raise
        if needed[1] == "torch.ScriptObject":
            raise UsageError(
                f"{path} holds packed weights, as a quantised model does, and those are not read. "
                "Use the model that it was made from, or wrap the loaded layer in a function and compare that."
            ) from None
        what = f"needs code to load ({needed[1]})" if needed[1] else "torch cannot load without running its code"
        raise UsageError(
            f"{path} is a pickle that {what}, and reading never runs code from a file. Where you trust it, "
            "load it and save only the weights: torch.save(model.state_dict(), 'weights.pt')."
        ) from None


def _load_weights_only(path: Path, mapped: bool, placing: unpickling.Placing) -> object:
    # torch picks another loader for a path that ends in .safetensors, whatever the file holds.
    mapped &= zipfile.is_zipfile(path) and path.suffix != ".safetensors"
    if mapped:
        with zipfile.ZipFile(path) as archive:
            mapped = all(member.compress_type == zipfile.ZIP_STORED for member in archive.infolist())
    admitted = [(one, name) for name, one in _plain_data().items()]
    with quietly(), torch.serialization.safe_globals(admitted), path.open("rb") as stream:
        return torch.load(path if mapped else stream, map_location=placing, weights_only=True, mmap=mapped)


def _plain_data() -> dict[str, Any]:
    """What training scripts save beside the weights, by its name in a pickle. Making it runs no code from the file."""
    dtypes = {type(np.dtype(code)) for code in "?bhilqBHILQefdU"}
    records = argparse.Namespace, types.SimpleNamespace, pathlib.PosixPath, datetime.datetime, datetime.timedelta
    classes: list[Any] = [np.ndarray, np.dtype, *dtypes, *records]
    named = {f"{one.__module__}.{one.__name__}": one for one in classes}
    makers: list[Any] = [np.float64(0).__reduce__()[0], np.zeros(0).__reduce__()[0]]
    # NumPy 2 has moved them, and files have either name.
    return named | {f"numpy.{core}.multiarray.{one.__name__}": one for one in makers for core in ("core", "_core")}


def named_tensors(held: object, name: str = "", seen: set[int] | None = None) -> Iterator[tuple[str, Any]]:
    seen = set() if seen is None else seen
    if torch.is_tensor(held):
        yield name, held
    elif isinstance(held, Mapping | list | tuple) and id(held) not in seen:
        seen.add(id(held))
        for key, item in held.items() if isinstance(held, Mapping) else enumerate(held):
            yield from named_tensors(item, f"{name}.{key}" if name else str(key), seen)


def as_tensor(tensor: Any) -> Tensor:
    dtype = str(tensor.dtype).removeprefix("torch.")
    return Tensor(tuple(tensor.shape), dtype, lambda: tensor.detach().cpu().to_dense().double().numpy())
