"""What answers for one side, in a process of its own or in the caller's."""

from __future__ import annotations

import gc
import os
import platform
import sys
import threading
import time
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from typing import Any

from ...cases.errors import Unavailable, UsageError
from .chance import Chance
from .patching import in_newer_python
from .record import Batching, Named, Setup, Whole
from .script import Script
from .trace import End
from .tracer import Tracer
from .trainee import Trainee
from .wire import Wire

# By the package that a model's class comes from: the function that makes a trainee of it.
_FROM_OBJECTS = {
    "keras": "frameworks.keras.training.given:from_objects",
    "tf_keras": "frameworks.keras.training.given:from_objects",
    "torch": "frameworks.torch.training.given:from_objects",
    "flax": "frameworks.jax.training:from_objects",
}


@dataclass(frozen=True)
class Ask:
    verb: str  # a method of `Session`, or else of its trainee
    arguments: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Answer:
    value: Any = None
    refusal: UsageError | Unavailable | None = None
    failure: str = ""  # a phrase that follows the side's name


class Session:
    def __init__(self, wire: Wire | None = None) -> None:
        self._wire = wire
        self._trainee: Trainee | None = None
        self._tracer: Tracer | None = None
        self._has_finished = False

    def run(self, ask: Ask) -> Answer:
        if self._trainee is None and not hasattr(self, ask.verb):
            return Answer(failure="cannot be called again outside its own loop")
        if self._tracer is not None:
            self._tracer.chance.before_update(0)  # so that a model that draws is a function all the same
        try:
            verb = getattr(self, ask.verb, None) or getattr(self._trainee, ask.verb)
            return Answer(verb(*ask.arguments))
        except (UsageError, Unavailable) as refusal:
            return Answer(refusal=refusal)
        except NotImplementedError:
            return Answer(failure="cannot be called again outside its own loop")
        except Exception as error:
            return Answer(failure=_in_words(error))

    def follow_script(self, script: Script, in_order: bool) -> End:
        """Run the script, which sends its trace before this answers."""
        assert self._wire is not None
        self._tracer = Tracer(self._wire, Chance(in_order))
        end = script.run(self._tracer)
        self._has_finished = end.finished
        return end

    def describe(self) -> Setup:
        """Say what is known of the script that was followed. Its trace stands even if it cannot be replayed."""
        assert self._tracer is not None and self._tracer.listener is not None
        setup = self._tracer.setup(self._has_finished)
        setup.about["python"] = platform.python_version()
        try:
            self._trainee = self._tracer.listener.trainee(setup)
        except Exception as error:
            setup = replace(setup, replay_failure=_in_words(error))
        return setup if self._trainee is None else replace(self._trainee.setup, is_replayable=True)

    def train_whole(self, script: Script, whole: Whole) -> Named:
        """Train to the end, and return the weights that the training started from."""
        assert self._wire is not None
        tracer = Tracer(self._wire, Chance(in_order=False), whole)
        script.run(tracer)
        assert tracer.listener is not None
        self._trainee = tracer.listener.trainee(tracer.setup(finished=True))
        return {} if self._trainee is None else self._trainee.start

    def open_code(self, label: str, path: str, name: str, batching: Batching) -> Setup:
        return self.open_objects(label, in_newer_python("user_code.loading:load_value")(path, name), batching)

    def open_file(self, label: str, path: str, trust: bool, batching: Batching) -> Setup:
        load = in_newer_python("frameworks.keras.training.given:load_compiled")
        return self.open_objects(label, load(path, trust), batching)

    def open_objects(self, label: str, given: Any, batching: Batching) -> Setup:
        parts = given if isinstance(given, (tuple, list)) else (given, None, None)
        package = _package_of(parts[0]) if len(parts) == 3 else ""
        if not package or (parts[1] is None and "keras" not in package):
            raise UsageError(
                f"{label} is a {type(given).__name__}. Give a training script, a compiled Keras model, or "
                "(model, loss, optimizer) of torch, Keras or Flax."
            )
        trainee: Trainee = in_newer_python(_FROM_OBJECTS[package])(*parts, batching)
        self._trainee = trainee
        return replace(trainee.setup, is_replayable=True)

    def ask_program(self, verb: str, *arguments: Any) -> Any:
        program = self._trainee and self._trainee.program()
        return program and getattr(program, verb)(*arguments)


def _in_words(error: Exception) -> str:
    return f"raised {type(error).__name__}: {' '.join(str(error).split())[:300]}"


def _package_of(model: object) -> str:
    """A linen model is given with its variables, as a pair."""
    if isinstance(model, tuple) and model:
        model = model[0]
    packages = {base.__module__.partition(".")[0] for base in type(model).__mro__}
    return next((package for package in _FROM_OBJECTS if package in packages), "")


def serve(connection: Any) -> None:
    """Answer the harness until it hangs up."""
    wire = Wire(connection)
    session = Session(wire)
    gc.freeze()
    while True:
        wire.send(session.run(wire.receive()))


def main() -> None:
    """The program of a side's process. Its arguments are the descriptor of its socket, and the harness's id."""
    descriptor, parent = map(int, sys.argv[1:3])
    os.set_inheritable(descriptor, False)

    def die_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.25)
        os._exit(1)

    threading.Thread(target=die_with_parent, daemon=True).start()
    serve(Connection(descriptor))
