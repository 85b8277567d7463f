"""Suspects among the weights: B is lent A's values where its own differ."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from msgspec import structs

from ....cases.dtypes import Array
from ....cases.problem import Outputs
from ....implementations.layers.layer import all_weights
from ....implementations.layers.tensors import Found
from ....implementations.programs.calling import Lent, Request
from ....implementations.weights.by_value import Mismatch, compare_by_value
from ....implementations.weights.likeness import is_among, pooled, transpositions
from ....reports.result import Cause
from ...running.models.trial import ModelTrial
from ...running.tally import Tally
from .suspect import Suspect, cause_of

IN_LAYERS = "recurrent"  # as a cause's value: comparing the layers may well name a convention for it
_NAMED = 3
_RELATED = 0.9  # a correlation


def _recurrent(trial: ModelTrial, side: int, weights: Outputs) -> set[str]:
    found = trial.sides[side].run(Request("layers", trial.callings[side])).found
    held = all_weights(found.layers) if isinstance(found, Found) else ()
    pool = pooled({f"{k} {role}": array for k, one in enumerate(held) for role, array in one.arrays().items()})
    return {name for name, array in weights.items() if array.any() and is_among(array, pool).all()}


def _mismatches(trial: ModelTrial) -> tuple[list[Mismatch], set[str], list[Outputs]]:
    """With B's recurrent weights, and both sides' weights. Between frameworks, recurrent ones never lie alike."""
    weights = [trial.weights_of(side) for side in (0, 1)]
    if not all(weights):
        return [], set(), weights
    recurrent = [_recurrent(trial, side, own) for side, own in enumerate(weights)]
    if weights[0].keys() != weights[1].keys():
        weights = [{name: own[name] for name in own if name not in names} for own, names in zip(weights, recurrent)]
    return list(compare_by_value(*weights).different), recurrent[1], weights


def other_values(trial: ModelTrial, tally: Tally) -> Iterator[Suspect]:
    if trial.judged.precision:
        return
    mismatches, recurrent, weights = _mismatches(trial)
    outside = [one for one in mismatches if one.b not in recurrent]
    related = [one for one in outside if one.correlation > _RELATED and not one.rearranged]
    tried = []
    for chosen in (related, outside, mismatches):
        if chosen and chosen not in tried:
            tried.append(chosen)
            lent = Lent.of({one.b: _laid_out(weights[0][one.a], weights[1][one.b]) for one in chosen})
            named = [one for one in chosen if one.b not in recurrent]
            cause = _cause(trial, named or chosen, weights)
            yield Suspect(
                cause if named else structs.replace(cause, value=IN_LAYERS), functools.partial(_lending, lent)
            )


def beneath_rounding(trial: ModelTrial) -> list[Cause]:
    """Tensors that no quantisation has touched, and that are nearly A's without being so."""
    mismatches, recurrent, weights = _mismatches(trial)
    near = [one for one in mismatches if one.correlation > _RELATED and not one.rearranged and one.b not in recurrent]
    # Weights that were quantised and stored as floats again are off by up to half a step.
    beyond = [one for one in near if weights[0][one.a].ndim == 1 or one.gap > np.abs(weights[0][one.a]).max() / 100]
    return [_cause(trial, beyond, weights)] if beyond else []


def _laid_out(own: Array, like: Array) -> Array:
    views = (view.reshape(like.shape) for view in transpositions(own, like))
    return min(views, key=lambda view: float(np.abs(view - like).sum())).astype(like.dtype)


def _lending(lent: Lent, trial: ModelTrial) -> ModelTrial:
    return trial.calling(1, variant=replace(trial.callings[1].variant, lent=lent))


def _cause(trial: ModelTrial, mismatches: list[Mismatch], weights: list[Outputs]) -> Cause:
    each = []
    for one in mismatches[:_NAMED]:
        own = weights[1][one.b]
        rows = np.flatnonzero(
            (_laid_out(weights[0][one.a], own) != own).reshape(len(np.atleast_1d(own)), -1).any(axis=1)
        )
        few = own.ndim == 2 and len(rows) <= min(_NAMED, len(own) // 4)
        place = f" {'row' if len(rows) == 1 else 'rows'} {', '.join(map(str, rows))} of" if few else ""
        each.append(f"{place} {one.b} (off by up to {one.gap:.2g})".strip())
    more = f", and in {len(mismatches) - _NAMED} more tensors" if mismatches[_NAMED:] else ""
    originals = ", ".join(one.a for one in mismatches[:_NAMED])
    summary = f"holds other values in {', '.join(each)}{more}"
    fix = f"copy {originals}{' and the others' * bool(more)} from the original"
    return cause_of(trial, 1, "different-weights", value=[one.b for one in mismatches], summary=summary, fix=fix)
