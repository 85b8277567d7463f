"""Where the sides ran, in words."""

from collections.abc import Sequence

from .result import SideInfo


def where_they_ran(sides: Sequence[SideInfo]) -> list[str]:
    """A sentence for each side; none on a machine that has only a CPU."""
    if not any(side.gpu or side.device not in ("", "cpu") for side in sides):
        return []
    return [f"{side.name} ran on {side.device}." for side in sides if side.device and side.name != "reference"]
