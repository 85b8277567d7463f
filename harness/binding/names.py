"""What a name suggests. It decides what is tried first, and an experiment or an option overrules it."""

import re

from ...cases.models.inputs import BATCH, STEPS

_STATE = re.compile(r"(^|[^a-z])([hc]x?|states?|hidden|cell|memory|cache|carry)(in|out|n)?([^a-z]|$)")
_HINTS = {"lengths": re.compile(r"(^|[^a-z]|seq)len(gth)?s?([^a-z]|$)"), "mask": re.compile("mask|padding")}
_AXES = {BATCH: re.compile(r"b|n|bs|.*batch.*"), STEPS: re.compile(r"t|l|s|.*(time|seq|step|frame|len|width).*")}


def key(name: str) -> str:
    """A name without what exporters add to it."""
    return re.sub(r"^serving_default_|:\d+$", "", name).lower()


def named_as_state(name: str) -> bool:
    return bool(_STATE.search(key(name)))


def hint(name: str) -> str:
    """`lengths`, `mask` or nothing."""
    return next((role for role, pattern in _HINTS.items() if pattern.search(key(name))), "")


def axis_hint(size: int | str) -> str:
    """`batch`, `steps` or nothing."""
    return next((role for role, pattern in _AXES.items() if pattern.fullmatch(str(size).lower())), "")
