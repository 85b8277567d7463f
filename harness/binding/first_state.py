"""A state that only B asks for starts from zeros. Where A has an optional one, both also start from other values."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...cases.models.inputs import ModelInput
from ...implementations.names import key, named_as_state
from ...implementations.programs.calling import Calling, Feed, Request
from ...implementations.programs.trees import Path
from ..running.models.properties import holds
from ..running.models.trial import ModelTrial
from .abilities import usual_problem

_MOST_PARTS = 4
_CELL_STATE = re.compile(r"(^|[^a-z])(cx?|cell)(in)?([^a-z]|$)")


def with_a_first_state(trial: ModelTrial) -> ModelTrial | None:
    """The same models with B's states drawn, and given to A too. Nothing if A cannot take them."""
    in_a = {feed.source for feed in trial.callings[0].feeds}
    states = [one for one in trial.recipe.inputs if one.role == "state" and one.name not in in_a]
    if not 0 < len(states) <= _MOST_PARTS or any(calling.frame for calling in trial.callings):
        return None
    inputs = tuple(replace(one, starts_at_zero=False) if one in states else one for one in trial.recipe.inputs)
    drawn = replace(
        trial.forward(),
        name="with a first state",
        recipe=replace(trial.recipe, inputs=inputs),
        leading=(),
        notes=(),
        doubt="",
        is_sequel=True,
        has_controls=False,
    )
    fitting = [calling for calling in _ways_to_give(trial, states) if _changes_nothing(trial, calling)]
    trials = [replace(drawn, callings=(calling, drawn.callings[1])) for calling in fitting]
    # A guess never decides: it is the order on which the two agree, if there is one.
    return next((candidate for candidate in trials if holds(candidate)), next(iter(trials), None))


def _ways_to_give(trial: ModelTrial, states: list[ModelInput]) -> Iterator[Calling]:
    """As A's optional arguments, one each; or as a tuple in one of them."""
    calling = trial.callings[0]
    given = {feed.path[0] for feed in calling.feeds}
    specs = trial.sides[0].description.inputs
    spare = [spec.name for spec in specs if spec.optional and spec.name not in given and named_as_state(spec.name)]
    for order in _orders(states):
        places: list[list[Path]] = [[(name,) for name in spare]] if len(spare) == len(order) else []
        places += [[(name, place) for place in range(len(order))] for name in spare]
        for paths in places:
            feeds = (Feed(".".join(map(str, path)), one.name, "float32", path) for one, path in zip(order, paths))
            yield replace(calling, feeds=(*calling.feeds, *feeds))


def _orders(states: list[ModelInput]) -> list[tuple[ModelInput, ...]]:
    """Every framework has h before c. Where the names do not tell which is which, each order is tried."""
    cells = [one for one in states if _CELL_STATE.search(key(one.name))]
    if len(states) == 2 and len(cells) == 1:
        return [tuple(sorted(states, key=cells.__contains__))]
    return list(itertools.permutations(states))


def _changes_nothing(trial: ModelTrial, calling: Calling) -> bool:
    """Whether A, given zeros in this way, returns what it does without them."""
    problem = usual_problem(trial)
    plain, given = (trial.sides[0].run(Request("run", way, problem)).outputs for way in (trial.callings[0], calling))
    if not given or plain.keys() != given.keys():
        return False
    return all(plain[name].shape == given[name].shape and np.allclose(plain[name], given[name]) for name in plain)
