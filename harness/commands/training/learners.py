"""The two sides of a training comparison: how each is opened, and how it is asked."""

import os
import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ....cases.errors import Unavailable, UsageError
from ....implementations.loading import live
from ....implementations.loading.programs import find_program
from ....implementations.training.record import Batching, Mending, Setup
from ....implementations.training.scratch import Scratch, open_scratch
from ....implementations.training.script import Script
from ....implementations.training.session import Answer, Ask, Session
from ...opening.naming import is_function, split_function
from ...opening.workers.interpreter import find_interpreter
from ...opening.workers.runner import InProcess, Runner
from ...opening.workers.worker import Worker
from ...settings import Settings

START_SECONDS = 300.0
_KINDS = (
    "Give a training script such as train.py, a compiled Keras model, or file.py:name for (model, loss, optimizer)."
)


class Failed(Exception):
    """A side could not do what a stage asked of it. The message is a sentence that names the side."""


@dataclass
class Learner:
    label: str
    runner: Runner
    setup: Setup = field(init=False)
    undoing: list[Mending] = field(default_factory=list)  # what puts a live model back as it was

    def submit(self, verb: str, *arguments: Any) -> None:
        self.runner.submit(Ask(verb, arguments))

    def take(self) -> Any:
        reply = self.runner.take()
        if reply.failure:
            raise Failed(f"{self.label} {reply.failure.text.rstrip('.')}.")
        assert isinstance(reply.found, Answer)
        if reply.found.refusal:
            raise reply.found.refusal
        return reply.found.value

    def ask(self, verb: str, *arguments: Any) -> Any:
        self.submit(verb, *arguments)
        return self.take()

    def line(self, *topics: str) -> str:
        """For example " (port.py, line 12)"; or nothing, if none of them has a known line."""
        lines = dict.fromkeys(filter(None, map(self.setup.lines.get, topics)))
        return f" ({'; '.join(lines)})" if lines else ""

    def put_back(self) -> None:
        for mending in reversed(self.undoing):
            self.ask("mend", mending)
        self.ask("load", self.setup.start)


def ask_both(learners: Sequence[Learner], verb: str, *arguments: Sequence[Any]) -> list[Any]:
    """Each of `arguments` has a value for each side. The two work at the same time."""
    for k, learner in enumerate(learners):
        learner.submit(verb, *(argument[k] for argument in arguments))
    values, failures = [], []
    for learner in learners:
        try:
            values.append(learner.take())
        except Failed as failure:
            failures.append(failure)
    if failures:
        raise failures[0]
    return values


def script_words(spec: object) -> list[str]:
    """A script and its arguments; or nothing, if the side is no script."""
    if not isinstance(spec, str):
        return []
    if spec.lower().endswith(".py") and os.path.isfile(spec):
        return [spec]
    try:
        words = shlex.split(spec)
    except ValueError as error:
        raise UsageError(f'{spec!r} cannot be read as a command: {error}. Write "train.py --lr 0.1".') from None
    if words and words[0] in ("python", "python3"):
        words = words[1:]
    return words if words and words[0].lower().endswith(".py") else []


def files_of(spec: str) -> list[str]:
    """Those that a side may read, which no report may overwrite."""
    return [spec, spec.rpartition(":")[0], *script_words(spec)]


def start_worker(settings: Settings, timeout: float, label: str, scratch: Scratch | None = None) -> Runner:
    """Start a worker. With `scratch`, all that it writes goes there."""
    python = find_interpreter(settings.interpreter).for_worker(label)
    launcher = scratch.launcher if scratch else []
    return Worker(".training.session:Session", {}, {}, timeout, python, launcher)


def start_script(spec: str, settings: Settings, timeout: float, opened: ExitStack) -> tuple[Learner, Script]:
    path, *arguments = script_words(spec)
    if not os.path.isfile(path):
        raise UsageError(f"There is no file {path!r}. Check the path; it is relative to {os.getcwd()}.")
    scratch = opened.enter_context(open_scratch(Path(path)))
    learner = Learner(spec, start_worker(settings, timeout, spec, scratch))
    opened.callback(learner.runner.close)
    return learner, Script(spec, Path(path), tuple(arguments), scratch)


def open_learners(
    specs: Sequence[object], settings: Settings, steps: int, data: Batching | None, opened: ExitStack
) -> list[Learner]:
    learners = [_started(spec, settings.for_side(k), steps, data, opened) for k, spec in enumerate(specs)]
    for learner, spec in zip(learners, specs):
        try:
            learner.setup = learner.take()
        except Failed as failure:
            raise _refusal(str(failure), spec) from None
        if isinstance(learner.runner, InProcess):
            opened.callback(learner.put_back)
    if learners[0].label == learners[1].label:
        for learner, letter in zip(learners, "AB"):
            learner.label += f" ({letter})"
    return learners


def _started(spec: object, settings: Settings, steps: int, data: Batching | None, opened: ExitStack) -> Learner:
    timeout = settings.timeout or START_SECONDS
    if isinstance(spec, str) and script_words(spec):
        learner, script = start_script(spec, settings, timeout, opened)
        learner.submit("watch", script, steps)
        return learner
    label = label_of(spec)
    opening = _opening(spec, settings)
    if data is None:
        raise UsageError(f"{label} is no script, so it has no data of its own. Give inputs and labels with --data.")
    if isinstance(spec, str):
        learner = Learner(label, start_worker(settings, timeout, label))
        opened.callback(learner.runner.close)
    else:
        learner = Learner(label, InProcess(Session()))
    learner.submit(opening[0], label, *opening[1:], data)
    return learner


def label_of(spec: object) -> str:
    if isinstance(spec, str):
        return spec
    while isinstance(spec, tuple | list) and spec:
        spec = spec[0]
    return live.label_of(spec)


def _opening(spec: object, settings: Settings) -> tuple[Any, ...]:
    """A verb of `Session`, and its arguments."""
    if not isinstance(spec, str):
        return "open_objects", spec
    if is_function(spec):
        return "open_code", *split_function(spec)
    if not os.path.exists(spec):
        raise UsageError(f"There is no file {spec!r}. {_KINDS}")
    file = find_program(spec)
    if file is None or file.format.name != "Keras":
        raise UsageError(f"{spec} holds no loss and no optimizer. {_KINDS}")
    if not settings.trust and file.format.runs_code(file.path):
        raise UsageError(f"Loading {spec} can run code from the file. Where you trust it, add --trust.")
    return "open_file", file.path, settings.trust


def _refusal(failure: str, spec: object) -> Exception:
    if " hung: " in failure:
        return Unavailable(
            f"{failure} It had not made its first updates by then. Raise --timeout, or give it less data to prepare."
        )
    if " crashed " in failure:
        return Unavailable(f"{failure} Check that it runs by itself.")
    if script_words(spec):
        return UsageError(f"{failure} That came when its model was called again. Check that it can be, on one batch.")
    return UsageError(f"{failure} Check that the model and its loss accept what is in --data.")
