"""One side of a comparison."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar

from ...cases.space import Support
from ...implementations.conventions.switches import Conventions
from ...implementations.cudnn.driver import present_gpu
from ...implementations.programs.calling import Calling, Request, Variant
from ...implementations.programs.program import Description
from ...implementations.user_code.usage import Surveyed
from ...reports.result import Recognised, SideInfo
from .workers.runner import Introduction, Reply, Runner, Task
from .workers.worker import Worker

if TYPE_CHECKING:
    from ...implementations.layers.layer import Model


@dataclass(frozen=True)
class Side:
    label: str
    runner: Runner
    support: Mapping[str, Support]  # by cell
    # How to name it on the command line, or nothing for a Python object that has no such name.
    argument: str = ""
    declares: Mapping[str, Conventions] = field(default_factory=dict)
    form: str = "torch"
    roundoff: Callable[[str], float] = lambda dtype: 0.0
    user_code: bool = False
    warning: str = ""  # for the notes of every report
    own_weights: bool = False  # it ignores a problem's weights
    on_gpu: bool = False
    surveyed: Surveyed | None = None  # of code whose names did not say how it is called
    keys: tuple[str, ...] = ()  # its own names for the two matrices and the biases
    found: Recognised | None = None  # the survey, for the report
    introduced: Introduction | None = None  # of a whole model, once its first calls have shown more

    def run(self, problem: Task) -> Reply:
        self.runner.submit(problem)
        return self.runner.take()

    def run_ahead(self, problem: Task) -> Callable[[], Reply]:
        """A side in another process starts on it now. Any other runs it when the reply is asked for."""
        if isinstance(self.runner, Worker):
            return self.runner.submit_ahead(problem)
        return lambda: self.run(problem)

    @property
    def description(self) -> Description:
        """Of a whole model."""
        description = (self.introduced or self.runner.introduction()).description
        assert description is not None
        return description

    def described_again(self, entry_point: str = "") -> "Side":
        found = self.run(Request("describe", Calling((), variant=Variant(entry_point)))).found
        if not isinstance(found, tuple):
            return self
        description, about = found
        return replace(self, introduced=Introduction(self.runner.introduction().about | about, None, description))

    def described_as(self, **changes: Any) -> "Side":
        introduced = self.introduced or self.runner.introduction()
        return replace(self, introduced=replace(introduced, description=replace(self.description, **changes)))

    def info(self) -> SideInfo:
        about = dict((self.introduced or self.runner.introduction()).about)
        gpu = present_gpu()
        return SideInfo(name=self.label, device=about.pop("device", ""), versions=about, found=self.found, gpu=gpu)

    def __enter__(self) -> "Side":
        return self

    def __exit__(self, *_: object) -> None:
        self.runner.close()


_Labelled = TypeVar("_Labelled", Side, "Model")


def told_apart(sides: list[_Labelled]) -> list[_Labelled]:
    """With (A) and (B) after two equal labels, since causes name their side by its label."""
    if len(sides) == 2 and sides[0].label == sides[1].label != "reference":
        return [replace(side, label=f"{side.label} ({letter})") for side, letter in zip(sides, "AB")]
    return sides
