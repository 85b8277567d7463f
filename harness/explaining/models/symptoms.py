"""Faults that a whole model shows on its own, when it is called in two ways that should agree."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ....cases.case import Case
from ....cases.dtypes import Array
from ....cases.thresholds import THRESHOLD
from ....implementations.programs.calling import Request
from ....implementations.programs.program import Tap
from ....reports.result import Cause
from ...judging.models.columns import largest_in
from ...running.calls import judge
from ...running.models.properties import (
    EXPERIMENTS,
    PADDED,
    against_itself,
    holds,
    is_told_lengths,
    reseeded,
    without_padding,
)
from ...running.models.trial import ModelTrial
from .suspect import cause_of

_MOST_PARTS = 4  # of a cache; those of further layers are like the first's


def taps_of(trial: ModelTrial, side: int, case: Case) -> list[Tap]:
    found = trial.sides[side].run(Request("tap", trial.callings_for(case)[side], trial.recipe.build(case))).found
    return found if isinstance(found, list) else []


def _trains(trial: ModelTrial, side: int) -> bool:
    return any(tap.kind == "training" for tap in taps_of(trial, side, trial.adapted(trial.space.fit(EXPERIMENTS[0]))))


def varies(trial: ModelTrial, side: int) -> Cause | None:
    if holds(reseeded(trial, side)) is not False:
        return None
    if _trains(trial, side):
        return cause_of(trial, side, "training-mode")
    if holds(against_itself(trial, side, "plain")):
        summary = "draws random numbers, so the same call gives different results"
        return cause_of(trial, side, "nondeterministic", summary=summary)
    # What cannot be reset may only seem to vary: after the same two calls, a leak gives the same result again.
    settled = against_itself(trial, side, "after-another")
    if holds(replace(settled, callings=(settled.callings[1],) * 2).pinned(steps=settled.space.pins.get("steps", 64))):
        return cause_of(trial, side, "state-leaks-between-calls")
    return cause_of(trial, side, "nondeterministic")


def keeps_state(trial: ModelTrial, side: int) -> Cause | None:
    if trial.sides[side].description.holds_state or holds(against_itself(trial, side, "after-another")) is not False:
        return None
    return cause_of(trial, side, "state-leaks-between-calls")


def order_matters(trial: ModelTrial, side: int) -> bool:
    return trial.space.pins.get("steps", 3) < 3 or not holds(against_itself(trial, side, "shuffled"))


def recurs_across_rows(trial: ModelTrial, side: int) -> bool:
    """For a side whose rows affect each other. A layer before the recurrence may still follow the steps."""
    return not order_matters(trial, side) or _rows_follow_each_other(trial, side)


def _rows_follow_each_other(trial: ModelTrial, side: int) -> bool:
    """Whether a change to one of three rows moves the next row, and never an earlier one."""
    if "batch" in trial.space.pins:
        return False
    problem = trial.recipe.build(trial.adapted(trial.space.fit(EXPERIMENTS[0], batch=4)))
    before, *changed = (
        trial.sides[side].run(Request("run", trial.callings[side], problem.part(rows=np.array(rows)))).outputs
        for rows in ((0, 1, 2), (3, 1, 2), (0, 3, 2))
    )
    names = [name for name, array in before.items() if array.shape[1] == 3 and all(name in one for one in changed)]
    moved = [
        [
            any(not np.array_equal(one[name][:, row], before[name][:, row], equal_nan=True) for name in names)
            for row in range(3)
        ]
        for one in changed
    ]
    return moved == [[True, True, True], [False, True, True]]


def mixes_rows(trial: ModelTrial, side: int) -> Cause | None:
    rows = against_itself(trial, side, "rows")
    if trial.space.pins.get("batch") == 1:
        return None
    if holds(rows) is not False:
        if not is_told_lengths(trial, side) or holds(rows, PADDED) is not False:
            return None
        summary = "has results that depend on the order of a batch's sequences, where their lengths differ"
        return cause_of(trial, side, "batch-leak", summary=summary, fix="undo the sorting by length on the way out")
    if trial.precision_of(side) == "int8" and holds(rows.judging(precision="int8")):
        summary = "quantises a batch with one scale, so each sequence's rounding depends on the others"
        return cause_of(trial, side, "reduced-precision", value="int8", summary=summary)
    if recurs_across_rows(trial, side):
        summary = "runs the recurrence across the batch, so that each sequence's results depend on its neighbours"
        return cause_of(trial, side, "axes-swapped", value="swapped", summary=summary)
    return cause_of(trial, side, "training-mode" if _trains(trial, side) else "batch-leak")


def reads_padding(trial: ModelTrial, side: int) -> Cause | None:
    if not trial.space.support.lengths or holds(without_padding(trial, side), PADDED) is not False:
        return None
    if not is_told_lengths(trial, side) or holds(against_itself(trial, side, "unmasked"), PADDED):
        return cause_of(trial, side, "lengths-ignored")
    if holds(against_itself(trial, side, "refilled"), PADDED) is False:
        both_ways = trial.sides[side].description.bidirectional
        return cause_of(trial, side, "reverse-over-padding" if both_ways else "lengths-ignored")
    if _short_rows_are_blank(trial, side):
        summary = "reads the last step of a padded batch, which is padding for every short sequence"
        return cause_of(trial, side, "final-state-at-padding", value="last-output", summary=summary)
    return cause_of(trial, side, "lengths-ignored", summary="has results that depend on the amount of padding")


def reads_blank_steps(trial: ModelTrial, side: int) -> bool:
    """Whether padding before a sequence changes its results, as it does where a mask was dropped."""
    return not is_told_lengths(trial, side) and holds(against_itself(trial, side, "shifted"), PADDED) is False


def _short_rows_are_blank(trial: ModelTrial, side: int) -> bool:
    """Whether part of some output of a short sequence is the same whatever that sequence holds."""
    own = against_itself(trial, side, "plain")
    first, second = (judge(own, own.space.fit(PADDED[0], seed=seed)) for seed in (1, 2))
    short = np.array(first.case.lengths or ()) < first.case.steps
    same = [
        first.got[name] == second.got[name] for name in first.got if name in second.got and len(first.got[name]) == 1
    ]
    return any(one.shape[1] == len(short) and one[0, short].all() and not one.all() for one in same)


def ignores_state(trial: ModelTrial, side: int) -> Cause | None:
    calling = trial.callings[side]
    own = against_itself(trial, side, "plain").limited(any_frame=False)
    if calling.form:
        if not holds(replace(own, callings=(calling, replace(calling, forgets=True)))):
            return _ignores_a_part(trial, side)
        ignored = [calling.form.state]
    elif not calling.frame or trial.space.pins.get("steps") == 1:
        ignored = _given_in_vain(trial, side)
    elif calling.state:
        without = {
            pair[1]: replace(calling, state=tuple(one for one in calling.state if one != pair))
            for pair in calling.state
        }
        ignored = [name for name, other in without.items() if holds(replace(own, callings=(calling, other)))]
    elif trial.sides[side].description.holds_state:
        return None
    else:
        summary = "takes one step at a time and has no state, so every step starts from zeros"
        fix = "export it with its state as further inputs and outputs, and feed that back"
        return cause_of(trial, side, "initial-state-ignored", value=[], summary=summary, fix=fix)
    summary = f"gives the same results whatever it is given as {' and '.join(ignored)}"
    return cause_of(trial, side, "initial-state-ignored", value=ignored, summary=summary) if ignored else None


def _ignores_a_part(trial: ModelTrial, side: int) -> Cause | None:
    """One of the cache's arrays counts for a single step, and not where a call has several."""
    calling, form = trial.callings[side], trial.callings[side].form
    if form is None or form.method or not trial.limits.any_frame:
        return None
    own = against_itself(trial, side, "plain").limited(any_frame=False)

    def is_ignored(place: int, frame: int) -> bool | None:
        plain = replace(calling, frame=frame)
        return holds(replace(own, callings=(plain, replace(plain, form=replace(form, blanked=place)))))

    if not any(is_ignored(place, 3) and is_ignored(place, 1) is False for place in range(_MOST_PARTS)):
        return None
    summary = f"ignores a part of what it is given as {form.state}, unless the call has just one step"
    fix = "start the scan over several steps from the cached state, as the code for one step does"
    return cause_of(trial, side, "initial-state-ignored", value=[form.state], summary=summary, fix=fix)


