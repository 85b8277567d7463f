"""Half of the control `changed`: would a column's envelope tell one example's value from another's?"""

from dataclasses import dataclass

import numpy as np

from ....cases.dtypes import Array
from ....cases.problem import Gradient
from ....cases.thresholds import THRESHOLD, VARIES
from ..diff import difference
from ..outcome import Outcome


@dataclass
class Columns:
    """What the agreeing cases have shown of one output's columns."""

    example: Array  # the values of the first example, which all others are held against
    varies: Array
    seen: Array  # another example's value lay outside the envelope

    @property
    def blind(self) -> int:
        return int((self.varies & ~self.seen).sum())


class Sight:
    """It is given each case that agreed. Its memory does not grow with their number."""

    def __init__(self) -> None:
        self.outputs: dict[str, Columns] = {}
        self._sees_flattened = False

    def add(self, outcome: Outcome) -> None:
        assert outcome.expectation is not None
        for name in outcome.gaps:
            values = outcome.got[name]
            if isinstance(name, Gradient) or not values.size:
                continue
            width = values.shape[-1]
            if name not in self.outputs:
                self.outputs[name] = Columns(values[-1, 0].copy(), np.zeros(width, bool), np.zeros(width, bool))
            columns = self.outputs[name]
            envelope = outcome.expectation.envelopes[name]
            if len(columns.example) != width:
                # A flattened output has another width in each case, and its examples lie side by side.
                moves = np.abs(difference(values, np.roll(values, 1, axis=-1)))
                self._sees_flattened |= bool((moves > THRESHOLD * envelope).any())
                continue
            if columns.seen.all():
                continue
            moves = np.abs(difference(values, columns.example))
            columns.varies |= (moves > VARIES * np.abs(columns.example, dtype=np.float64)).any(axis=(0, 1))
            columns.seen |= (moves > THRESHOLD * envelope).any(axis=(0, 1))

    @property
    def sees_anything(self) -> bool:
        return self._sees_flattened or any(columns.seen.any() for columns in self.outputs.values())

    @property
    def blind_outputs(self) -> dict[str, Columns]:
        """Those with a column that varies, and never by more than its envelope."""
        return {name: columns for name, columns in self.outputs.items() if columns.blind}
