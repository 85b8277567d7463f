"""`impact` for decoders: gather each example's sequence, score them, and show where B's part from A's."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from .....cases.case import Case
from .....cases.dtypes import Array
from .....cases.errors import UsageError
from .....cases.models.inputs import STEPS
from .....cases.models.problem import ModelProblem
from .....cases.problem import Outputs
from .....implementations.programs.calling import FURTHER
from .....implementations.programs.decoded import Decoded, sequences_in
from .....implementations.programs.trees import decoded_in
from .....reports.impact.decoding import Decoding, Parting
from .....reports.impact.scores import ERROR_RATES
from .....reports.tokens import excerpt
from ....explaining.models.tokens import tie_of, token_of
from ....judging.models.sequences import differ_in_length
from ....running.models.trial import ModelTrial
from ..metrics.closeness import Closeness, Measure
from ..metrics.labels import MARKS
from ..metrics.scorer import Scored
from ..metrics.sequence_scorer import SequenceScores, score_sequences
from ..metrics.shifts import MOVED
from ..metrics.task import Asked
from .examples import Examples

Shapes = dict[str, list[int | str]]


@dataclass(frozen=True)
class Batch:
    case: Case
    problem: ModelProblem
    rows: Array  # the places of its examples, in the order of the data
    outputs: list[Outputs]  # of each model, as [steps, batch, everything else]


def decoded_outputs(batch: Batch, shapes: Shapes, examples: Examples, asked: Asked) -> list[str]:
    """Name the outputs that this batch shows to be decoded sequences, and not a class for each step or example."""
    a = batch.outputs[0]
    if asked.metric not in ERROR_RATES and not any(array.dtype.kind in "iu" for array in a.values()):
        return []
    labels = examples.labels_at(batch.case.seed, 1) if examples.labels else None
    has_numbers_as_labels = labels is not None and labels.dtype.kind != "U"
    has_floats = not asked.output and any(array.dtype.kind == "f" for array in a.values())
    found = []
    for name, rows in sequences_in(a, len(batch.problem.lengths)).items():
        if name == FURTHER or asked.output not in (None, name):
            continue
        if name in decoded_in(a):
            # Labels that are numbers belong to the scores beside a text.
            is_decoded = not (isinstance(rows[0], str) and has_floats and has_numbers_as_labels)
        else:
            is_decoded = _has_a_length_of_its_own(batch, name, shapes.get(name, []))
            is_decoded |= labels is not None and not has_floats and 1 < len(rows[0]) != labels.size
        if is_decoded or asked.metric in ERROR_RATES:
            found.append(name)
    if asked.metric in ERROR_RATES and not found:
        raise UsageError(
            f"--metric {asked.metric} needs an output of text or ids, and {asked.output or 'each output'} holds other "
            "numbers. Name a function that runs the model and decodes, as in decode.py:original."
        )
    return found


def _has_a_length_of_its_own(batch: Batch, name: str, usual_shape: list[int | str]) -> bool:
    a, b = (outputs.get(name) for outputs in batch.outputs[:2])
    assert a is not None
    if b is not None and differ_in_length(a, b):
        return True
    # torch leaves out the steps that are padding in every row.
    steps = batch.problem.steps, int(batch.problem.lengths.max())
    usual = [math.prod(count if size == STEPS else int(size) for size in usual_shape) for count in steps]
    return a[:, 0].size not in usual


@dataclass
class _Padding:
    """The tokens that only fill up the rows of an array."""

    tokens: set[float]
    learnt: set[float] = field(default_factory=set)

    def learn(self, rows: Sequence[Decoded]) -> None:
        """A token pads if it ends two rows, is repeated at the end of one, and no other token ever follows it."""
        if len(rows) < 2 or len({len(row) for row in rows}) > 1 or len(rows[0]) < 2 or isinstance(rows[0], str):
            return
        array = np.array(rows)
        for token in set(array[:, -1].tolist()) if array.dtype.kind in "iu" else ():
            is_token = array == token
            only_at_the_end = not (is_token[:, :-1] & ~is_token[:, 1:]).any()
            if only_at_the_end and is_token[:, -2].any() and is_token[:, -1].sum() > 1 and not is_token[:, 0].all():
                self.learnt.add(token)

    def without(self, row: Decoded) -> Decoded:
        if isinstance(row, str):
            return row
        end = len(row)
        while end and self._pads(row[end - 1]):
            end -= 1
        return row[:end]

    def _pads(self, token: object) -> bool:
        return token in self.tokens or token in self.learnt or (isinstance(token, float) and math.isnan(token))


class _Gathered:
    """Each model's sequence for each example that counts."""

    def __init__(self, name: str, names: Sequence[str], examples: Examples, asked: Asked, shapes: Shapes) -> None:
        self.name, self._examples, self._asked, self._shapes = name, examples, asked, shapes
        self.models: dict[str, list[Decoded]] = {model: [] for model in names}
        self.labels: list[Decoded] = []
        self.places: list[tuple[int, Case, int]] = []  # the example's number, its batch, and its row there
        self.padding = _Padding(set(MARKS if asked.ignore is None else asked.ignore))
        self.closeness: dict[str, Closeness] = {}

    def add(self, batch: Batch) -> None:
        case, count, size = batch.case, len(batch.rows), len(batch.problem.lengths)
        found = [self._sequences(model, outputs, size) for model, outputs in zip(self.models, batch.outputs)]
        labels = self._labels(case.seed, count)
        real = self._examples.real(case.seed, count, batch.problem.steps)
        if self._asked.ignore is None:
            self.padding.learn(found[0])
            self.padding.learn(labels)
        kept = np.ones(count, bool) if real is None else real.reshape(count, -1).any(axis=1)
        for place in np.flatnonzero(kept).tolist():
            row = int(batch.rows[place])
            self.places.append((case.seed + place, case, row))
            self.labels += labels[place : place + 1]
            for gathered, own in zip(self.models.values(), found):
                gathered.append(own[row] if real is None else self._real_steps(own[row], real[place]))
        self._add_closeness(batch, batch.rows[kept])

    def _sequences(self, model: str, outputs: Outputs, size: int) -> list[Decoded]:
        if sequences := sequences_in(outputs, size).get(self.name):
            return sequences
        if any(self.name in (name, name.rpartition(".")[0]) and array.size for name, array in outputs.items()):
            raise UsageError(
                f"{model} returns no text or ids for each example in {self.name}. Compare the models first."
            )
        return [[]] * size  # an empty list beside other outputs

    def _labels(self, start: int, count: int) -> list[Decoded]:
        if not self._examples.labels:
            return []
        rows = self._examples.labels_at(start, count).reshape(count, -1)
        if rows.dtype.kind in "US":
            return [" ".join(row).strip() for row in rows.astype(str).tolist()]
        return list(rows.tolist())

    def _real_steps(self, sequence: Decoded, real: Array) -> Decoded:
        if isinstance(sequence, str) or STEPS not in self._shapes.get(self.name, []) or len(sequence) != real.size:
            return sequence
        return [token for token, is_real in zip(sequence, real.ravel()) if is_real]

    def _add_closeness(self, batch: Batch, rows: Array) -> None:
        """Scores or an embedding beside the tokens can still be held to a cosine or an SNR."""
        a, b = batch.outputs[:2]
        for name, array in a.items():
            if array.dtype.kind == "f" and array.size and array.shape[1] == len(batch.problem.lengths) and rows.size:
                other = b[name].swapaxes(0, 1)[rows] if name in b and b[name].shape == array.shape else None
                real = (
                    batch.problem.real.T[rows, :, None]
                    if len(array) == batch.problem.steps
                    else np.ones((1, 1, 1), bool)
                )
                closeness = self.closeness.setdefault(name, Closeness(name, has_steps=len(array) > 1))
                closeness.add(array.swapaxes(0, 1)[rows], other, real)


