"""A mended copy of a Keras file. Its config is edited as data, so Keras is not needed."""

import json
import shutil
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ....cases.dtypes import Array
from ...layers.mending import Mend, NoEdit, changed_arrays, weights_only
from ..numpy.editor import copy_archive
from .config import STANDARD, LayerConfig, entries
from .file import named_datasets, read_config
from .slots import slots_of

_WEIGHTS = "model.weights.h5"


def edit(path: Path, draft: Path, mends: Sequence[Mend]) -> None:
    _, config = read_config(path)
    reconfigured = [mend for mend in mends if mend.settings()]
    if config is None:
        weights_only(mends, "a file of weights")
    for mend in reconfigured:
        _configure(config, mend)
    listed = list(entries(config)) if config else []
    if h5py.is_hdf5(path):
        shutil.copyfile(path, draft)
        with h5py.File(draft, "r+") as file:
            _mend_weights(file, mends, listed)
            if reconfigured:
                file.attrs["model_config"] = json.dumps(config)
        return
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
        if _WEIGHTS not in archive.namelist():
            raise NoEdit(f"{path} holds its weights in shards. Save it without max_shard_size.")
        weights = Path(archive.extract(_WEIGHTS, folder))
        with h5py.File(weights, "r+") as file:
            _mend_weights(file, mends, listed)
        replaced = {"config.json": json.dumps(config).encode()} if reconfigured else {}
        copy_archive(path, draft, replaced | {_WEIGHTS: weights.read_bytes()})


def _configure(config: Any, mend: Mend) -> None:
    layer = mend.after
    activation, gate = ("linear" if name == "identity" else name for name in (layer.activation, layer.declared.gate))
    options: dict[str, dict[str, object]] = {
        "gate-activation": {"recurrent_activation": gate},
        "cell-activation": {"activation": activation},
        "reset": {"reset_after": not layer.declared.reset_before},
    }
    for key, value in mend.settings().items():
        if key not in options:
            raise NoEdit(f"{layer.name} needs {key}={value}, which no edit of a Keras file gives.")
        for entry in entries(config):
            if entry.anchor == layer.name and entry.kind in STANDARD and isinstance(entry.config, dict):
                entry.config.update(options[key])


def _mend_weights(file: Any, mends: Sequence[Mend], listed: Sequence[LayerConfig]) -> None:
    datasets = dict(named_datasets(file))
    changed = changed_arrays(mends, {key: dataset.shape for key, dataset in datasets.items()})
    writes = []
    for key, array in changed.items():
        old = datasets[key]
        values = array.astype("bfloat16").view(old.dtype) if old.dtype.kind == "V" else array.astype(old.dtype)
        writes.append((old, values))
        # A GRU has one row of biases or two, by the place of its reset gate. The first row has the gradient of both.
        if values.shape != old.shape:
            for slot in slots_of(key, file, listed):
                writes.append((slot, np.broadcast_to(np.atleast_2d(slot[()])[0], values.shape)))
    for dataset, values in writes:
        _write(file, dataset, values)


def _write(file: Any, dataset: Any, values: Array) -> None:
    if values.shape == dataset.shape:
        dataset[...] = values
        return
    name, attributes = dataset.name, dict(dataset.attrs)
    del file[name]
    file.create_dataset(name, data=values).attrs.update(attributes)
