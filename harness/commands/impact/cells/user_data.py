"""Reading and checking the user's own data."""

import numpy as np

from .....cases.dtypes import Array
from .....cases.errors import UsageError
from .....cases.padding import right_padded
from .....implementations.data.names import by_meaning, numbered
from .....implementations.data.parts import some
from .....implementations.data.reading import open_data
from .....implementations.data.sequences import sequences
from .data import Dataset

MIN_PER_CLASS = 10
_NOT_FINITE = "NaN and infinity cannot be trained on."
_SAVE = "np.savez(path, x=x, lengths=lengths, labels=labels)"
_LARGEST = float(np.finfo(np.float32).max)


def read_dataset(source: object, padding: str | None = None) -> Dataset:
    """From `x` [N, T, I], `labels` [N] and, if there are any, `lengths` [N]. The larger label is the positive class."""
    data = open_data(source)
    chosen = by_meaning(data.arrays)
    if missing := [name for name in ("x", "labels") if name not in chosen]:
        raise UsageError(
            f"{data.name} has no array named {' or '.join(missing)}; it has {some(list(data.arrays))}. "
            f"Write it with {_SAVE}, or add --data {missing[0]}=FILE."
        )
    x, given = sequences(data, chosen, True, padding)
    labels, texts = numbered(data.column(chosen["labels"]))
    try:
        _check_shapes(x, given, labels)
        if given is not None:
            _check_lengths(given := given.ravel(), x.shape[1])
        x, lengths = right_padded(x.swapaxes(0, 1), None if given is None else given.astype(int), padding)
        x, labels = x.swapaxes(0, 1), labels.ravel()
        _check_values(x, labels, texts)
    except UsageError as error:
        raise UsageError(f"{data.name}: {error}") from None
    lengths = np.full(len(x), x.shape[1]) if lengths is None else lengths
    used = [chosen[meaning] for meaning in ("x", "lengths", "labels") if meaning in chosen]
    x = x[:, : lengths.max()].astype(np.float64)
    return Dataset(x, lengths, labels == labels.max(), (data.use(used), *data.notes))


def _check_shapes(x: Array, lengths: Array | None, labels: Array) -> None:
    if x.ndim != 3 or not x.size:
        flat = "For one feature, save x[:, :, None]; for token ids, save their embeddings."
        step = flat if x.ndim == 2 else "Save three axes, none of them empty."
        raise UsageError(f"x has shape {x.shape}, not [sequences, steps, features]. {step}")
    if len(x) != labels.size == x.shape[1] and (lengths is None or lengths.size == labels.size):
        raise UsageError(
            f"x has shape {x.shape}, but there are {labels.size} labels, so it looks time-major. "
            "Save x.transpose(1, 0, 2)."
        )
    for name, array, likely, advice in (
        ("lengths", lengths, x.shape[:2], "If it is a mask, save its sum over the steps."),
        ("labels", labels, (len(x), 2), "If it is one-hot, save labels[:, 1]."),
    ):
        if array is not None and array.shape not in ((len(x),), (len(x), 1)):
            step = advice if array.shape == likely else "Save one number for each."
            raise UsageError(f"{name} has shape {array.shape}, but x {x.shape} holds {len(x)} sequences. {step}")


def _check_lengths(lengths: Array, steps: int) -> None:
    _refuse_first("lengths", lengths, ~np.isfinite(lengths), f"{_NOT_FINITE} Drop that sequence.")
    _refuse_first("lengths", lengths, lengths % 1 != 0, "A length counts steps. Save whole numbers.")
    _refuse_first("lengths", lengths, lengths < 1, f"Lengths run from 1 to {steps}. Drop empty sequences.")
    _refuse_first("lengths", lengths, lengths > steps, f"x has only {steps} steps. If x was cut, clip lengths too.")


def _check_values(x: Array, labels: Array, texts: list[str]) -> None:
    _refuse_first("x", x, ~np.isfinite(x), f"{_NOT_FINITE} Impute missing values.")
    _refuse_first("labels", labels, ~np.isfinite(labels), f"{_NOT_FINITE} Drop that sequence.")
    _refuse_first("x", x, np.abs(x) > np.float64(_LARGEST), "That is beyond float32. Rescale the feature.")
    values, counts = np.unique(labels, return_counts=True)
    classes = texts or list(map(str, values))
    if len(classes) == 1:
        raise UsageError(f"labels has one class only: all are {classes[0]}. An AUC needs both 0 and 1.")
    if len(classes) > 2:
        listed = ", ".join(classes[:4]) + (", …" if len(classes) > 4 else "")
        raise UsageError(f"labels has {len(classes)} values ({listed}), and the classifier is binary. Save 0 and 1.")
    if counts.min() < MIN_PER_CLASS:
        raise UsageError(
            f"labels has only {counts.min()} of class {classes[counts.argmin()]}, too few to train on and hold some "
            f"out. Give at least {MIN_PER_CLASS} of each class."
        )


def _refuse_first(name: str, array: Array, wrong: Array, why: str) -> None:
    if wrong.any():
        at = np.unravel_index(wrong.argmax(), wrong.shape)
        raise UsageError(f"{name}[{', '.join(map(str, at))}] is {array[at]}. {why}")
