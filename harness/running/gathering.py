"""The loop between a judge and the sides: ask the judge, make the calls that it lacks, and ask again."""

from collections.abc import Callable
from typing import TypeVar

from ...cases.problem import Outputs
from ..judging.failure import Failure
from ..judging.models.evidence import Wanted
from ..opening.workers.runner import Reply

Answer = TypeVar("Answer")


def gathered(ask: Callable[[], Answer], supply: Callable[[Wanted], None]) -> Answer:
    while True:
        try:
            return ask()
        except Wanted as wanted:
            supply(wanted)


def result_of(reply: Reply) -> Outputs | Failure:
    return reply.failure or reply.outputs
