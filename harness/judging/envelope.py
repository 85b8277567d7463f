"""What is expected of a case: values, and how far right implementations may lie from them."""

from dataclasses import dataclass

from ...cases.problem import Outputs
from ...reports.result import THRESHOLD as THRESHOLD

RUNS = 8


@dataclass(frozen=True)
class Expectation:
    values: Outputs
    envelopes: Outputs  # each broadcasts against its value
    chaotic: bool  # rounding alone changes the outputs visibly, or they overflow: evidence for nothing
    gradients_count: bool  # false within rounding of a kink, and where gradients overflow
    unjudged: tuple[str, ...] = ()  # outputs that are chaotic, where others are not
