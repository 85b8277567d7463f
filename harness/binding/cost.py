"""What a case of whole models costs, so that a heavy model can be given fewer of them."""

import functools
import math
from dataclasses import replace

from ...cases.case import MODEL, Case
from ...implementations.programs.calling import Request
from ..running.models.trial import ModelTrial

_WORTH_COUNTING = 1e7  # weights times the places of one example


def with_cost(trial: ModelTrial) -> ModelTrial:
    """Counting takes a call, so it is done on demand."""
    return replace(trial, products_in_a_place=functools.cache(functools.partial(_products_in_a_place, trial)))


def _products_in_a_place(trial: ModelTrial) -> float:
    """The multiplications for each step of each row, and for each place of any other free axis.

    In a plain recurrent model every weight acts once there. Strides make that less, and upsampling makes it more.
    """
    case = trial.adapted(trial.space.fit(Case(MODEL, trial.limits.usual["steps"], 1)))
    places = math.prod(trial.recipe.sizes(case).values())
    # Whole numbers are not among a side's weights, so a quantised model may weigh next to nothing.
    if trial.weight_count * places < _WORTH_COUNTING and not any(side.description.precision for side in trial.sides):
        return trial.weight_count
    for side, calling in zip(trial.sides, trial.callings):
        products = side.run(Request("products", calling, trial.recipe.build(case))).found
        if isinstance(products, int) and products:
            return products / places
    return trial.weight_count / trial.limits.smallest.get("steps", 1) / trial.recipe.frame
