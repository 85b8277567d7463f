"""Keras files: HDF5 in the old and the new layout, and the `.keras` archive or folder around the new one."""

import functools
import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import h5py

from ....cases.errors import UsageError
from ...layers.tensors import Oversized, Tensor, natural
from ..record import Contents, Source
from .config import Header, LayerConfig, entries, holds_code

_VARIABLE = re.compile(r"(?P<cell>.*\bcell(/cells/[^/]+)?)/vars/(?P<index>[012])")
_OLD_CONTAINER = "_layer_checkpoint_dependencies"
_ROLES = ("kernel", "recurrent_kernel", "bias")


def read_config(path: Path) -> tuple[str, object]:
    """The Keras version that wrote the file, and its model's config, or None if it holds only weights."""
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            return _text(file.attrs.get("keras_version", "")), json.loads(_text(file.attrs.get("model_config", "null")))
    with ExitStack() as opened:
        root = path if path.is_dir() else zipfile.Path(opened.enter_context(zipfile.ZipFile(path)))
        metadata, config = (json.loads((root / name).read_bytes()) for name in ("metadata.json", "config.json"))
    return str(metadata.get("keras_version", "")), config


def is_model(path: Path) -> bool:
    return read_config(path)[1] is not None


def runs_code(path: Path) -> bool:
    return holds_code(read_config(path)[1])


def open_keras(source: Source) -> Contents:
    """The tensors under Keras 2's names, with the Keras version that wrote them and the config's layers if any."""
    path, opened = source.path, source.opened
    version, config = read_config(path)
    listed = list(entries(config)) if config else []
    contents = _contents(_weight_files(path, opened), Header(version, listed), opened)
    if h5py.is_hdf5(path):
        return contents
    return replace(contents, tensors=in_config_order(contents.tensors, listed))


def _weight_files(path: Path, opened: ExitStack) -> list[Path]:
    """Find the model's HDF5 files. Those of an archive are unpacked, and last until `opened` is closed."""
    if h5py.is_hdf5(path):
        return [path]
    if not path.is_dir():
        zipped, path = opened.enter_context(zipfile.ZipFile(path)), Path(opened.enter_context(TemporaryDirectory()))
        # HDF5 seeks back and forth, and each backward seek in a zip member reads it again from its start.
        zipped.extractall(path, [name for name in zipped.namelist() if ".weights." in name])
    index = path / "model.weights.json"
    return _shards(index) if index.exists() else [index.with_suffix(".h5")]


def tensor_in_another_file(path: Path) -> str:
    """Name a tensor that the model's weights only point to. Return nothing if they hold all their tensors."""
    with ExitStack() as opened:
        for weights in filter(h5py.is_hdf5, _weight_files(path, opened)):
            if name := first_in_another_file(opened.enter_context(h5py.File(weights, "r"))):
                return name
    return ""


def first_in_another_file(file: Any) -> str:
    """Name the first item of an open HDF5 file that is a link to another file, or keeps its values in one."""

    def linked(name: str, link: Any) -> str | None:
        return name if isinstance(link, h5py.ExternalLink) else None

    def stored_outside(name: str, item: Any) -> str | None:
        return name if isinstance(item, h5py.Dataset) and (item.external or item.is_virtual) else None

    return file.visititems_links(linked) or file.visititems(stored_outside) or ""


def in_config_order(tensors: Mapping[str, Any], listed: Sequence[LayerConfig]) -> dict[str, Any]:
    """An archive names its groups by class, so only the config has the model's order."""
    ordered = {key: one for entry in listed for key, one in tensors.items() if key.startswith(entry.path)}
    return ordered | dict(tensors)


def open_sharded(source: Source) -> Contents:
    return _contents(_shards(source.path), Header(), source.opened)


def _shards(index: Path) -> list[Path]:
    listed = json.loads(index.read_bytes())["weight_map"].values()
    names = {name for some in listed for name in ([some] if isinstance(some, str) else some)}
    shards = [index.with_name(name) for name in sorted(names)]
    if missing := [shard.name for shard in shards if not shard.is_file()]:
        raise UsageError(f"{index} keeps its weights in {missing[0]}. Put every such file beside it.")
    return shards


def _contents(paths: list[Path], header: Header, opened: ExitStack) -> Contents:
    files = [opened.enter_context(h5py.File(path, "r")) for path in paths]
    tensors = {name: _tensor(dataset) for file in files for name, dataset in named_datasets(file)}
    # Weights alone in the new layout have no version. Keras 2 can write them too, but only Keras 3 always does.
    if not header.version and "vars" in files[0] and _OLD_CONTAINER not in files[0]:
        header = replace(header, version="3", guessed="name" not in files[0]["vars"].attrs)
    return Contents(tensors, sum(path.stat().st_size for path in paths), header)


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def named_datasets(file: Any) -> Iterator[tuple[str, Any]]:
    """Under Keras 2's names, in the model's order."""
    root, datasets = file.get("model_weights", file), dict[str, Any]()
    # This follows no links, which could lead to other files.
    root.visititems(lambda name, item: datasets.update({name: item}) if isinstance(item, h5py.Dataset) else None)
    layers = [name for name in map(_text, root.attrs.get("layer_names", ())) if name in root]
    recorded = [f"{layer}/{_text(name)}" for layer in layers for name in root[layer].attrs.get("weight_names", ())]
    for name in dict.fromkeys([*filter(datasets.__contains__, recorded), *sorted(datasets, key=natural)]):
        dataset, name = datasets[name], name.replace("\\", "/")
        if dataset.shape is None:
            continue
        if dataset.external or dataset.is_virtual:
            raise Oversized(f"keeps the tensor {name!r} in another file, which Keras never does")
        name = _as_later_versions(name, datasets)
        if match := _VARIABLE.fullmatch(name):
            name = f"{match['cell']}/{_ROLES[int(match['index'])]}"
        yield name, dataset


def _as_later_versions(name: str, others: Iterable[str]) -> str:
    """Keras 2.13 has another name for `layers`, and counts in twos there: `lstm`, `lstm_2`, `lstm_4`."""

    def renumbered(match: re.Match[str]) -> str:
        sibling = re.compile(rf"{re.escape(name[: match.end('kind')])}(?:_(\d+))?/")
        numbers = {int(found[1] or 0) for other in others if (found := sibling.match(other.replace("\\", "/")))}
        rank = sum(number < int(match["number"] or 0) for number in numbers)
        return f"layers/{match['kind']}_{rank}" if rank else f"layers/{match['kind']}"

    return re.sub(rf"{_OLD_CONTAINER}/(?P<kind>[^/]+?)(_(?P<number>\d+))?(?=/)", renumbered, name)


def _tensor(dataset: Any) -> Tensor:
    bfloat16 = dataset.attrs.get("dtype") == "bfloat16"
    dtype = "bfloat16" if bfloat16 else dataset.dtype.name
    return Tensor(dataset.shape, dtype, functools.partial(_read, dataset, bfloat16))


def _read(dataset: Any, bfloat16: bool) -> Any:
    return dataset[()].view("bfloat16") if bfloat16 else dataset[()]
