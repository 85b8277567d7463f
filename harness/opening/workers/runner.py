"""What runs problems for a side, and how one call's failure is put into words."""

import dis
import traceback
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from ....cases.problem import Outputs, Problem
from ....implementations.adapter import Adapter, Misbehaved
from ....implementations.frameworks.gpus import if_hidden
from ....implementations.programs.calling import Request
from ....implementations.programs.driver import Driver
from ....implementations.programs.program import Description
from ....implementations.user_code.adapter import Function
from ....implementations.user_code.signature import Signature
from ....implementations.user_code.usage import Survey
from ...judging.failure import Failure
from .deadline import seconds_left

Task: TypeAlias = Problem | Survey | Request  # the last is for a whole model
Answering: TypeAlias = "Adapter | Function | Driver"
_OWN_FOLDERS = ("implementations", "cases", "harness")
_STANDARD_LIBRARY = str(Path(traceback.__file__).parent)
LIBRARIES = {
    *("rnnparity", "numpy", "scipy", "einops", "opt_einsum", "torch", "triton", "onnx", "onnxruntime"),
    *("tensorflow", "keras", "tf_keras", "jax", "jaxlib", "flax", "equinox", "haiku"),
}


@dataclass(frozen=True)
class Reply:
    outputs: Outputs = field(default_factory=dict)
    failure: Failure | None = None
    found: object = None  # in place of outputs: a program's inner tensors or its layers, or what a survey found
    printed: str = ""
    bloated: bool = False  # the process has grown so much that it should be replaced
    absent: bool = False  # a recorded side was never given this problem
    device: str = ""  # of a user's cell, which may show it only when it runs


@dataclass(frozen=True)
class Introduction:
    """What an adapter says of itself once it is made."""

    about: dict[str, str]
    signature: Signature | None = None  # of a user's function
    description: Description | None = None  # of a whole model

    @classmethod
    def of(cls, adapter: Answering) -> "Introduction":
        return cls(adapter.about(), getattr(adapter, "signature", None), getattr(adapter, "description", None))


class NotRecorded(Exception):
    """Raised by an adapter that can only look answers up."""


class Runner(Protocol):
    """A queue of problems: replies come in the order of submitting."""

    def submit(self, problem: Task) -> None: ...
    def ready(self) -> bool:
        """Whether `take` has nothing to wait for."""

    def take(self) -> Reply: ...
    def introduction(self) -> Introduction:
        """Raises what making the adapter raised."""

    def close(self) -> None: ...


def attempt(adapter: Answering, problem: Task) -> Reply:
    try:
        result = adapter.run(problem)  # type: ignore[arg-type]
        return Reply(result) if isinstance(result, dict) else Reply(found=result)
    except NotRecorded:
        return Reply(absent=True)
    except Misbehaved as error:
        return Reply(failure=Failure("misbehaved", str(error)))
    except (Exception, SystemExit) as error:
        text = f"raised {describe(error)}"
        return Reply(failure=Failure("raised", text, type(error).__name__, declared=_is_declared(error)))


def _is_declared(error: BaseException) -> bool:
    """Whether an `assert` or a `raise` of the side's own made the error, and no library that it computes with."""
    trace = error.__traceback__
    if trace is None or error.__cause__ or (error.__context__ and not error.__suppress_context__):
        return False
    while trace.tb_next:
        trace = trace.tb_next
    package = trace.tb_frame.f_globals.get("__name__", "").partition(".")[0]
    code = trace.tb_frame.f_code
    is_standard = code.co_filename.startswith(_STANDARD_LIBRARY) and "-packages" not in code.co_filename
    if package in LIBRARIES or is_standard:
        return False
    return dis.opname[code.co_code[trace.tb_lasti]] == "RAISE_VARARGS"


def describe(error: BaseException) -> str:
    """The exception, with the innermost line of user code that it passed through."""
    root = Path(__file__).parents[3]
    own = tuple(str(root / folder) for folder in _OWN_FOLDERS)
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if "-packages" not in frame.filename and not frame.filename.startswith((*own, "<"))
    ]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}{place}{if_hidden(error)}"


class InProcess:
    """Runs Python objects in the caller's process, where nothing guards against a crash or a hang."""

    def __init__(self, adapter: Answering) -> None:
        self._adapter = adapter
        self._waiting: deque[Task] = deque()

    def submit(self, problem: Task) -> None:
        self._waiting.append(problem)

    def ready(self) -> bool:
        return True

    def take(self) -> Reply:
        seconds_left()  # a call in this process cannot be cut short, so none begins after the budget
        return attempt(self._adapter, self._waiting.popleft())

    def introduction(self) -> Introduction:
        return Introduction.of(self._adapter)

    def close(self) -> None:
        self._waiting.clear()


@dataclass(frozen=True)
class Through:
    """A runner that changes each task on its way in, and each reply on its way out."""

    runner: Runner
    going: Callable[[Any], Task]
    coming: Callable[[Reply, Any], Reply] = lambda reply, problem: reply
    _waiting: deque[Task] = field(default_factory=deque)

    def submit(self, problem: Task) -> None:
        self._waiting.append(problem)
        self.runner.submit(self.going(problem))

    def ready(self) -> bool:
        return self.runner.ready()

    def take(self) -> Reply:
        return self.coming(self.runner.take(), self._waiting.popleft())

    def introduction(self) -> Introduction:
        return self.runner.introduction()

    def close(self) -> None:
        self.runner.close()
