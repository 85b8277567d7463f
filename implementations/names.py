"""What a name suggests. It decides what is tried first, and an experiment or an option overrules it."""

import re

from ..cases.models.inputs import BATCH, STEPS

# A state is named by a letter that stands alone, as in `h0`, `c_prev` and `prev_hx`, or by one of a few words.
_STATE_LETTER = r"(^|[^a-z]|^prev|^init)(hx?|cx?|hc)(in|out|n|t|tm)?([^a-z]|$)"
_STATE_WORD = r"(^|[^a-z]|prev|init|last)(states?|hiddens?|cells?|memory|caches?|carry|past)(in|out|n)?([^a-z]|$)"
# Some courses call it s or a. Alone, `a` is more often the gate of a scan.
_STATE_IN_COURSES = r"^(s|prev|(prev|init)_?[as]|[as]_?(0|t|tm1|prev))$"
STATE_PATTERN = f".*({_STATE_LETTER}|{_STATE_WORD}|{_STATE_IN_COURSES}).*"
_HINTS = {"lengths": re.compile(r"(^|[^a-z]|seq)len(gth)?s?([^a-z]|$)"), "mask": re.compile("mask|padding")}
_AXES = {BATCH: re.compile(r"b|n|bs|.*batch.*"), STEPS: re.compile(r"t|l|s|.*(time|seq|step|frame|len|width).*")}
_POSITION = re.compile(r"t|i|n|k|(.*_)?(pos|position|offset|index|idx|step|time|timestep)s?(_ids?)?")


def key(name: str) -> str:
    """A name without what exporters add to it."""
    return re.sub(r"^serving_default_|:\d+$", "", name).lower()


def named_as_state(name: str) -> bool:
    return bool(re.fullmatch(STATE_PATTERN, key(name))) and not named_as_position(name)


def named_as_position(name: str) -> bool:
    """As the parameter of a method for one step is that takes the number of steps so far."""
    return bool(_POSITION.fullmatch(key(name)))


def hint(name: str) -> str:
    """`lengths`, `mask` or nothing."""
    return next((role for role, pattern in _HINTS.items() if pattern.search(key(name))), "")


def axis_hint(size: int | str) -> str:
    """`batch`, `steps` or nothing."""
    return next((role for role, pattern in _AXES.items() if pattern.fullmatch(str(size).lower())), "")
