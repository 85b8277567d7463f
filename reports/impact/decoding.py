"""How B's decoded sequences differ from A's."""

import msgspec

from ..result import Token
from ..words import counted
from .scores import TITLES


class Parting(msgspec.Struct, frozen=True, kw_only=True):
    """An example whose two sequences differ."""

    example: int
    name: str = ""  # of its file or its line
    token: Token
    excerpts: tuple[str, str]  # of A's sequence and of B's, around that token
    tie: str = ""  # a sentence on A's scores there, if they can be seen

    @property
    def title(self) -> str:
        return self.name or f"example {self.example}"


class Decoding(msgspec.Struct, frozen=True, kw_only=True):
    metric: str  # ter, cer or wer
    rate: float  # of B, with A's sequences as the reference
    sequences: int
    differing: int
    worst: list[Parting] = []  # the one with most edits comes first

    def __str__(self) -> str:
        verb = "differs" if self.differing == 1 else "differ"
        share = f"{self.differing:,} of {counted(self.sequences, 'sequence')} {verb}"
        return f"With B, {share}, and the {TITLES.get(self.metric, self.metric)} against A is {self.rate:.2%}"

    def table(self) -> list[list[str]]:
        rows = [["differ most", "first at", "in A", "in B"]]
        return rows + [[parting.title, str(parting.token.place), *parting.excerpts] for parting in self.worst]

    def ties_table(self) -> list[list[str]]:
        return [["near ties", "where they first differ"], *([one.title, one.tie] for one in self.worst if one.tie)]
