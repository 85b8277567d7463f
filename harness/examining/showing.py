"""What a report shows of single cases: the numbers, the picture, and where a gap first appears."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...cases.case import LIMITS, MODEL, Case
from ...cases.dtypes import Array
from ...cases.problem import Gradient, Problem
from ...cases.thresholds import THRESHOLD
from ...reports.result import Example, Number, Picture, Section, Unexplained, number
from ...reports.words import FEATURES, condition, output
from ..explaining.models.tokens import first_token
from ..judging.diff import HUGE, in_envelopes
from ..judging.ledger import UNJUDGED
from ..judging.outcome import Outcome
from ..running.calls import judge
from ..running.models.trial import ModelTrial
from ..running.tally import KINDS, Tally
from ..running.trial import Trial

_FEW_NUMBERS = 120
_PICTURE_STEPS, _PICTURE_ROWS = 300, 65
PICTURE = Case(steps=12, batch=12, input=4, hidden=6, lengths=(9, 12, 4, 7, 11, 2, 12, 6, 10, 3, 8, 5))


def _gaps(outcome: Outcome, name: str) -> tuple[Array, Array]:
    """The gaps of one output in envelopes, and the envelope of each element."""
    assert outcome.expectation is not None
    envelope = np.broadcast_to(outcome.expectation.envelopes[name], outcome.got[name].shape)
    return in_envelopes(outcome.got[name], outcome.wanted[name], envelope), envelope


def example(trial: Trial, outcome: Outcome) -> Example:
    case = outcome.case
    sizes = {name: getattr(case, name) for name in ("steps", "batch", "input", "hidden", "layers", "directions")}
    head: dict[str, Any] = sizes | {"id": case.id, "description": str(case), "replay": trial.replay(case)}
    head["lengths"] = case.lengths and list(case.lengths)
    for index, failure in outcome.failures.items():
        return Example(**head, finding=f"{trial.sides[index].label} {failure.text.rstrip('.')}.")
    name = (outcome.differing or list(outcome.gaps))[0]
    gaps, envelope = _gaps(outcome, name)
    at = np.unravel_index(gaps.argmax(), gaps.shape)
    got, wanted = float(outcome.got[name][at]), float(outcome.wanted[name][at])
    tolerance = THRESHOLD * envelope[at]
    digits = next((n for n in range(4, 17) if f"{got:.{n - 1}g}" != f"{wanted:.{n - 1}g}"), 17)
    place = output(name) if gaps.size == 1 else f"{name}[{', '.join(map(str, at))}]"
    if case.cell == MODEL and gaps.size > 1:
        axes = zip(("step", "sequence", "element"), at, gaps.shape)
        place = f"{output(name)} at " + ", ".join(f"{axis} {index}" for axis, index, size in axes if size > 1)
    margin = f" ± {tolerance:.1g}" if wanted or tolerance > 1e-25 else ""
    a, b = f"{got:.{digits}g}", f"{wanted:.{digits}g}{margin}"
    numbers = f"{a} in {outcome.whose[0]}, and {b} in {outcome.whose[1]}" if trial.sides[1:] else f"{a}, expected {b}"
    inputs = dict(outcome.problem.arrays())
    few = sum(array.size for array in inputs.values()) <= _FEW_NUMBERS
    if decoded := first_token(trial, outcome, name):
        return Example(**head, finding=decoded.finding, tensor=name, sides=list(outcome.whose), token=decoded.token)
    return Example(
        **head,
        finding=f"{place} is {numbers}.",
        tensor=str(name),
        index=[int(k) for k in at],
        sides=list(outcome.whose),
        got=number(got),
        expected=number(wanted),
        tolerance=number(tolerance),
        inputs={key: _listed(array) for key, array in inputs.items() if few},
        outputs={str(key): (_listed(outcome.got[key]), _listed(outcome.wanted[key])) for key in outcome.gaps if few},
    )


def _listed(array: Array) -> list[Number]:
    return [number(value) for value in array.real.ravel()]


def picture(outcome: Outcome) -> Picture:
    name = "d_x" if "d_x" in outcome.differing and "y" not in outcome.differing else "y"
    lengths = outcome.problem.full_lengths if isinstance(outcome.problem, Problem) else outcome.problem.lengths
    if outcome.case.cell == MODEL:
        name = max(
            outcome.differing or outcome.gaps, key=lambda name: (not isinstance(name, Gradient), len(outcome.got[name]))
        )
    name = name if name in outcome.gaps else "h"
    # An output that has fewer steps than the input has no padding to mark.
    lengths = lengths if len(outcome.got[name]) == outcome.problem.steps else lengths[:0]
    gaps, envelope = (part[:_PICTURE_STEPS, :_PICTURE_ROWS] for part in _gaps(outcome, name))
    flat = gaps.reshape(len(gaps), -1)
    at = np.arange(len(gaps)), flat.argmax(axis=1)
    envelopes = np.fmin(envelope.reshape(flat.shape)[at], HUGE)

    def short(values: Array) -> list[float]:
        return [float(f"{value:.3g}") for value in np.fmin(values, HUGE)]

    return Picture(
        case=outcome.case.id,
        description=str(outcome.case),
        tensor=str(name),
        lengths=lengths[:_PICTURE_ROWS].tolist(),
        padded=outcome.case.padded,
        gaps=[short(row) for row in gaps.max(axis=-1)],
        gap_by_step=short(np.where(flat[at] < HUGE, flat[at] * envelopes, HUGE)),
        envelope_by_step=short(envelopes),
    )


@dataclass(frozen=True)
class Onset:
    least: dict[str, int | str]  # as `Unexplained.needs`
    multiples: dict[str, int]


def onset(smallest: Case, tally: Tally) -> Onset:
    """What every differing case had, and what the clearest of them were then seen to agree without."""
    found, trial = Onset({}, {}), tally.trial
    clearest = dict.fromkeys([smallest, tally.differing[0].case, *(case for _, case in tally.clearest)])

    def agree_at(name: str, value: object) -> bool:
        change = {"lengths": None} if name == "ragged" else {name: value}
        changed = (trial.space.fit(case, **change) for case in clearest)
        statuses = {judge(trial, case).status for case in changed if getattr(case, name) == value}
        return "agreed" in statuses and "differed" not in statuses

    for name, seen in tally.least.items():
        size = getattr(smallest, name)
        least = 1 if name in FEATURES else size
        has_less = name in FEATURES or size > 1
        if not (has_less and min(size, seen) >= least and agree_at(name, type(size)(least - 1))):
            continue
        if least == 1 or size >= LIMITS[name] or not agree_at(name, size + 1):
            found.least[name] = least
        elif tally.divisors[name] % size == 0 and 2 * size <= LIMITS[name] and not agree_at(name, 2 * size):
            found.multiples[name] = size
    for name, plain in KINDS.items():
        values = [value for kind, value in sorted(tally.kinds) if kind == name]
        if plain not in values and (name == "padded" or len(values) == 1) and agree_at(name, plain):
            found.least[name] = " or ".join(values)
    return found


def illustration(tally: Tally) -> Outcome | None:
    """A case with enough steps and rows for a fault to have a shape."""
    if not tally.differing or not tally.trial.explains:
        return tally.differing[0] if tally.differing else tally.closest
    first = tally.differing[0]
    trial = tally.trial.forward() if not isinstance(first.differing[0], Gradient) else tally.trial
    like = {name: getattr(first.case, name) for name in ("layers", "directions", "regime", "twice", "padded")}
    if not isinstance(trial, ModelTrial):
        candidates = [trial.space.fit(PICTURE, **like)]
    else:
        like |= {"batch": 4} | ({"padding": first.case.padding} if first.case.ragged else {"lengths": None})
        # A model of waveforms needs many steps for one frame, and a batch of the user's data may be huge.
        lengths = dict.fromkeys((8, 8 * trial.limits.smallest.get("steps", 1)))
        candidates = [trial.space.fit(PICTURE, steps=steps, **like) for steps in lengths]
        candidates += [trial.space.fit(first.case, batch=4)] if first.case.batch > _PICTURE_ROWS // 4 else []
    shown = (judge(trial, case) for case in candidates)
    return next((outcome for outcome in shown if outcome.status == "differed"), first)


def unexplained(outcome: Outcome, tally: Tally, beside_causes: bool) -> Unexplained:
    name, problem, needs = outcome.differing[0], outcome.problem, onset(outcome.case, tally)
    wrong = _gaps(outcome, name)[0] > THRESHOLD
    step, rows = None, []
    if name in ("y", "d_x") or not isinstance(problem, Problem):
        step = int(wrong.any(axis=(1, 2)).argmax())
        rows = np.flatnonzero(wrong[step].any(axis=-1)).tolist()
        if len(wrong) == 1 < wrong.shape[2] and outcome.got[name].dtype.kind in "iu":  # its tokens lie side by side
            step = None
    elif wrong.ndim == 3:
        rows = np.flatnonzero(wrong.any(axis=(0, 2))).tolist()
    layer, direction = _layer_of(outcome, problem, step) if isinstance(problem, Problem) else (None, None)
    shown = ", ".join(map(str, rows if len(rows) <= 8 else [*rows[:8], "…"]))
    places = {
        f"layer {layer}": layer is not None,
        f"{direction} direction": direction,
        f"step {step}": step is not None,
        f"{'rows' if len(rows) > 1 else 'row'} {shown}": rows,
    }
    only_when = [condition(*need) for need in needs.least.items()]
    only_when += [f"{field} is a multiple of {tile}" for field, tile in needs.multiples.items()]
    text = ", ".join([f"first differs in {output(name)}", *(place for place, known in places.items() if known)])
    size = np.abs(np.subtract(outcome.got[name], outcome.wanted[name], dtype=np.float64))[wrong].max()
    largest = 0.0
    if outcome.got[name].dtype.kind not in "iu":  # the distance between two tokens means nothing
        text += f"; by {size:.2g} there" if np.isfinite(size) else "; only one side has a number there"
        largest = max(tally.widest.get(name, 0.0), outcome.size(name))
    text += f", and by up to {largest:.2g} in any case" if largest and f"{largest:.2g}" != f"{size:.2g}" else ""
    text += f"; only when {' and '.join(only_when)}" if only_when else ""
    text = f"no other cause could be confirmed or ruled out; {text}" if beside_causes else text
    return Unexplained(
        text=text,
        tensor=str(name),
        layer=layer,
        direction=direction,
        step=step,
        rows=rows,
        only_when=only_when,
        needs=needs.least,
        largest=largest,
    )


def _layer_of(outcome: Outcome, problem: Problem, step: int | None) -> tuple[int | None, str | None]:
    """The lowest layer that is affected, and its direction. The final states show that, which y alone cannot."""
    name = outcome.differing[0]
    if states := [key for key in outcome.differing if key in (("h", "c") if name in "yhc" else ("d_h0", "d_c0"))]:
        slot = min(int((_gaps(outcome, key)[0] > THRESHOLD).any(axis=(1, 2)).argmax()) for key in states)
    elif weight := re.search(r"_l(\d+)(_reverse)?$", name):
        slot = int(weight[1]) * problem.directions + bool(weight[2])
    elif name == "y" and problem.layers == 1:
        slot = int((_gaps(outcome, name)[0][step] > THRESHOLD).any(axis=0).argmax()) // problem.width
    else:
        return None, None
    return slot // problem.directions, ("forward", "reverse")[slot % problem.directions]


def counted(tally: Tally) -> Section:
    """What the cases alone show."""
    return Section(
        name=tally.trial.name,
        cell=tally.trial.space.cell,
        dtype=tally.trial.space.dtype,
        verdict=tally.verdict,
        ledger=tally.ledger.rows,
        unjudged=sum(tally.counts[status] for status in UNJUDGED if status != "chaotic"),
        cases_run=tally.cases,
        agreed=tally.counts["agreed"],
        differed=tally.counts["differed"],
        chaotic=tally.counts["chaotic"],
        faulted=tally.counts["faulted"],
        gradients_not_judged=tally.counts["gradients not judged"],
        faults=tally.faults,
        tensors=tally.tensors,
        losses=[float(f"{loss:.2g}") for loss in tally.losses],
    )
