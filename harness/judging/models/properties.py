"""A model against itself, called in another way. `check` runs these, and the diagnosis of two models tries them."""

from collections.abc import Iterable
from dataclasses import replace

from ....cases.case import MODEL, Case
from ....implementations.programs.calling import Way
from ..calls import judge, outcomes
from .trial import ModelTrial

_WHOSE: dict[Way, tuple[str, str]] = {
    "plain": ("one call", "the same call again"),
    "again": ("a first call", "the same call after it"),
    "after-another": ("a first call", "the same call after another"),
    "rows": ("a batch", "that sequence in another batch"),
    "trimmed": ("a padded batch", "that sequence without its padding"),
    "shifted": ("a sequence padded on the right", "the same padded on the left"),
    "refilled": ("a padded batch", "the same with other values in the padding"),
    "unmasked": ("a padded batch", "the same with full lengths"),
    "shuffled": ("a sequence", "the same with its steps in another order"),
    "prefix": ("a whole sequence", "its first half"),
    "other-ending": ("a sequence", "the same with another second half"),
}
EXPERIMENTS = tuple(Case(MODEL, 6, 3, seed=7201 + k) for k in range(3))
PADDED = tuple(Case(MODEL, 6, 3, lengths=lengths, seed=7301) for lengths in ((3, 6, 2), (4, 1, 6)))


def against_itself(trial: ModelTrial, side: int, way: Way) -> ModelTrial:
    calling, precision = trial.callings[side], trial.precisions[side]
    return replace(
        trial,
        sides=(trial.sides[side],) * 2,
        callings=(calling, replace(calling, way=way, copies=0 if "batch" in trial.space.pins else 2)),
        precisions=(precision,) * 2,
        holds_state=(trial.holds_state[side],) * 2,
        # A half type rounds differently at each size. A shared int8 scale is a cause of its own.
        precision=trial.precision or ("" if precision == "int8" else precision),
        noisy=0 if trial.noisy == side else None,
        gradients=False,
        garbage=any(
            one.role in ("lengths", "mask") for one in trial.recipe.inputs if one.name in _sources(trial, side)
        ),
        valid_steps_only=way in ("trimmed", "shifted", "refilled"),
        may_refuse=((0,), (1,), (0, 1)),
        misordered={},
        whose=_WHOSE[way],
    )


def _sources(trial: ModelTrial, side: int) -> set[str]:
    return {feed.source for feed in trial.callings[side].feeds}


def is_told_lengths(trial: ModelTrial, side: int) -> bool:
    return against_itself(trial, side, "plain").garbage


def without_padding(trial: ModelTrial, side: int) -> ModelTrial:
    """The side against itself on each sequence's real steps: cut off where the length is free, else moved."""
    if "steps" not in trial.space.pins:
        return against_itself(trial, side, "trimmed")
    return against_itself(trial, side, "refilled" if is_told_lengths(trial, side) else "shifted")


def holds(trial: ModelTrial, cases: Iterable[Case] = EXPERIMENTS) -> bool | None:
    """Whether a few cases agree; nothing if none could be judged."""
    statuses = set()
    for outcome in outcomes((trial, trial.space.fit(case)) for case in cases):
        # An earlier experiment may have fed a runtime nonsense, and OpenVINO then gets one more call wrong.
        statuses.add(judge(trial, outcome.case).status if outcome.status == "differed" else outcome.status)
        if "differed" in statuses:
            return False
    return True if "agreed" in statuses else None
