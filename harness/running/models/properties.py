"""A model against itself, called in another way. `check` runs these, and the diagnosis of two models tries them."""

from collections.abc import Iterable
from dataclasses import replace

from ....cases.case import MODEL, Case
from ....cases.models.inputs import STEPS
from ....implementations.programs.calling import Experiment
from ...judging.models.evidence import Judged
from .calls import run_model
from .trial import ModelTrial

_WHOSE: dict[Experiment, tuple[str, str]] = {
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


def against_itself(trial: ModelTrial, side: int, experiment: Experiment) -> ModelTrial:
    calling, precision = trial.callings[side], trial.precision_of(side)
    given = trial.judged.precision if trial.judged.rounded_weights is None else ""
    judged = Judged(
        # A half type rounds differently at each size. A shared int8 scale is a cause of its own.
        precision=given or ("" if precision == "int8" else precision),
        noisy=0 if trial.judged.noisy == side else None,
        valid_steps_only=experiment in ("trimmed", "shifted", "refilled"),
    )
    copies = 0 if "batch" in trial.space.pins else trial.limits.size("batch", 2)
    return replace(
        trial.limited(garbage=is_told_lengths(trial, side)),
        space=replace(trial.space, support=replace(trial.space.support, padded=("right",))),
        sides=(trial.sides[side],) * 2,
        callings=(calling, replace(calling, experiment=experiment, copies=copies)),
        judged=judged,
        may_refuse=(0, 1),
        whose=_WHOSE[experiment],
    )


def reseeded(trial: ModelTrial, side: int) -> ModelTrial:
    """The side against the same call with other random numbers."""
    return against_itself(trial, side, "plain").calling(1, seed=1)


def is_told_lengths(trial: ModelTrial, side: int) -> bool:
    fed = {feed.source for feed in trial.callings[side].feeds}
    return any(one.role in ("lengths", "mask") and one.along == STEPS for one in trial.recipe.inputs if one.name in fed)


def without_padding(trial: ModelTrial, side: int) -> ModelTrial:
    """The side against itself on each sequence's real steps: cut off where the length is free, else moved."""
    if "steps" not in trial.space.pins:
        return against_itself(trial, side, "trimmed")
    return against_itself(trial, side, "refilled" if is_told_lengths(trial, side) else "shifted")


def holds(trial: ModelTrial, cases: Iterable[Case] = EXPERIMENTS) -> bool | None:
    """Whether a few cases agree; nothing if none could be judged."""
    statuses = set()
    for case in cases:
        outcome = run_model(trial, trial.space.fit(case))
        # An earlier experiment may have fed a runtime nonsense, and OpenVINO then gets one more call wrong.
        statuses.add(run_model(trial, outcome.case).status if outcome.status == "differed" else outcome.status)
        if "differed" in statuses:
            return False
    return True if "agreed" in statuses else None
