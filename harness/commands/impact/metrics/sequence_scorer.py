"""Scoring decoders: a text or a list of tokens for each example, whose length is part of the answer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .....cases.dtypes import Array
from .....cases.errors import UsageError
from .....implementations.programs.decoded import Decoded
from .....reports import words
from .....reports.impact.scores import ERROR_RATES, TITLES, Scoring
from .closeness import Measure
from .error_rates import edits, units
from .scorer import scorings

# With so many errors, A may well be held against other symbols than it decodes. A drop would then never show.
_MISREAD = 0.9


@dataclass(frozen=True)
class SequenceScores:
    runs: list[Scoring]
    measures: list[Measure]
    metric: str  # the error rate of B against A
    rate: float
    edits: Array  # [examples], from A to B
    reading: str


def score_sequences(
    output: str,
    models: dict[str, list[Decoded]],
    labels: list[Decoded] | None,
    metric: str | None,
    seed: int = 0,
) -> SequenceScores:
    """`models` has each model's sequence for each example, A's first."""
    sequences = list(models.values())
    flips = np.array([[own != first for own, first in zip(other, sequences[0])] for other in sequences])
    everything, count = np.ones(flips.shape[1], bool), flips.shape[1]
    measures = [Measure("flipped", output, float(flips[1].mean()), flips[1] / count, everything)]
    sequences, labels = _in_one_form(output, sequences, labels, metric)
    rate = metric if metric in ERROR_RATES else _usual_rate(labels or sequences[0])
    assert rate is not None
    from_a, lengths = _errors(sequences[0], sequences[1], rate)
    against_a = float(from_a.sum() / max(lengths.sum(), 1))
    flipped = flips.mean(axis=1).tolist()
    if labels is None:
        runs = [Scoring(name=name, flipped=share) for name, share in zip(models, flipped)]
        return SequenceScores(runs, measures, rate, against_a, from_a, "")
    metric = metric or rate
    errors = np.stack([_errors(labels, own, metric)[0] for own in sequences])
    lengths = _errors(labels, labels, metric)[1]
    _check_labels(output, errors[0], lengths, metric)
    lost = (errors[1] - errors[0]) / lengths.sum()
    measures.append(Measure("drop", output, float((errors[1] - errors[0]).sum() / lengths.sum()), lost, everything))
    shares = lengths - errors if metric == "accuracy" else errors
    runs = scorings(list(models), metric, shares, lengths, flipped, seed)
    reading = f"The {TITLES[metric]} is that of {words.output(output)} against the labels, "
    reading += f"over {words.counted(count, 'sequence')}."
    return SequenceScores(runs, measures, rate, against_a, from_a, reading)


def _in_one_form(
    output: str, sequences: list[list[Decoded]], labels: list[Decoded] | None, metric: str | None
) -> tuple[list[list[Decoded]], list[Decoded] | None]:
    """Make texts of lists of strings where texts are wanted, and make tokens of labels such as "3 14 15"."""
    if metric not in (None, "accuracy", *ERROR_RATES):
        raise UsageError(
            f"--metric {metric} does not fit {words.output(output)}, which holds decoded sequences. "
            "Use wer, cer, ter or accuracy."
        )
    tokens = [token for row in sequences[0] if not isinstance(row, str) for token in row]
    is_text = all(isinstance(row, str) for row in sequences[0])
    has_text_labels = labels is not None and isinstance(labels[0], str)
    are_characters = all(isinstance(token, str) and len(token) == 1 for token in tokens)
    are_spaced = " " not in tokens and any(" " in label for label in labels or ())
    if metric in ("cer", "wer") and not all(isinstance(token, str) for token in tokens):
        raise UsageError(f"--metric {metric} needs text, and {words.output(output)} holds ids. Use --metric ter.")
    if not is_text and (metric in ("cer", "wer") or (has_text_labels and are_characters and not are_spaced)):
        separator = "" if are_characters and not are_spaced else " "
        return [[_joined(row, separator) for row in own] for own in sequences], _as_texts(labels)
    if is_text:
        return sequences, _as_texts(labels)
    if has_text_labels:
        as_strings: list[list[Decoded]] = [[list(map(str, row)) for row in own] for own in sequences]
        return as_strings, [str(label).split() for label in labels or ()]
    return sequences, labels


def _joined(row: Decoded, separator: str) -> str:
    return row if isinstance(row, str) else separator.join(map(str, row))


def _as_texts(labels: list[Decoded] | None) -> list[Decoded] | None:
    return None if labels is None else [_joined(label, " ") for label in labels]


def _usual_rate(references: Sequence[Decoded]) -> str:
    if not isinstance(references[0], str):
        return "ter"
    return "wer" if any(" " in str(text).strip() for text in references) else "cer"


def _errors(references: Sequence[Decoded], found: Sequence[Decoded], metric: str) -> tuple[Array, Array]:
    """Return the edits and the reference's length, for each example."""
    pairs = [(units(reference, metric), units(own, metric)) for reference, own in zip(references, found)]
    errors = [edits(*pair) if pair[0] != pair[1] else 0 for pair in pairs]
    return np.array(errors, float), np.array([len(reference) for reference, _ in pairs], float)


def _check_labels(output: str, errors_of_a: Array, lengths: Array, metric: str) -> None:
    if not lengths.sum():
        raise UsageError("Every label is empty, so there is no error rate. Save the right sequence for each example.")
    if (share := errors_of_a.sum() / lengths.sum()) > _MISREAD:
        raise UsageError(
            f"A's {words.output(output)} has {share:.0%} errors against the labels, so they may have been misread, and "
            "no drop is shown. Do they use the model's ids, its upper or lower case, and the order of the examples?"
        )
