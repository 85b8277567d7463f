"""The arrays in a user's npz or npy file: inputs, data and labels."""

import re
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from ...cases.dtypes import DTYPES, Array
from ...cases.errors import UsageError
from ..frameworks.numpy.file import archived, mapped
from ..layers.tensors import Oversized, Tensor, Tensors, check_claim

LABELS = re.compile(r"y|labels?|targets?", re.IGNORECASE)
_USUAL_NAMES = {
    "x": re.compile(r"x|inputs?|data|features|sequences|arr_0", re.IGNORECASE),
    "lengths": re.compile(r"(seq(uence)?_?|x_)?len(gth)?s?", re.IGNORECASE),
    "labels": re.compile(rf"{LABELS.pattern}|arr_1", re.IGNORECASE),
    "h0": re.compile("h_?0", re.IGNORECASE),
    "c0": re.compile("c_?0", re.IGNORECASE),
}


def by_meaning(names: Collection[str]) -> dict[str, str]:
    """For x, lengths, labels, h0 and c0: the array that has that name, or else the only one with a usual other."""
    found: dict[str, str] = {}
    for meaning, pattern in _USUAL_NAMES.items():
        fitting = [meaning] if meaning in names else [name for name in names if pattern.fullmatch(name)]
        found |= {meaning: fitting[0]} if len(fitting) == 1 else {}
    return found


def read_arrays(path: Path, choose: Callable[[list[str]], Mapping[str, str]], saving: str) -> dict[str, Array]:
    """`choose` is given the file's names, and says what to call those that it wants. `saving` writes a right file."""
    with _reading(path, saving) as tensors:
        return {key: _of_numbers(name, tensors[name], path).read() for key, name in choose(list(tensors)).items()}


def numbered(labels: Array) -> tuple[Array, list[str]]:
    """Labels that are text as numbers, and the text of each: they count from 0 in sorted order."""
    if labels.dtype.kind not in "US":
        return labels, []
    with suppress(ValueError):
        return labels.astype(float), []
    texts, numbers = np.unique(labels.astype(str), return_inverse=True)
    return numbers.reshape(labels.shape), texts.tolist()


def unpack_arrays(path: Path, folder: Path, saving: str) -> dict[str, Path]:
    """Each array of numbers as an npy file, of which parts can be read without the rest."""
    with _reading(path, saving) as tensors:
        if not zipfile.is_zipfile(path):
            return {"x": path}
        files = {}
        with zipfile.ZipFile(path) as archive:
            for name, tensor in tensors.items():
                _of_numbers(name, tensor, path)
                files[name] = Path(archive.extract(f"{name}.npy", folder))
                mapped(files[name])
        return files


@contextmanager
def _reading(path: Path, saving: str) -> Iterator[Tensors]:
    try:
        with ExitStack() as opened:
            single = opened.enter_context(path.open("rb")).read(6) == b"\x93NUMPY"
            yield {"x": mapped(path)} if single else archived(path, opened)
    except Oversized as claim:
        raise UsageError(f"{path} {claim}. Save it again.") from None
    except UsageError:
        raise
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None
    except Exception as error:  # a damaged archive raises whatever its decompressor does
        what = "is no npz file, or is cut short or damaged" if isinstance(error, zipfile.BadZipFile) else "is damaged"
        raise UsageError(f"{path} {what} ({error}). Write it with {saving}.") from None


def _of_numbers(name: str, tensor: Tensor, path: Path) -> Tensor:
    # One-hot and silent inputs compress far better than weights do.
    check_claim(name, tensor.shape, 128 * path.stat().st_size)
    is_labels = _USUAL_NAMES["labels"].fullmatch(name)
    if is_labels and tensor.dtype.startswith(("str", "bytes")):
        return tensor
    if tensor.dtype == "object":
        step = "Save labels.astype(str)." if is_labels else "Pad the sequences with zeros into one array of numbers."
        raise UsageError(f"{name} in {path} holds pickled Python objects, which are never loaded. {step}")
    if tensor.dtype not in DTYPES and not tensor.dtype.startswith(("int", "uint", "bool")):
        raise UsageError(f"{name} in {path} holds {tensor.dtype} values, not real numbers. Convert it before saving.")
    return tensor
