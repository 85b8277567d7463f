"""What the judge of whole models reads: plain arrays, or a failure, for each call that was made on one case.

Twins cost a call each, and most cases need none. So the evidence starts with the two sides' plain calls. Where the
judge needs more, it raises `Wanted`. Whoever runs the sides then adds those calls, and asks the judge again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ....cases.case import Case
from ....cases.models.problem import ModelProblem
from ....cases.problem import Outputs
from ....implementations.programs.calling import Pick
from ....implementations.programs.precision import Shake
from ..failure import Failure


@dataclass(frozen=True)
class Call:
    """One way to call a side on the case."""

    side: int
    wide: bool = False  # in float64
    gradients: bool = False
    shake: Shake | None = None
    draw: int = 0  # which seed its random generators get, where 0 is the one that both sides share
    usual_values: bool = False  # at the case's sizes, but with typical values and no padding


class Wanted(Exception):
    """The evidence lacks these calls; or the outputs' ranges, if it names none."""

    def __init__(self, calls: Sequence[Call] = ()) -> None:
        self.calls = calls


class Results(dict[Call, Outputs | Failure]):
    def of(self, calls: Sequence[Call]) -> list[Outputs | Failure]:
        if missing := [call for call in calls if call not in self]:
            raise Wanted(missing)
        return [self[call] for call in calls]

    def outputs(self, calls: Sequence[Call]) -> list[Outputs]:
        """A call that failed has no outputs."""
        return [{} if isinstance(result, Failure) else result for result in self.of(calls)]


@dataclass(frozen=True)
class Extremes:
    """How large each column of each output can get."""

    ranges: Outputs  # 0 for a column without bounds
    saturated: Outputs  # with huge inputs


@dataclass(frozen=True)
class Judged:
    """What is compared, and what is taken as given."""

    gradients: bool = False
    picks: tuple[tuple[Pick, ...], ...] = ((), ())  # of each side: the weights whose gradients are compared
    wide: bool = False  # both sides also run in float64
    same_weights: bool = True  # if not, one side's are sums of the other's, and have been rounded
    narrow: bool = True  # they run in their own precision
    precision: str = ""
    rounded_weights: frozenset[str] | None = None  # only these have that precision
    noisy: int | None = None  # a side that varies by itself
    valid_steps_only: bool = False
    misordered: Mapping[str, str] = field(default_factory=dict)  # outputs whose axes are in another order, in words


@dataclass(frozen=True)
class Terms:
    """What is known of the two sides before any case runs."""

    judged: Judged = Judged()
    dtype: str = "float32"
    whose: tuple[str, str] = ("A", "B")
    shaken: int = 0  # the side that has twins
    has_weights: bool = True  # that side's weights can be shaken
    has_values: bool = True  # among the inputs, as against token ids alone
    causal: bool = False
    calibrated: bool = False  # a side rounds its outputs to int8
    fixed_steps: bool = False
    usual: Outputs = field(default_factory=dict)  # the size of each column of each output, on a typical case
    never_finite: frozenset[str] = frozenset()  # outputs that hold NaN or infinity on that case too
    may_refuse: tuple[int, ...] = (0,)  # a generated case that one of these sides rejects is no case
    b_is_code: bool = False  # it has no signature, so it may declare its sizes by an assertion
    is_alone: bool = False  # both sides are one model


@dataclass
class Evidence:
    case: Case
    problem: ModelProblem
    terms: Terms
    results: Results = field(default_factory=Results)
    extremes: Extremes | None = None
