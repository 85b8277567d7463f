"""A mended copy of an npz file."""

import io
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from ...layers.mending import Mend, changed_arrays, weights_only
from .file import archived


def edit(path: Path, draft: Path, mends: Sequence[Mend]) -> None:
    weights_only(mends, "an npz file")
    members = {}
    with ExitStack() as opened:
        tensors = archived(path, opened)
        for key, array in changed_arrays(mends, {key: tensor.shape for key, tensor in tensors.items()}).items():
            np.save(stream := io.BytesIO(), array.astype(tensors[key].dtype))
            members[f"{key}.npy"] = stream.getvalue()
    copy_archive(path, draft, members)


def copy_archive(path: Path, draft: Path, replaced: Mapping[str, bytes]) -> None:
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(draft, "w") as copy:
        copy.comment = source.comment
        for member in source.infolist():
            copy.writestr(member, replaced.get(member.filename) or source.read(member))
