"""One section of a plan: its sides, where its cases come from, and who explains them."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from typing_extensions import Self

from ...cases.case import Case
from ...cases.choosing import affordable
from ...cases.generator import generate
from ...cases.space import Space
from ...reports.result import Cause, Location, Stage
from ..judging.outcome import Outcome
from ..opening.side import Side


@dataclass(frozen=True)
class Trace:
    """Where two sides part."""

    location: Location | None = None
    stages: list[Stage] = field(default_factory=list)
    side: str = ""  # whose tensors the stages are


@dataclass(frozen=True)
class Diagnosis:
    causes: list[Cause] = field(default_factory=list)
    confirmed_on: int = 0  # fresh cases that agree once the causes are accounted for
    complete: bool = False  # the causes are shown directly, and need no such cases
    # Conventions that both sides share: no causes, but the envelope depends on them.
    shared: list[Cause] = field(default_factory=list)
    # What fitted the probes, confirmed or not. Safe to accept on request, since everything else is then judged.
    fitted: list[Cause] = field(default_factory=list)
    accept: Callable[[Any, list[Cause]], "Trial"] = lambda trial, causes: trial  # with those taken as given
    worded: Callable[[Cause], Cause] = lambda cause: cause  # for the report
    trace: Callable[[Outcome], Trace] = lambda shown: Trace()


@dataclass(frozen=True)
class Trial:
    """What the trials of cells and of whole models have in common."""

    name: str
    space: Space
    sides: tuple[Side, ...]
    _: KW_ONLY
    explain: Callable[..., Diagnosis] = lambda tally, cases: Diagnosis()
    replay: Callable[[Case], str] = lambda case: case.id
    cases: tuple[Case, ...] = ()  # in place of generated ones
    leading: tuple[Case, ...] = ()  # before the generated ones
    explains: bool = True  # if not, its cases are judged and no more
    first: tuple["Trial", ...] = ()  # on the user's inputs; where those agree, this trial is not needed
    is_sequel: bool = False  # it runs only if all the others agree
    stops_early: bool = False  # a few differing cases end the run, since each costs further calls
    # What is known before anything runs.
    doubt: str = ""  # why agreeing cases would not be enough
    allowed: tuple[Cause, ...] = ()
    notes: tuple[str, ...] = ()

    def forward(self) -> Self:
        """Without gradients."""
        raise NotImplementedError

    def generated(self, count: int, seed: int) -> Iterator[Case]:
        return generate(self.space, count, seed)

    def work_of(self, case: Case) -> float:
        """In multiplications."""
        raise NotImplementedError

    def affordable(self, cases: list[Case]) -> list[Case]:
        """Those generated cases; or fewer and smaller ones, if they would cost too much."""
        return affordable(cases, self.space, self.work_of)

    def not_covered(self, reached: Mapping[str, int]) -> list[str]:
        return self.space.gaps(reached)

    def departing(self, indices: Collection[int]) -> list[str]:
        return [self.sides[index].label for index in sorted(indices)]

    @property
    def is_of_one_model(self) -> bool:
        """Whether its two sides are one model that is called in two ways."""
        return False

    def never_judged(self, judged: Collection[str]) -> list[str]:
        """The outputs that are not among those which some case has judged."""
        return []
