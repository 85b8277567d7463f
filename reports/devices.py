"""Where the sides ran, in words."""

from collections.abc import Sequence

from .result import SideInfo

ELSEWHERE = "elsewhere"  # the device of a side whose outputs came in a file


def where_they_ran(sides: Sequence[SideInfo]) -> list[str]:
    """A sentence for each side; none on a machine that has only a CPU."""
    known = [side for side in sides if side.device not in ("", ELSEWHERE)]
    if not any(side.gpu for side in sides) and all(side.device == "cpu" for side in known):
        return []
    return [f"{side.name} ran on {side.device}." for side in known if side.name != "reference"]
