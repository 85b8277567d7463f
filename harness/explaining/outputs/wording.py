"""From departures to the causes of a report."""

from dataclasses import replace

from ....implementations.conventions import CANONICAL
from ....implementations.conventions.around import WORDS, Around
from ....implementations.conventions.catalogue import CAUSES
from ....implementations.conventions.record import Finding, Words, placed
from ....implementations.conventions.switches import Allowance
from ....implementations.programs.departure import APPROXIMATE, Departure, Site, Sites, approximation_of, around_of
from ....implementations.reference.approximate import CURVE, LOOKUPS, Approximation
from ....reports.result import Cause
from ...running.models.trial import ModelTrial
from ..causes import plain_cause


def cause_of_departure(departure: Departure, sites: Sites, trial: ModelTrial, planted_in: int) -> Cause:
    """It is the other side that departs. Where that is the original, the fix is for B to follow it."""
    other = trial.sides[1 - planted_in].label
    words = _words(departure, sites)
    if planted_in == 1:
        known = CAUSES[departure.cause]
        imitation = (known.edit.imitation if known.edit else known.imitation) or "change B to do the same"
        words = words._replace(fix=imitation.format(words.value))
    words = placed(words, _place(departure, sites))
    return plain_cause(departure.cause, other, trial.name, **words._asdict())


def _words(departure: Departure, sites: Sites) -> Words:
    switches = dict(departure.switches)
    if departure.is_around:
        return WORDS[departure.cause](around_of((departure,)))
    if departure.cause == "state-reset":
        return WORDS[departure.cause](Around(reset_every=switches["chunk"]))
    if approximation := approximation_of((departure,)):
        return _approximate(approximation)
    site = _site(departure, sites)
    finding = Finding(Allowance(CANONICAL.switched(switches)), site.cell, site.form)
    if finding.conventions.changes():
        return CAUSES[departure.cause].worded(finding)
    # The readable side has a convention of its own, and the other has the usual one.
    lacking = CAUSES[departure.cause].worded(replace(finding, allowance=Allowance(site.conventions)))
    fix = CAUSES[departure.cause].imitation.format(lacking.value) or "change it to do the same"
    return Words(lacking.value, f"has the usual form, where the other side {lacking.summary}", fix)


def _site(departure: Departure, sites: Sites) -> Site:
    if departure.layer is not None:
        return sites.layers[departure.layer]
    return next(site for site in sites.layers if site.cell == departure.cell)


def _place(departure: Departure, sites: Sites) -> str:
    layer = "" if departure.layer is None else _site(departure, sites).name
    direction = "" if departure.direction is None else f"the {('forward', 'reverse')[departure.direction]} direction"
    return " of ".join(filter(None, (direction, layer)))


def _approximate(approximation: Approximation) -> Words:
    error = float(f"{approximation.largest_error():.2g}")
    words = CAUSES[APPROXIMATE].worded(Finding(Allowance(activation_error=error), "", ""))
    if approximation.method == CURVE:
        return words
    form = approximation.method
    if form in LOOKUPS:
        form = f"{LOOKUPS[form]}, in steps of {2 * approximation.limit / approximation.intervals:.4g}"
    functions = {
        "sigmoid by tanh": "tanh, and the sigmoid from that",
        "tanh by sigmoid": "the sigmoid, and tanh from that",
    }
    named = functions.get(approximation.functions, approximation.functions.replace("sigmoid", "the sigmoid"))
    return words._replace(summary=f"approximates {named}, by {form}; that is off by up to {error:.2g}")
