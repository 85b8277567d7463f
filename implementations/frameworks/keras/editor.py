"""A mended copy of a Keras file. Its config is edited as data, so Keras is not needed."""

import json
import shutil
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py

from ...layers.mending import Mend, NoEdit, changed_arrays, weights_only
from ..numpy.editor import copy_archive
from .config import STANDARD, entries
from .file import named_datasets, read_config

_WEIGHTS = "model.weights.h5"


def edit(path: Path, draft: Path, mends: Sequence[Mend]) -> None:
    _, config = read_config(path)
    reconfigured = [mend for mend in mends if mend.settings()]
    if config is None:
        weights_only(mends, "a file of weights")
    for mend in reconfigured:
        _configure(config, mend)
    if h5py.is_hdf5(path):
        shutil.copyfile(path, draft)
        with h5py.File(draft, "r+") as file:
            _mend_weights(file, mends)
            if reconfigured:
                file.attrs["model_config"] = json.dumps(config)
        return
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
        if _WEIGHTS not in archive.namelist():
            raise NoEdit(f"{path} holds its weights in shards. Save it without max_shard_size.")
        weights = Path(archive.extract(_WEIGHTS, folder))
        with h5py.File(weights, "r+") as file:
            _mend_weights(file, mends)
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


def _mend_weights(file: Any, mends: Sequence[Mend]) -> None:
    datasets = dict(named_datasets(file))
    for key, array in changed_arrays(mends, {key: dataset.shape for key, dataset in datasets.items()}).items():
        old = datasets[key]
        values = array.astype("bfloat16").view(old.dtype) if old.dtype.kind == "V" else array.astype(old.dtype)
        # A GRU's bias changes its shape with the place of the reset gate.
        name, attributes = old.name, dict(old.attrs)
        del file[name]
        file.create_dataset(name, data=values).attrs.update(attributes)
