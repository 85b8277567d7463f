"""Trial calls of one side on bare arrays."""

from collections.abc import Mapping
from dataclasses import dataclass

from ...cases.dtypes import Array
from ...cases.errors import Unavailable
from ...cases.problem import Outputs
from ...implementations.programs.calling import Calling, Request
from ..opening.side import Side
from ..opening.workers.runner import Reply

GIVE_DATA = "Give an example of the inputs with --data FILE (data= in Python)."


@dataclass(frozen=True)
class Obstacle:
    """Why the models cannot be run whole, with what would make them run."""

    reason: str


@dataclass(frozen=True)
class Probe:
    side: Side
    calling: Calling

    def reply(self, values: Mapping[str, Array]) -> Reply:
        reply = self.side.run(Request("call", self.calling, values=values))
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
