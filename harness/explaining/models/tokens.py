"""The first token in which two decoders differ, and whether the scores behind it were nearly tied."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import structs

from ....cases.dtypes import Array
from ....cases.models.problem import ModelProblem
from ....cases.thresholds import FILL, SHAKE, THRESHOLD
from ....implementations.programs.calling import Calling, Request
from ....implementations.programs.decoded import Decoded, first_difference, sequences_in
from ....implementations.programs.precision import STEPS
from ....implementations.programs.trees import decoded_in
from ....reports import tokens as wording
from ....reports.result import Token
from ....reports.words import output
from ...judging.outcome import Outcome
from ...running.models.trial import ModelTrial
from ...running.trial import Trial


@dataclass(frozen=True)
class FirstToken:
    token: Token
    finding: str


def first_token(trial: Trial, outcome: Outcome, name: str) -> FirstToken | None:
    """Return nothing unless the output is text or whole numbers, and differs again when the case is repeated."""
    problem = outcome.problem
    if not (isinstance(trial, ModelTrial) and isinstance(problem, ModelProblem)):
        return None
    if outcome.got[name].dtype.kind not in "iu" or not outcome.differing:
        return None
    callings, batch = trial.callings_for(outcome.case), len(problem.lengths)
    returned = [side.run(Request("run", calling, problem)).outputs for side, calling in zip(trial.sides, callings)]
    if any(np.ma.is_masked(outputs.get(name, 0)) for outputs in returned):
        return None
    in_a, in_b = (sequences_in(outputs, batch) for outputs in returned)
    # The rows of a list are judged as outputs of their own.
    labels = [name] if name in in_a else list(decoded_in(returned[0]))
    for label, row in itertools.product(labels, range(batch)):
        if label in in_b and in_a[label][row] != in_b[label][row]:
            a, b = in_a[label][row], in_b[label][row]
            token = token_of(trial, problem, row, a, b)
            where = output(label) + (f" of sequence {row}" if batch > 1 else "")
            parts = (
                _given_text(callings[0], problem),
                _finding(where, token, (a, b), outcome.whose),
                tie_of(trial, token),
            )
            return FirstToken(token, " ".join(filter(None, parts)))
    return None


def _given_text(calling: Calling, problem: ModelProblem) -> str:
    texts = [
        wording.excerpt(feed.spelling.text(problem.values[feed.source])) for feed in calling.feeds if feed.spelling
    ]
    return f"The input is {' and '.join(texts)}." if texts else ""


def _finding(where: str, token: Token, pair: tuple[Decoded, Decoded], whose: tuple[str, str]) -> str:
    a, b = map(wording.spelled, token.tokens)
    if len(pair[0]) == len(pair[1]) == 1:
        return f"{where} is {a} in {whose[0]}, and {b} in {whose[1]}."
    around = " against ".join(wording.excerpt(sequence, token.place) for sequence in pair)
    first = f"{wording.unit_of(pair[0])} {token.place}"
    return f"{where} first differs at {first}, which is {a} in {whose[0]}, and {b} in {whose[1]}: {around}."


def token_of(trial: ModelTrial, problem: ModelProblem, row: int, a: Decoded, b: Decoded) -> Token:
    """Describe where the sequences of one row part, with A's scores there if those can be seen."""
    place = first_difference(a, b)
    token = Token(sequence=row, place=place, tokens=(_at(a, place), _at(b, place)))
    if trial.is_of_one_model:
        return token
    for scores in _candidates(trial, problem.part(rows=np.array([row]))):
        if contest := _contest(scores, a, place, token.tokens[1]):
            chosen, rival, size = contest
            return structs.replace(token, scores=(chosen, rival), near_tie=_type_that_ties(trial, chosen - rival, size))
    return token


def tie_of(trial: ModelTrial, token: Token) -> str:
    is_assumed = token.near_tie not in (trial.space.dtype, trial.precision_of(0), trial.precision_of(1))
    return wording.tie(token, trial.sides[0].label, is_assumed)


def _at(sequence: Sequence[Any], place: int) -> str | int | None:
    if place >= len(sequence):
        return None
    token = sequence[place]
    return token if isinstance(token, str | int) else str(token)


