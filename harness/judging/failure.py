"""How one call of a side went wrong."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # a worker in another interpreter has nothing but NumPy
    from ...reports.result import FaultKind


@dataclass(frozen=True)
class Failure:
    kind: "FaultKind"
    text: str  # a phrase that follows the side's name
    exception: str = ""  # the name of its type, if one was raised
    declared: bool = False  # an `assert` or a `raise` in the side's own source refused the call
    backward: bool = False  # the outputs could be computed, and their gradients could not

    @property
    def fatal(self) -> bool:
        """Whether it cost the process."""
        return self.kind in ("crashed", "hung", "given-up")
