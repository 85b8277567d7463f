"""The tensors of npz and npy files."""

import functools
import zipfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from ....cases.dtypes import Array
from ...layers.tensors import BARE, Tensor, Tensors
from ..record import Contents, Source


def archived(path: Path, opened: ExitStack) -> Tensors:
    archive = opened.enter_context(zipfile.ZipFile(path))

    def read(member: str) -> Array:
        with archive.open(member) as stream:
            return npy.read_array(stream, allow_pickle=False)

    tensors = {}
    for member in archive.namelist():
        if member.endswith(".npy"):
            with archive.open(member) as stream:
                header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
                shape, _, dtype = header(stream)
            tensors[member[:-4]] = Tensor(shape, dtype.name, functools.partial(read, member))
    return tensors


def mapped(path: Path) -> Tensor:
    return Tensor.of(np.load(path, mmap_mode="r", allow_pickle=False))


def open_npz(source: Source) -> Contents:
    return Contents(archived(source.path, source.opened))


def open_npy(source: Source) -> Contents:
    return Contents({BARE: mapped(source.path)})
