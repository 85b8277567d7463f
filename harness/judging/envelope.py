"""What is expected of a case: values, and how far right implementations may lie from them."""

from dataclasses import dataclass, field

from ...cases.problem import Outputs


@dataclass(frozen=True)
class Expectation:
    values: Outputs
    envelopes: Outputs  # each broadcasts against its value
    chaotic: bool  # rounding alone changes the outputs visibly, or they overflow: evidence for nothing
    gradients_count: bool  # false within rounding of a kink, and where gradients overflow
    unjudged: tuple[str, ...] = ()  # outputs that are mostly chaotic, where others are not
    chaotic_values: Outputs = field(default_factory=dict)  # true where rounding decides, for outputs with such values
    own_noise: bool = False  # the envelopes were widened to what the sides were seen to lose
