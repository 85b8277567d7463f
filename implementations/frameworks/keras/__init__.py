"""Keras 3 on each of its backends, and Keras 2."""

import importlib.util
import os
from pathlib import Path

from ....cases.case import CELLS, PADDED
from ....cases.space import Support
from ...adapter import Entry, Option, load
from ...layers.layer import Layer
from ...layers.writing import ACTIVATIONS, Target
from ..jax import XLA_OPTIONS
from ..record import ON_CPU, Format, Framework, ProgramFormat, Runtime, Sample
from ..tensorflow import KERAS_2

_KERAS_OPTIONS = {
    "reset_after": Option(True, "apply the GRU's reset gate after the recurrent product"),
    "recurrent_activation": Option("sigmoid", "the gates' activation", ("sigmoid", "hard_sigmoid")),
    "zero_output_for_mask": Option(True, "put zeros at padded steps; Keras's default repeats the last output"),
    "unroll": Option(False, "unroll the loop over time"),
}


def _keras_3(backend: str, extra: str) -> Entry:
    return Entry(
        f"keras-{backend}",
        f"Keras 3's LSTM, GRU and SimpleRNN on {backend}, with masks",
        f".frameworks.keras.layers:on_{backend}",
        lambda _: dict.fromkeys(CELLS, Support(padded=tuple(PADDED), any_shape=backend != "jax")),
        options=_KERAS_OPTIONS | (XLA_OPTIONS if backend == "jax" else {}),
        paths=("unroll=true",),
        needs=("keras", backend),
        extra=extra,
        # Without the x64 mode, float64 layers on torch and JAX compute in float32.
        environment=ON_CPU | {"KERAS_BACKEND": backend, "KERAS_X64_MODE": "explicit_x64", "KERAS_TORCH_DEVICE": "cpu"},
        form="keras",
        slow=True,
    )


def _is_archive(sample: Sample) -> bool:
    return "config.json" in sample.members and bool(sample.members & {"model.weights.h5", "model.weights.json"})


def _as_folder(path: Path) -> Path | None:
    return path if path.is_dir() and _is_archive(Sample(path, b"", frozenset(os.listdir(path)))) else None


def _is_index(sample: Sample) -> bool:
    return sample.path.name.lower().endswith(".weights.json") and sample.head.lstrip().startswith(b"{")


def _is_model(sample: Sample) -> bool:
    """As against weights alone. Without h5py nothing can be told, and reading its layers says so."""
    keras_file = sample.head.startswith(b"\x89HDF") or _is_archive(sample)
    return (
        keras_file and bool(importlib.util.find_spec("h5py")) and load(".frameworks.keras.file:is_model")(sample.path)
    )


def _runs_code(path: Path) -> bool:
    return bool(load(".frameworks.keras.file:runs_code")(path))


def _without_keras_2(layer: Layer) -> str:
    return "" if importlib.util.find_spec("tf_keras") else "keras3"


def _cannot_hold(layer: Layer) -> str:
    if layer.cell == "lstm" and layer.declared.candidate != layer.declared.output:
        return "has two activations for the candidate and the cell state, and Keras has one for both"
    if layer.declared.slope not in (0.2, 1 / 6):
        return f"has a hard sigmoid with slope {layer.declared.slope:g}, and Keras has 0.2 and 1/6"
    return ""


_MASK = (
    "add Masking() or Embedding(mask_zero=True), and check that each layer before the recurrent one passes the mask on"
)
_ADVICE = {
    "batch-leak": "use Permute where Reshape exchanges axes, and check every axis= for the batch's",
    "lengths-ignored": _MASK,
    "reverse-over-padding": _MASK,
    "initial-state-ignored": "pass the state to the layer, as in rnn(x, initial_state=[h, c])",
    "training-mode": "remove training=True from the calls of Dropout and BatchNormalization",
}
_ENTRIES = (
    _keras_3("tensorflow", "tensorflow"),
    _keras_3("torch", "keras,torch"),
    _keras_3("jax", "jax"),
    Entry(
        "tf-keras",
        "Keras 2's LSTM, GRU and SimpleRNN, with masks",
        ".frameworks.keras.layers:keras_2",
        lambda _: dict.fromkeys(CELLS, Support(padded=tuple(PADDED))),
        options=_KERAS_OPTIONS
        | {"implementation": Option(2, "1 for a product per gate, 2 for one fused product", ("1", "2"))},
        # Keras 2 reads `implementation` only where it steps through the cell, as it does when it unrolls.
        paths=("unroll=true", "unroll=true,implementation=1"),
        needs=("tensorflow", "tf_keras"),
        extra="tensorflow",
        environment=KERAS_2,
        form="keras",
        slow=True,
    ),
)
_EDIT = ".frameworks.keras.editor:edit"
_IN_CONFIG = (*ACTIVATIONS, "gru-reset-placement")
_LOADER = ".frameworks.keras.loader:load_ordinarily"
_OPEN = ".frameworks.keras.file:open_keras"
_X64 = {"KERAS_X64_MODE": "explicit_x64"}
FRAMEWORK = Framework(
    "Keras",
    extras={"keras": "keras", "h5py": "keras", "tf_keras": "tensorflow"},
    entries=_ENTRIES,
    formats=(
        Format(
            "Keras HDF5",
            (".h5", ".hdf5"),
            _OPEN,
            lambda file: file.head.startswith(b"\x89HDF"),
            needs=("h5py",),
            edit=_EDIT,
            loader=_LOADER,
            also_mends=_IN_CONFIG,
        ),
        Format(
            "Keras archive",
            (".keras",),
            _OPEN,
            lambda file: "model.weights.h5" in file.members or _is_archive(file),
            needs=("h5py",),
            edit=_EDIT,
            loader=_LOADER,
            also_mends=_IN_CONFIG,
        ),
        Format("Keras folder", (), _OPEN, locate=_as_folder, needs=("h5py",)),
        Format("sharded Keras", (), ".frameworks.keras.file:open_sharded", _is_index, needs=("h5py",)),
    ),
    finder=".frameworks.keras.names:find",
    runtimes={
        "keras2": Runtime(".frameworks.keras.runtime:keras_2", ("tf_keras", "tensorflow"), stand_in=_without_keras_2),
        "keras3": Runtime(".frameworks.keras.runtime:keras_3", ("keras",), environment=_X64),
    },
    programs=(
        ProgramFormat(
            "Keras",
            ".frameworks.keras.program:open_file",
            _is_model,
            ("keras", "h5py"),
            runs_code=_runs_code,
            open_trusted=".frameworks.keras.program:open_trusted",
        ),
    ),
    advice=_ADVICE,
    as_program=".frameworks.keras.program:from_object",
    live=".frameworks.keras.live",
    holders={"keras": ".frameworks.keras.holder:Keras3", "tf_keras": ".frameworks.keras.holder:Keras2"},
    targets={
        "keras": Target(
            "Keras",
            (".keras", ".h5", ".hdf5"),
            ".frameworks.keras.writer",
            ("keras", "h5py"),
            (*ACTIVATIONS, "gru-reset-placement", "direction-merge"),
            projections=(),
            outputs=("y",),
            cannot_hold=_cannot_hold,
        )
    },
)
