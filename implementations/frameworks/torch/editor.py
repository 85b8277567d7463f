"""A mended copy of a torch or safetensors file."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from ...layers.mending import Mend, changed_arrays, weights_only
from .file import load_safely, named_tensors


def _note_place(storage: Any, place: str | None) -> Any:
    storage.saved_from = place
    return storage


def _place_of(storage: Any) -> str | None:
    return getattr(storage, "saved_from", None)


# A tensor is edited on the CPU, and saved under the device that it came from. torch asks the lowest priority first.
torch.serialization.register_package(9, _place_of, lambda storage, place: None)


def _mend(tensors: Mapping[str, Any], mends: Sequence[Mend]) -> None:
    weights_only(mends, "a state dict")
    for key, array in changed_arrays(mends, {key: tuple(tensor.shape) for key, tensor in tensors.items()}).items():
        place = _place_of(tensors[key].untyped_storage())
        # A new storage, since tensors may share one.
        tensors[key].data = torch.tensor(array, dtype=tensors[key].dtype)
        _note_place(tensors[key].untyped_storage(), place)


def edit_saved(path: Path, draft: Path, mends: Sequence[Mend]) -> None:
    held = load_safely(path, mapped=False, placing=_note_place)
    _mend(dict(named_tensors(held)), mends)
    with draft.open("wb") as stream:
        torch.save(held, stream, _use_new_zipfile_serialization=zipfile.is_zipfile(path))


def edit_safetensors(path: Path, draft: Path, mends: Sequence[Mend]) -> None:
    from safetensors import safe_open
    from safetensors.torch import load_file, save_file

    tensors = load_file(path)
    _mend(tensors, mends)
    with safe_open(path, "pt") as file:
        save_file({key: tensor.contiguous() for key, tensor in tensors.items()}, draft, file.metadata())
