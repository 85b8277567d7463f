"""`--data`, as batches for sides that have no loop of their own."""

import itertools

from ....cases.errors import UsageError
from ....implementations.data.names import meaning_of
from ....implementations.data.parts import Data
from ....implementations.data.reading import open_data
from ....implementations.training.record import Batch, Batching

_SIZE = 32
_MOST_BATCHES = 100


def split_names(data: Data) -> tuple[list[str], list[str]]:
    """The inputs and the labels. Without names, the labels come last."""
    names = [name for name, stored in data.arrays.items() if stored.holds_numbers]
    labels = [name for name in names if meaning_of(name.partition(".")[0]) == "labels"]
    if not labels and names and all(name.startswith("#") for name in names):
        labels = [name for name in names if name.partition(".")[0] == names[-1].partition(".")[0]]
    inputs = [name for name in names if name not in labels]
    # Of x, y, x_test and y_test, the first two.
    if len(labels) > 1 and not any("." in name for name in labels):
        others = [name for name in inputs if meaning_of(name) == "x"][1:]
        inputs, labels = [name for name in inputs if name not in others], labels[:1]
    if not inputs or not labels:
        raise UsageError(
            f"{data.name} holds {', '.join(data.arrays)}, and training needs inputs and labels. "
            "Write it with numpy.savez(F, x=x, labels=labels)."
        )
    return inputs, labels


def each_batch(data: Data, size: int) -> "itertools.chain[Batch]":
    return itertools.chain.from_iterable(_batches_in(data, part, size) for part in range(len(data.parts)))


def _batches_in(data: Data, part: int, size: int) -> list[Batch]:
    inputs, labels = split_names(data)
    arrays = {name: data.numbers(name, part) for name in (*inputs, *labels)}
    counts = {name: len(array) if array.ndim else 0 for name, array in arrays.items()}
    if len(set(counts.values())) > 1 or not all(counts.values()):
        held = ", ".join(f"{count:,} in {name}" for name, count in counts.items())
        raise UsageError(
            f"{data.parts[part].name} has these numbers of examples: {held}. Put the examples first in each."
        )
    batches = []
    for start in range(0, counts[inputs[0]], size):
        rows = {name: array[start : start + size] for name, array in arrays.items()}
        batches.append(Batch({name: rows[name] for name in inputs}, {name: rows[name] for name in labels}))
    return batches


def batches_of(given: object) -> Batching:
    return Batching(list(itertools.islice(each_batch(open_data(given), _SIZE), _MOST_BATCHES)), own=False)
