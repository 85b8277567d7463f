"""The plan for two whole models."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from ....cases.case import MODEL
from ....cases.errors import Unavailable, UsageError
from ....cases.traps import find_case
from ...binding.binding import Binding, bind, transposed
from ...binding.first_state import with_a_first_state
from ...binding.probe import Obstacle
from ...binding.streaming import with_state_fed_back
from ...explaining.models.explain import explain_models
from ...opening.side import Side
from ...running.models.properties import holds
from ...running.models.trial import ModelTrial
from ...settings import Settings
from .plan import Plan, whole_replay_line


def plan_whole(sides: Sequence[Side], settings: Settings) -> Plan | Obstacle:
    """With trials for each pair of entry points."""
    names = [side.description.entry_points for side in sides]
    if max(map(len, names)) < 2:
        binding = bind(sides, settings)
        return binding if isinstance(binding, Obstacle) else plan_bound(binding, settings)
    pairs = [(name, name) for name in names[0] if name in names[1]] or [_best_pair(sides, settings)]
    plans = []
    for pair in pairs:
        binding = _bound_at(sides, pair, settings, data_must_fit=pair == pairs[0])
        if isinstance(binding, Obstacle):
            return Obstacle(f"In the signature {pair[0] or pair[1]}: {binding.reason}")
        name = " vs ".join(dict.fromkeys(filter(None, pair)))
        plans.append(plan_bound(replace(binding, trial=replace(binding.trial, name=f"signature {name}")), settings))
    plan = replace(plans[0], trials=[trial for one in plans for trial in one.trials])
    for k, side in enumerate(sides):
        if left := ", ".join(name for name in names[k] if name not in [pair[k] for pair in pairs]):
            said = f"Only {side.label} has the signature {left}, which did not run."
            # A format without signatures cannot have lost one.
            plan = replace(plan, doubt=said) if names[1 - k] else replace(plan, notes=[*plan.notes, said])
    return plan


def _bound_at(
    sides: Sequence[Side], pair: tuple[str, str], settings: Settings, data_must_fit: bool
) -> Binding | Obstacle:
    at = [side.described_again(name) for side, name in zip(sides, pair)]
    try:
        return bind(at, settings, pair)
    except UsageError:
        if data_must_fit:
            raise
        return bind(at, replace(settings, data=None, bind=(), state=(), hop=None, frame=None), pair)


def _best_pair(sides: Sequence[Side], settings: Settings) -> tuple[str, str]:
    """Where no names tell: the first on which the sides agree, or else the first on which they run."""
    first, second = (side.description.entry_points or ("",) for side in sides)
    pairs, running = [(a, b) for a in first for b in second], []
    for pair in pairs:
        try:
            binding = _bound_at(sides, pair, settings, data_must_fit=True)
        except (UsageError, Unavailable):
            continue
        if isinstance(binding, Binding) and agree(binding.trial):
            return pair
        running += [pair] if isinstance(binding, Binding) else []
    return (running or pairs)[0]


def agree(trial: ModelTrial) -> bool:
    """On a few cases, and in their outputs alone."""
    return bool(holds(trial.forward()))


def plan_bound(binding: Binding, settings: Settings) -> Plan:
    trial = replace(binding.trial, replay=whole_replay_line(binding.trial.sides, settings))
    trials = [_explained_by(trial, functools.cache(lambda: transposed(binding, settings)))]
    if sequel := with_state_fed_back(trial) or with_a_first_state(trial):
        name = sequel.name if trial.name == "whole model" else f"{trial.name}, {sequel.name}"
        trials.append(_explained_by(replace(sequel, name=name), list))
    if settings.case and (case := find_case(settings.case)).cell == MODEL:
        trials = [replace(one, cases=(case,), explains=False, is_sequel=False) for one in trials]
    return Plan(trial.sides, trials, scope="whole", binding=binding.links)


def _explained_by(trial: ModelTrial, others: Callable[[], list[ModelTrial]]) -> ModelTrial:
    return replace(trial, explain=functools.partial(explain_models, others), stops_early=True)
