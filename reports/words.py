"""Phrases that every view of a result shares."""

import unicodedata
from decimal import Decimal

from ..cases.case import MODEL, PADDED, REGIMES
from ..cases.forms import FORMS
from .result import Beginning, CarriedWeights, Comparison, Link, Location, Recognised, Resolution, Section

FEATURES = {
    "proj": "there is a projection",
    "ragged": "there is padding",
    "state": "there is an initial state",
    "bias": "there are biases",
}
PLANTED_IN = {
    "recurrent weights": "the recurrent weights",
    "recurrent layers": "all the matrices of the recurrent layers",
    "earlier steps": "the earlier steps of the input",
}
_UNPRINTABLE = ("Cc", "Cf", "Cs", "Cn", "Zl", "Zp")  # Unicode's categories


def printable(text: str) -> str:
    """With escapes for control characters, so that users' text cannot start a line, steer a terminal or break XML."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in _UNPRINTABLE else c for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """For example "0.002%", never with an exponent."""
    return f"{Decimal(f'{100 * share:.2g}').normalize():f}%"


def resolved(resolution: Resolution) -> str:
    """What a pass would have caught."""
    if resolution.share is None:
        return "No recurrence shows in its outputs. Another example's value would have been seen in each column."
    return f"A change of {percent(resolution.share)} in {PLANTED_IN[resolution.planted_in]} would have been seen."


def output(name: str) -> str:
    """Exporters leave outputs with a bare number for a name, which would read as a value."""
    return f'output "{name}"' if name.isdecimal() else name


def coverage(section: Section) -> str:
    """For example "97 of 100 cases of lstm in float32 judged, on y, h"."""
    judged = section.agreed + section.differed
    text = counted(section.cases_run, "case")
    if judged < section.cases_run:
        text = f"{judged:,} of {text}"
    if section.cell != MODEL:
        text += f" of {section.cell}"
    text += f" in {section.dtype} judged"
    if section.tensors:
        text += f", on {', '.join(output(row.name) for row in section.tensors)}"
    return text


def condition(name: str, least: int | str) -> str:
    """One entry of `Unexplained.needs`, as it follows "only when"."""
    if name == "padded":
        return f"the padding is {' or '.join(PADDED[place] for place in str(least).split(' or '))}"
    if isinstance(least, str):
        return f"there are {REGIMES.get(least, 'rows of your data')}"
    return FEATURES.get(name, f"{name} > {least - 1}")


def title(result: Comparison) -> str:
    return " vs ".join(side.name for side in result.sides)


def place(location: Location) -> str:
    if not location.recurrent:
        return f"They part at {location.layer}: what comes before it agrees, and what it computes does not."
    at = f" The first to differ is {location.at}." if location.at else ""
    return {
        "before": f"They part before the recurrent layer {location.layer}: what it is given already differs.",
        "inside": f"They part at the recurrent layer {location.layer}: its input agrees, and its output does not.",
        "after": f"They part after the recurrent layer {location.layer}, which still agrees.",
    }[location.where] + at


def begins(beginning: Beginning) -> str:
    """For example "In your data, the gap begins in row 0, at step 64, at 0.004 s: y is 0.31 in A, and 0.2 in B."."""
    places = [f"in row {beginning.row:,}"]
    if beginning.step is not None:
        places.append(f"at step {beginning.step:,}")
    if beginning.second is not None:
        places.append(f"at {beginning.second:.6g} s")
    if not beginning.values:
        return f"In your data, the gap begins {', '.join(places)}."
    name = output(beginning.tensor) + ("" if beginning.column is None else f" at element {beginning.column}")
    a, b = (float(values[(beginning.step or 0) - beginning.first_drawn]) for values in beginning.values)
    numbers = f"{a:.6g} in {beginning.sides[0]}, and {b:.6g} in {beginning.sides[1]}"
    return f"In your data, the gap begins {', '.join(places)}: {name} is {numbers}."


def link(one: Link) -> str:
    """For example "x = input [batch, steps, 6]"."""
    names = " = ".join(dict.fromkeys(filter(None, one.names)))
    only = "" if all(one.names) else f", only in {'A' if one.names[0] else 'B'}"
    return f"{names} [{', '.join(map(str, one.shape))}]{only}"


def carried(weights: CarriedWeights) -> str:
    """The sentence before a mapping of weights."""
    if weights.asked:
        return "B ran with A's weights, and not with its own."
    if weights.verdict == "unpaired":
        return "B cannot be given A's weights, since these layers cannot be paired."
    if weights.verdict == "equivalent":
        return "The architectures agree: with A's weights, B is equivalent."
    causes = ", ".join(dict.fromkeys(cause.id for cause in weights.causes)) or "unexplained"
    return f"The architectures differ: with A's weights, B is still different ({causes})."


def recognised(found: Recognised) -> str:
    """Follows the side's name."""
    cell = {"lstm": "an LSTM", "gru": "a GRU", "": "a cell"}.get(found.cell, "a plain RNN")
    return f"is {cell}, {'for one step' if found.one_step else 'for a whole sequence'}"


def loading(found: Recognised) -> str:
    """The key to `Recognised.weights`."""
    torch, keras = (", ".join(FORMS[form].gates(found.cell)) for form in ("torch", "keras"))
    biases = "are the two rows of bias" if found.cell == "gru" else "add up to bias"
    orders = f"torch and Keras store {torch}" if torch == keras else f"torch stores {torch} and Keras {keras}"
    blocks = f"Letters choose gate blocks; {orders}. " if "," in torch else ""
    return f"{blocks}From Keras, weight_ih is kernel.T, weight_hh is recurrent_kernel.T, and the biases {biases}."


def tally(section: Section) -> str:
    """For example "97 of 100 cases differ, 2 chaotic"."""
    if differed := section.weights_differed:
        total = counted(section.weights_matched + differed, "tensor")
        return f"{differed:,} of {total} {'differs' if differed == 1 else 'differ'}"
    if not section.cases_run:
        return "no case ran"
    counts = {"differ": section.differed, "failed to run": section.faulted, "agree": section.agreed}
    lead = next((word for word, count in counts.items() if count), "agree")
    singular = 1 in (section.cases_run, counts[lead]) and lead != "failed to run"
    parts = [f"{counts[lead]:,} of {counted(section.cases_run, 'case')} {lead}{'s' if singular else ''}"]
    if section.faulted and lead == "differ":
        parts.append(f"{section.faulted:,} failed to run")
    if section.chaotic:
        parts.append(f"{section.chaotic:,} chaotic (not counted)")
    if section.unjudged:
        parts.append(f"{section.unjudged:,} not judged")
    return ", ".join(parts)


def confirmation(section: Section) -> str:
    count = len(section.causes) + len(section.allowed)
    which = {1: "that", 2: "both"}.get(count, f"all {count}") if count else "the causes in its layers"
    if section.reproduced:
        return f"With {which} accounted for, the recorded outputs are reproduced."
    fresh = f"{section.confirmed_on:,} of {section.confirmed_on:,} fresh cases agree"
    return f"With {which} accounted for, {fresh}." if section.confirmed_on else ""
