"""How decoded sequences are written."""

from collections.abc import Sequence
from typing import Any

from .result import Token

_AROUND = 12  # tokens on each side of the one that is meant


def excerpt(sequence: Sequence[Any], place: int = 0) -> str:
    """Write the part of a text or of a list of tokens that lies around a place."""
    reach = 3 * _AROUND if isinstance(sequence, str) else _AROUND
    start = max(place - reach, 0)
    stop = start + 2 * reach
    before, after = "…" * (start > 0), "…" * (stop < len(sequence))
    if isinstance(sequence, str):
        return f'"{before}{sequence[start:stop]}{after}"'
    return f"[{' '.join(filter(None, (before, *map(str, sequence[start:stop]), after)))}]"


def unit_of(sequence: Sequence[Any]) -> str:
    return "character" if isinstance(sequence, str) else "token"


def spelled(token: str | int | None) -> str:
    return "the end" if token is None else repr(token)


def tie(token: Token, side: str, is_assumed: bool) -> str:
    """Say how near the scores were. With `is_assumed`, nothing shows that the other side has the narrow type."""
    if token.scores is None:
        return ""
    scores = f"{side} scores its choice {token.scores[0]:.7g}, and the rival {token.scores[1]:.7g}"
    if not token.near_tie:
        return f"That is no near tie: {scores}."
    if is_assumed:
        return f"That is a near tie if a side rounds as coarsely as {token.near_tie}: {scores}."
    return f"That is a near tie, which rounding in {token.near_tie} can decide either way: {scores}."