def _candidates(trial: ModelTrial, alone: ModelProblem) -> Iterator[Array]:
    """Yield each tensor of A as [rows, classes], joined over its calls. Outputs come first, and then the latest."""
    side, calling = trial.sides[0], trial.callings[0]
    arrays = list(side.run(Request("run", calling, alone)).outputs.values())
    if not calling.frame:
        arrays += side.run(Request("call", calling, values=alone.values)).outputs.values()
    tensors = [[array] for array in arrays]
    taps = side.run(Request("tap", calling, alone)).found
    calls: dict[tuple[str, str, tuple[int, ...]], list[Array]] = {}
    for tap in taps if isinstance(taps, list) else ():
        if tap.name:
            calls.setdefault((tap.name, tap.kind, tap.values.shape), []).append(tap.values)
    for parts in (*tensors, *reversed(calls.values())):
        if parts[0].dtype.kind == "f" and parts[0].ndim and parts[0].shape[-1] > 1 and parts[0].size:
            yield np.concatenate([part.reshape(-1, part.shape[-1]) for part in parts])


def _contest(scores: Array, tokens: Decoded, place: int, rival: object) -> tuple[float, float, float] | None:
    """Return the winning score at that place, its rival's, and the size of the scores.

    Return nothing if the tokens were not chosen from these scores.
    """
    best = scores.argmax(axis=1).tolist()
    for rows, classes in _alignments(best, scores.shape[1], tokens, place):
        contests = []
        for row in rows:
            values = scores[row].astype(float)
            second = np.partition(values, -2)[-2]
            if len(rows) == 1 and classes.get(rival, best[row]) != best[row]:
                second = values[classes[rival]]
            size = np.abs(values[np.abs(values) < FILL]).max(initial=0)
            contests.append((float(values.max()), float(second), float(size)))
        if contests and np.isfinite(contests).all():
            return min(contests, key=lambda contest: contest[0] - contest[1])
    return None


def _alignments(best: list[int], width: int, tokens: Decoded, place: int) -> Iterator[tuple[range, dict[object, int]]]:
    """Yield the rows that may have decided the token at that place, with the class of each token that is known."""
    # A row for each token. The tokens may start with a mark, and the rows may go on to choose the end.
    for start in (0, 1):
        chosen = tokens[start:]
        is_long_enough = place >= start and len(best) >= len(chosen) and place - start < len(best)
        if is_long_enough and (classes := _classes(chosen, best[: len(chosen)], width)):
            yield range(place - start, place - start + 1), classes
    # CTC, which drops repeats and blanks. Any frame between the two neighbours may have decided.
    for blank in (0, width - 1):
        frames = [row for row, now in enumerate(best) if now != blank and (row == 0 or now != best[row - 1])]
        if len(frames) == len(tokens) and (classes := _classes(tokens, [best[row] for row in frames], width)):
            edges = [0, *frames, len(best), len(best)]
            yield range(edges[place], edges[place + 2]), classes


def _classes(tokens: Decoded, best: list[int], width: int) -> dict[object, int]:
    """Return the class of each token, or nothing if these classes do not spell the tokens."""
    if all(isinstance(token, int) for token in tokens):
        return {number: number for number in range(width)} if list(tokens) == best and best else {}
    classes: dict[object, int] = dict(zip(map(str, tokens), best))
    is_one_to_one = len(set(classes.values())) == len(classes) > 2
    return classes if is_one_to_one and [classes[str(token)] for token in tokens] == best else {}


def _type_that_ties(trial: ModelTrial, margin: float, size: float) -> str:
    """Return the finest type whose rounding can close the margin. A side that hides its weights may have any."""
    shares = {trial.space.dtype: STEPS[trial.space.dtype] * SHAKE / STEPS["float32"]}
    precisions = [trial.precision_of(side) for side in (0, 1)]
    if not any(precisions) and not trial.sides[1].description.weight_bytes:
        precisions = ["float16", "int8"]
    shares |= {precision: THRESHOLD * STEPS[precision] for precision in filter(None, precisions)}
    return next((precision for precision, share in shares.items() if margin <= share * size), "")
