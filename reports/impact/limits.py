"""A limit that B was held to, such as `--min-cosine 0.99`, and how it came out."""

from typing import Literal, TypeAlias

import msgspec

from .. import words
from ..result import Number

LimitName: TypeAlias = Literal["max-drop", "max-flipped", "min-cosine", "min-snr"]
# For each limit: what is held to it, what that is for a single example, and the unit.
_WORDS = {
    "max-drop": ("the drop in the metric", "its part of the drop", ""),
    "max-flipped": ("the share of flipped predictions", "its part of the share", ""),
    "min-cosine": ("the lowest cosine", "cosine", ""),
    "min-snr": ("the lowest SNR", "SNR", " dB"),
}


class Worst(msgspec.Struct, frozen=True, kw_only=True):
    """One of the examples that count most against a limit."""

    example: int
    name: str = ""  # of its file, if it has one to itself
    value: Number


class Limit(msgspec.Struct, frozen=True, kw_only=True):
    """One limit on one output."""

    name: LimitName
    limit: float
    output: str
    value: Number
    met: bool
    examples: int  # that were measured
    below: int = 0  # examples that miss a limit which holds for each
    broken: int = 0  # examples that cannot be measured, since A or B gives no number
    worst: list[Worst] = []  # the worst first; none if the limit is met

    @property
    def option(self) -> str:
        return f"--{self.name} {self.limit:g}"

    def __str__(self) -> str:
        start = f"{self.option} is {'met' if self.met else 'missed'} on {words.output(self.output)}"
        examples = words.counted(self.examples, "example")
        if not self.examples:
            return f"{start}: every example was left out, so nothing could be measured."
        if self.broken:
            return f"{start}: A or B gives NaN or infinity for {self.broken:,} of {examples}."
        text = f"{start}: {_WORDS[self.name][0]} is {self._figure(self.value)}"
        if self.below:
            return f"{text}. Below the limit: {self.below:,} of {examples}."
        return f"{text}, over {examples}."

    def worst_table(self) -> list[list[str]]:
        table = [[f"worst for {self.option}", f"{words.output(self.output)}: {_WORDS[self.name][1]}"]]
        for worst in self.worst:
            table.append([worst.name or f"example {worst.example}", self._figure(worst.value)])
        return table

    def _figure(self, value: Number) -> str:
        """Write more digits than elsewhere, so that a near miss does not look like the limit itself."""
        return f"{float(value):z.6g}{_WORDS[self.name][2]}"
