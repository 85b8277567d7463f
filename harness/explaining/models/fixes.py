"""The fix for a fault of a whole model, as a change to its file and in the words of its framework."""

from ....implementations.conventions.behaviour import IF_INTENDED
from ....implementations.loading.programs import find_program
from ....implementations.registry import FRAMEWORKS
from ...opening.detection import is_model
from ...opening.side import Side

_EXPORTED = "in the model that it was exported from, {}; then export it again"


def fix_for(cause: str, side: Side) -> str:
    """Nothing if neither has words of its own for it."""
    if cause in ("state-saturates", "input-clipped") and side.description.exported:
        return _in_its_file(cause, side)  # it was the file that was calibrated, and not its code
    fix = "; or, ".join(filter(None, (_in_its_file(cause, side), _in_its_code(cause, side))))
    return f"{fix}; {IF_INTENDED}" if fix and cause == "reduced-precision" else fix


def _in_its_file(cause: str, side: Side) -> str:
    file = find_program(side.argument) if is_model(side.argument) else None
    return file.format.advice.get(cause, "") if file else ""


def _in_its_code(cause: str, side: Side) -> str:
    own = next((one for one in FRAMEWORKS if one.title == side.description.framework), None)
    advice = own.advice.get(cause, "") if own else ""
    return _EXPORTED.format(advice) if advice and side.description.exported else advice
