"""Trial calls of one side on bare arrays."""

import hashlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ...cases.dtypes import Array
from ...cases.errors import Unavailable
from ...cases.problem import Outputs
from ...cases.thresholds import MOST_WORK_OF_A_TRIAL
from ...implementations.programs.calling import Calling, Request
from ..opening.side import Side
from ..opening.workers.runner import Reply

GIVE_DATA = "Give an example of the inputs with --data FILE (data= in Python)."
Replies: TypeAlias = dict[Hashable, Reply]  # to the trial calls that have been made


@dataclass(frozen=True)
class Obstacle:
    """Why the models cannot be run whole, with what would make them run."""

    reason: str


@dataclass(frozen=True)
class Probe:
    side: Side
    calling: Calling
    replies: Replies

    def reply(self, values: Mapping[str, Array]) -> Reply:
        """Several steps of a binding ask the same, and the side is called only for the first."""
        arrays = {feed.source: values[feed.source] for feed in self.calling.feeds if feed.source in values}
        key = id(self.side.runner), repr(self.calling), *map(_fingerprint, arrays.values()), *arrays
        if key not in self.replies:
            self.replies[key] = self.side.run(Request("call", self.calling, values=values))
        reply = self.replies[key]
        if reply.failure and reply.failure.kind in ("hung", "given-up"):
            raise Unavailable(f"{self.side.label} {reply.failure.text} on a first call.")
        return reply

    def outputs(self, values: Mapping[str, Array]) -> Outputs:
        """Nothing if the side rejects them."""
        return self.reply(values).outputs

    def complaint(self, values: Mapping[str, Array]) -> str:
        """The side's own error, and the shapes that it was given."""
        failure = self.reply(values).failure
        fed = [feed for feed in self.calling.feeds if feed.source in values]
        shapes = ", ".join(f"{feed.name} {feed.placed(values[feed.source]).shape}" for feed in fed)
        what = failure.text.rstrip(".") if failure else "runs at no size that the other side takes. It ran"
        text = f"{self.side.label} {what} on {shapes}."
        if failure and failure.fatal:
            raise Unavailable(text)
        return text


def is_costly(sides: Sequence[Side], places: int) -> bool:
    """Return whether trial calls with so many steps in all their rows are worth making smaller."""
    weights = max(side.description.weight_count for side in sides)
    return weights * places > MOST_WORK_OF_A_TRIAL


def _fingerprint(array: Array) -> Hashable:
    return array.shape, array.dtype, hashlib.sha256(array.tobytes()).digest()
