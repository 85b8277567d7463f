"""A gap that begins just past a chunk, or shows only where the last chunk is not full."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

from ....cases.models.coverage import CHUNKS
from ....cases.thresholds import THRESHOLD
from ...running.calls import judge
from ...running.models.properties import EXPERIMENTS
from ...running.models.trial import ModelTrial
from ...running.tally import Tally
from .suspect import Suspect, cause_of

_JUMP = 4 * THRESHOLD  # a gap that has only grown with the length does not pass from rounding to this in one step


def boundary(trial: ModelTrial, tally: Tally) -> Iterator[Suspect]:
    if "steps" in trial.space.pins or any(calling.frame for calling in trial.callings):
        return
    shortest = min((outcome.case.steps for outcome in (*tally.differing, *tally.faulted)), default=0)

    @functools.cache
    def gap(steps: int) -> float:
        outcome = judge(trial, trial.space.fit(EXPERIMENTS[0], steps=steps, batch=2))
        return float("inf") if outcome.failures else outcome.gap

    step = trial.limits.multiple.get("steps", 1)
    for chunk in (chunk for chunk in CHUNKS if chunk >= step and chunk <= 2 * max(shortest, 64)):
        if gap(chunk) > THRESHOLD or max(gap(chunk + step), gap(chunk + 2 * step)) < _JUMP:
            continue
        if gap(2 * chunk) <= THRESHOLD and gap(3 * chunk) <= THRESHOLD:
            chunk = _smallest_chunk(chunk, step, gap)
            summary = f"is right for whole chunks of {chunk} steps, and not where a shorter chunk comes last"
            fix = f"treat the last chunk like the others: pad it to {chunk} steps that leave the state as it is"
            yield _suspect(trial, chunk, summary, fix, multiple={**trial.limits.multiple, "steps": chunk})
        elif gap(chunk - step) <= THRESHOLD or chunk == step:
            summary = f"is right for up to {chunk} steps, and not past them"
            fix = f"check what one chunk of {chunk} steps hands to the next: its state, and that state's decay"
            yield _suspect(trial, chunk, summary, fix, largest={**trial.limits.largest, "steps": chunk})
        return


def _smallest_chunk(chunk: int, step: int, gap: Callable[[int], float]) -> int:
    """A short last chunk may leave too faint a gap to be found first. Every multiple of the true chunk agrees."""
    while (half := chunk // 2) >= max(step, 2) and all(gap(times * half) <= THRESHOLD for times in (1, 3, 5)):
        chunk = half
    return chunk


def _suspect(trial: ModelTrial, chunk: int, summary: str, fix: str, **limits: object) -> Suspect:
    cause = cause_of(trial, 1, "chunk-boundary", value=chunk, summary=summary, fix=fix)
    return Suspect(cause, lambda one: replace(one.limited(drawn_only=True, **limits), leading=()))