def _given_in_vain(trial: ModelTrial, side: int) -> list[str]:
    """The inputs for a state that change nothing when they are zeros instead."""
    problem, calling = trial.recipe.build(trial.adapted(trial.space.fit(EXPERIMENTS[0]))), trial.callings[side]
    states = {one.name for one in problem.inputs if one.role == "state" and one.is_drawn}
    before, ignored = trial.sides[side].run(Request("run", calling, problem)).outputs, []
    for feed in (feed for feed in calling.feeds if feed.source in states and before):
        zeros = replace(problem, values=problem.values | {feed.source: 0 * problem.values[feed.source]})
        after = trial.sides[side].run(Request("run", calling, zeros)).outputs
        if all(np.array_equal(array, after.get(name, [])) for name, array in before.items()):
            ignored.append(feed.name)
    return ignored


def is_causal(trial: ModelTrial, side: int) -> bool | None:
    """Whether the outputs of the first steps stay when later steps change; nothing if no output has steps."""
    own = against_itself(trial, side, "other-ending")
    outcome = judge(own, own.space.fit(EXPERIMENTS[0], steps=8))
    early = {name: len(array) // 2 for name, array in outcome.got.items() if len(array) > 1}
    for name, array in outcome.got.items():
        if array.dtype.kind in "iu" and len(array) != outcome.problem.steps:  # a decoder's tokens are no steps
            early.pop(name, None)
    same = [not (outcome.in_envelopes(name)[:n] > THRESHOLD).any() for name, n in early.items()]
    return all(same) if same else None


def crossed_states(trial: ModelTrial, side: int) -> list[tuple[Cause, Callable[[ModelTrial], ModelTrial]]]:
    """Each other way to feed the state back: the cause that it would show, and the trial with it."""
    calling, found = trial.callings[side], []
    fix = "return its states in the order that it takes them"
    if calling.form:
        cause = cause_of(
            trial,
            side,
            "state-order",
            summary=f"returns the parts of {calling.form.state} in another order than it takes them",
            fix=fix,
        )
        crossed = replace(calling.form, crossed=True)
        return [(cause, lambda one: one.calling(side, form=crossed))]
    inputs = {one.name: one for one in trial.recipe.inputs}
    shapes = {feed.name: inputs[feed.source].shape for feed in calling.feeds}
    for order in itertools.islice(itertools.permutations(given for _, given in calling.state), 1, 24):
        if all(shapes.get(new) == shapes.get(old) for new, (_, old) in zip(order, calling.state)):
            moved = [(returned, new) for new, (returned, old) in zip(order, calling.state) if new != old]
            summary = "returns " + " and ".join(f"the next {new} as {returned}" for returned, new in moved)
            flags = " ".join(f"--state {returned}={new}" for returned, new in moved)
            told = f"{fix}; or, if that is how you feed them back, add {flags}"
            cause = cause_of(trial, side, "state-order", value=dict(moved), summary=summary, fix=told)
            state = tuple((returned, new) for new, (returned, _) in zip(order, calling.state))
            found.append((cause, functools.partial(_fed_back, side, state)))
    return found  # type: ignore[return-value]


def _fed_back(side: int, state: tuple[tuple[str, str], ...], trial: ModelTrial) -> ModelTrial:
    calling = trial.callings[side]
    # What is compared as a state moves with it.
    moved = {old: new for old, given in calling.state for new, same in state if same == given and not trial.whose}
    readings = tuple(replace(reading, name=moved.get(reading.name, reading.name)) for reading in calling.readings)
    return trial.calling(side, state=state, readings=readings)


def only_size(trial: ModelTrial, side: int) -> tuple[Cause, dict[str, int]] | None:
    """The one length or batch size at which the trial agrees, if it fails on either side of that."""
    example = trial.space.fit(EXPERIMENTS[0], **trial.limits.example)

    def status(**sizes: int) -> str:
        return judge(trial, trial.space.fit(example, **sizes)).status

    def are_near(**sizes: int) -> bool:
        """Far cheaper than judging, which is left to the one size that passes this."""
        case = trial.adapted(trial.space.fit(example, **sizes))
        problem = trial.recipe.build(case)
        b = trial.sides[1].run(Request("run", trial.callings[1], problem)).outputs
        a = trial.sides[0].run(Request("run", trial.callings[0], problem)).outputs if b else {}
        share = 0.1 if trial.judged.precision else 1e-3
        return bool(a) and all(_is_near(array, b.get(name), share) for name, array in a.items())

    def around(name: str, size: int, *offsets: int) -> list[int]:
        """The sizes at those distances that the sides say they take."""
        return [n for n in (size + offset for offset in offsets) if n > 0 and trial.limits.size(name, n) == n]

    pins = {}
    for name, candidates in (("steps", range(2, 129)), ("batch", range(1, 65))):
        own = getattr(example, name)
        if name in trial.space.pins or (name == "steps" and trial.callings[side].frame):
            continue
        step = trial.limits.multiple.get(name, 1)
        nearby = around(name, own, step, 2 * step, -step, -2 * step)[:2]
        if all(are_near(**{name: n}) and status(**{name: n}) == "agreed" for n in nearby):
            continue
        if _ignores_size(trial, side, name) and "faulted" not in (status(**{name: n}) for n in nearby):
            continue
        # A long example is slow at every batch size, and its batch was seldom large.
        longest = 128 if name == "steps" else 4096 // example.steps
        tried = [own, *(n for n in candidates if n <= longest and trial.limits.size(name, n) == n)]
        near = (n for n in tried if n > (name == "steps") and are_near(**{name: n}))
        size = next((n for n in itertools.islice(near, 3) if status(**{name: n}) == "agreed"), None)
        others = [] if size is None else [status(**{name: n}) for n in around(name, size, -step, step, 2 * step)]
        # Many faults vanish at a size of 1, so that counts only if other sizes are refused.
        if size and "agreed" not in others and (size > 1 or "faulted" in others):
            pins[name], example = size, trial.space.fit(example, **{name: size})
    return (fixed_size(trial, side, pins), pins) if pins else None


def _ignores_size(trial: ModelTrial, side: int, name: str) -> bool:
    """Whether its rows stay the same alone, or its first steps without the later ones. That spares a long search."""
    if name == "batch":
        return bool(holds(against_itself(trial, side, "rows")))
    has_steps = all(reading.axes.time is not None for reading in trial.callings[side].readings)
    return has_steps and bool(holds(against_itself(trial, side, "prefix").unpadded()))


def _is_near(a: Array, b: Array | None, share: float) -> bool:
    return b is not None and a.shape == b.shape and np.allclose(a, b, 0, share * largest_in(a), True)


def fixed_size(trial: ModelTrial, side: int, pins: dict[str, int]) -> Cause:
    sizes = {"steps": "a length of {}", "batch": "a batch of {}"}
    summary = f"is right only for {' and '.join(sizes[name].format(size) for name, size in pins.items())}"
    return cause_of(trial, side, "fixed-size", value=pins, summary=summary)
