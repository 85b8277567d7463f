"""What every run of a study has in common: the split, the sizes, the start and the batches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .....cases.case import Case
from .....cases.dtypes import Array
from .....cases.errors import UsageError
from .....cases.space import Space
from .....reports.result import Cause
from ....opening.side import Side
from ....settings import Settings
from .classifier import Classifier, Parameters
from .data import Dataset, split

_HIDDEN, _BATCH = 16, 128


@dataclass(frozen=True)
class Plan:
    classifier: Classifier
    start: Parameters
    training: Dataset
    held_out: Dataset
    batches: Array  # [updates, B]: rows of `training`


def make_plan(
    sides: Sequence[Side],
    cell: str,
    causes: Sequence[Cause],
    data: Dataset,
    settings: Settings,
    updates: int | None,
    stream: np.random.RandomState,
) -> Plan:
    training, held_out = split(data, stream)
    support = sides[0].support[cell] & sides[1].support[cell]
    _, steps, features = data.x.shape
    # A side that swaps the axes and also takes a state or lengths for each sequence runs only where T = B.
    swapping = [cause.side for cause in causes if cause.switches.get("axes") == "swapped"]
    square = any(s.label in swapping and (s.support[cell].state or s.support[cell].lengths) for s in sides)
    space = Space(cell, settings.dtype or "float32", support, {**settings.pins, "steps": steps, "input": features})
    shape = space.fit(Case(), batch=steps if square else min(_BATCH, len(training)), hidden=_HIDDEN)
    if square and shape.batch != steps:
        step = "Drop --pin batch." if "batch" in settings.pins else "That is too large; use shorter sequences."
        raise UsageError(f"{swapping[0]} swaps the axes, so it needs {steps:,} sequences of {steps:,} steps. {step}")
    classifier = Classifier(shape, support.lengths)
    # Ten passes over a small data set, which more would only overfit.
    updates = updates or int(np.clip(10 * len(training) // shape.batch, 60, 240))
    batches = _batches(len(training), updates, shape.batch, stream)
    return Plan(classifier, classifier.initial(stream), training, held_out, batches)


def _batches(sequences: int, updates: int, size: int, stream: np.random.RandomState) -> Array:
    """[updates, size]: one shuffled pass over the data after another."""
    passes = [stream.permutation(sequences) for _ in range(-(-updates * size // sequences))]
    return np.concatenate(passes)[: updates * size].reshape(updates, size)
