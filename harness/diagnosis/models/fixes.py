"""The fix for a fault of a whole model, in the words of its framework."""

from ....implementations.registry import FRAMEWORKS
from ...sides.side import Side

_EXPORTED = "in the model that it was exported from, {}; then export it again"


def fix_for(cause: str, side: Side) -> str:
    """Nothing if no framework has words of its own for it."""
    own = next((one for one in FRAMEWORKS if one.title == side.description.framework), None)
    advice = own.advice.get(cause, "") if own else ""
    return _EXPORTED.format(advice) if advice and side.description.exported else advice
