"""The two sides of a training comparison: how each is opened, and how it is asked."""

import os
import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ....cases.errors import UsageError
from ....implementations.loading import live
from ....implementations.loading.programs import find_program
from ....implementations.training.record import Batching, Mending, Setup
from ....implementations.training.scratch import Scratch, open_scratch
from ....implementations.training.script import Script
from ....implementations.training.session import Answer, Ask
from ...opening.naming import is_function, split_function
from ...opening.workers.interpreter import find_interpreter
from ...settings import Settings
from .process import Channel, InThisProcess, SideProcess

_SUFFIXES = (".py", ".ipynb")
_ANSWER_SECONDS = 300.0
_KINDS = (
    "Give a training script such as train.py, a compiled Keras model, or file.py:name for (model, loss, optimizer)."
)


class Failed(Exception):
    """A side could not do what a stage asked of it. The message is a sentence that names the side."""


@dataclass
class Learner:
    label: str
    channel: Channel
    setup: Setup = field(init=False)
    undoing: list[Mending] = field(default_factory=list)  # what puts a live model back as it was

    def submit(self, verb: str, *arguments: Any) -> None:
        self.channel.send(Ask(verb, arguments))

    def take(self) -> Any:
        return self.value_of(self.channel.receive())

    def value_of(self, answer: Answer) -> Any:
        if answer.refusal:
            raise answer.refusal
        if answer.failure:
            raise Failed(f"{self.label} {answer.failure.rstrip('.')}.")
        return answer.value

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
    if spec.lower().endswith(_SUFFIXES) and os.path.isfile(spec):
        return [spec]
    try:
        words = shlex.split(spec)
    except ValueError as error:
        raise UsageError(f'{spec!r} cannot be read as a command: {error}. Write "train.py --lr 0.1".') from None
    if words and words[0] in ("python", "python3"):
        words = words[1:]
    if words[:1] == ["-m"] and words[1:]:
        module = words[1].replace(".", os.sep)
        words = [os.path.join(module, "__main__.py") if os.path.isdir(module) else f"{module}.py", *words[2:]]
    return words if words and words[0].lower().endswith(_SUFFIXES) else []


def files_of(spec: str) -> list[str]:
    """Those that a side may read, which no report may overwrite."""
    return [spec, spec.rpartition(":")[0], *script_words(spec)]


def start_process(label: str, python: str, scratch: Scratch | None, timeout: float) -> Channel:
    """Start a side's process. With `scratch`, all that it writes goes there."""
    return SideProcess(label, python, scratch.launcher if scratch else [], timeout)


def start_script(spec: str, settings: Settings, opened: ExitStack) -> tuple[Learner, Script, Scratch]:
    path, *arguments = script_words(spec)
    if not os.path.isfile(path):
        raise UsageError(f"There is no file {path!r}. Check the path; it is relative to {os.getcwd()}.")
    python = find_interpreter(settings.interpreter).path
    scratch = opened.enter_context(open_scratch(Path(path)))
    learner = Learner(spec, start_process(spec, python, scratch, settings.timeout or _ANSWER_SECONDS))
    opened.callback(learner.channel.close)
    script = Script(spec, spec, str(scratch.as_seen(Path(path))), tuple(arguments), scratch.limits())
    return learner, script, scratch


def open_objects(spec: object, settings: Settings, data: Batching | None, opened: ExitStack) -> Learner:
    """Open a side that is no script."""
    label, (verb, *arguments) = label_of(spec), _opening(spec, settings)
    if data is None:
        raise UsageError(f"{label} is no script, so it has no data of its own. Give inputs and labels with --data.")
    channel: Channel = InThisProcess()
    if isinstance(spec, str):
        python = find_interpreter(settings.interpreter).for_worker(label)
        channel = start_process(label, python, None, settings.timeout or _ANSWER_SECONDS)
    opened.callback(channel.close)
    learner = Learner(label, channel)
    try:
        learner.setup = learner.ask(verb, label, *arguments, data)
    except Failed as failure:
        raise UsageError(f"{failure} Check that the model and its loss accept what is in --data.") from None
    if not isinstance(spec, str):
        opened.callback(learner.put_back)
    return learner


def tell_apart(learners: Sequence[Learner]) -> None:
    if len(learners) == 2 and learners[0].label == learners[1].label:
        for learner, letter in zip(learners, "AB"):
            learner.label += f" ({letter})"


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
    return "open_file", str(file.path), settings.trust