def score_decoders(
    batches: Iterable[Batch],
    outputs: list[str],
    names: Sequence[str],
    examples: Examples,
    asked: Asked,
    shapes: Shapes,
    trial: ModelTrial,
    seed: int,
) -> Scored:
    if len(outputs) > 1:
        raise UsageError(f"{' and '.join(outputs)} are both decoded. Say which to score, as in --output {outputs[0]}.")
    gathered = _Gathered(outputs[0], names, examples, asked, shapes)
    for batch in batches:
        gathered.add(batch)
    if not gathered.places:
        raise UsageError(f"Nothing is left to score: all of {gathered.name} is padding.")
    models = {name: list(map(gathered.padding.without, rows)) for name, rows in gathered.models.items()}
    labels = list(map(gathered.padding.without, gathered.labels)) or None
    notes = [
        f"A final run of {token} was taken for padding. To score it, add --ignore none."
        for token in gathered.padding.learnt
    ]
    try:
        scores = score_sequences(gathered.name, models, labels, asked.metric, seed)
    except UsageError as misfit:
        if not examples.labels_are_folders or asked.needs_labels:
            raise
        scores = score_sequences(gathered.name, models, None, asked.metric, seed)
        notes.append(f"The folders' names were not used as labels. If they are labels: {misfit}")
    numbers = np.array([number for number, _, _ in gathered.places])
    measures = list(scores.measures)
    for closeness in gathered.closeness.values() if not asked.output else ():
        measures += closeness.measures()
    return Scored(
        gathered.name,
        scores.runs,
        [],
        [],
        reading=scores.reading,
        notes=notes,
        measures=[_over_all(measure, numbers, examples.rows.count) for measure in measures],
        decoding=_decoding(gathered, scores, examples, trial),
    )


def _over_all(measure: Measure, numbers: Array, count: int) -> Measure:
    """Give the examples that were left out their places again."""
    by_example, counted = np.full(count, np.nan), np.zeros(count, bool)
    if len(measure.by_example) == len(numbers):
        by_example[numbers], counted[numbers] = measure.by_example, measure.counted
    return Measure(measure.name, measure.output, measure.value, by_example, counted)


def _decoding(gathered: _Gathered, scores: SequenceScores, examples: Examples, trial: ModelTrial) -> Decoding:
    in_a, in_b = list(gathered.models.values())[:2]
    differing = np.flatnonzero(scores.measures[0].by_example)
    partings = []
    for place in differing[np.argsort(-scores.edits[differing], kind="stable")][:MOVED].tolist():
        (number, case, row), a, b = gathered.places[place], in_a[place], in_b[place]
        token = token_of(trial, trial.recipe.build(case), row, a, b)
        shown = excerpt(a, token.place), excerpt(b, token.place)
        name = examples.rows.name_of(number)
        partings.append(Parting(example=number, name=name, token=token, excerpts=shown, tie=tie_of(trial, token)))
    return Decoding(
        metric=scores.metric, rate=scores.rate, sequences=len(in_a), differing=len(differing), worst=partings
    )
