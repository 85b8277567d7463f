"""The tensors of a torch file, at any depth of a checkpoint."""

import argparse
import datetime
import pathlib
import pickle
import re
import types
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ....cases.errors import UsageError, quietly
from ...layers.tensors import Tensor
from ..record import Contents, Source


def open_torch(source: Source) -> Contents:
    return Contents({name: as_tensor(tensor) for name, tensor in named_tensors(load_safely(source.path))})


def load_safely(path: Path, mapped: bool = True) -> object:
    mapped &= zipfile.is_zipfile(path)
    if mapped:
        with zipfile.ZipFile(path) as archive:
            mapped = all(member.compress_type == zipfile.ZIP_STORED for member in archive.infolist())
    try:
        with quietly(), _admitting_plain_data(), path.open("rb") as stream:
            # torch picks another loader for a path that ends in .safetensors, whatever the file holds.
            mapped &= path.suffix != ".safetensors"
            return torch.load(path if mapped else stream, map_location="cpu", weights_only=True, mmap=mapped)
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


def _admitting_plain_data() -> AbstractContextManager[object]:
    """What training scripts save beside the weights. Making any of it runs no code from the file."""
    if torch.__version__ < "2.6":  # an old torch
        return nullcontext()
    makers: list[Any] = [np.float64(0).__reduce__()[0], np.zeros(0).__reduce__()[0]]
    # NumPy 2 has moved them, and files have either name.
    named = [(one, f"numpy.{core}.multiarray.{one.__name__}") for one in makers for core in ("core", "_core")]
    dtypes = {type(np.dtype(code)) for code in "?bhilqBHILQefdU"}
    records = argparse.Namespace, types.SimpleNamespace, pathlib.PosixPath, datetime.datetime, datetime.timedelta
    admitted: AbstractContextManager[object]
    admitted = torch.serialization.safe_globals([*named, np.ndarray, np.dtype, *dtypes, *records])
    return admitted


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
    return Tensor(tuple(tensor.shape), dtype, lambda: tensor.detach().cpu().double().numpy())
