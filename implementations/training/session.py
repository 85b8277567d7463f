"""What answers for one side, in its worker process or in the caller's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...cases.errors import Unavailable, UsageError
from ..adapter import load
from .record import Batching, Named, Setup
from .script import Script, Whole
from .trainee import Trainee

# By the package that a model's class comes from: the function that makes a trainee of it.
_FROM_OBJECTS = {
    "keras": ".frameworks.keras.training.given:from_objects",
    "tf_keras": ".frameworks.keras.training.given:from_objects",
    "torch": ".frameworks.torch.training.given:from_objects",
    "flax": ".frameworks.jax.training:from_objects",
}


@dataclass(frozen=True)
class Ask:
    verb: str  # a method of `Session`, or else of its trainee
    arguments: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Answer:
    value: Any = None
    refusal: UsageError | Unavailable | None = None


class Session:
    _trainee: Trainee

    def about(self) -> dict[str, str]:
        return {}

    def run(self, ask: Ask) -> Answer:
        verb = getattr(self, ask.verb, None) or getattr(self._trainee, ask.verb)
        try:
            return Answer(verb(*ask.arguments))
        except (UsageError, Unavailable) as refusal:
            return Answer(refusal=refusal)

    def watch(self, script: Script, steps: int) -> Setup:
        self._trainee = script.run(steps)
        return self._trainee.setup

    def train_whole(self, script: Script, whole: Whole) -> Named:
        """Train to the end, and return the weights that the training started from."""
        self._trainee = script.run(0, whole)
        return self._trainee.start

    def open_code(self, label: str, path: str, name: str, batching: Batching) -> Setup:
        return self.open_objects(label, load(".user_code.loading:load_value")(path, name), batching)

    def open_file(self, label: str, path: Path, trust: bool, batching: Batching) -> Setup:
        return self.open_objects(label, load(".frameworks.keras.training.given:load_compiled")(path, trust), batching)

    def open_objects(self, label: str, given: Any, batching: Batching) -> Setup:
        parts = given if isinstance(given, tuple | list) else (given, None, None)
        package = _package_of(parts[0]) if len(parts) == 3 else ""
        if not package or (parts[1] is None and "keras" not in package):
            raise UsageError(
                f"{label} is a {type(given).__name__}. Give a training script, a compiled Keras model, or "
                "(model, loss, optimizer) of torch, Keras or Flax."
            )
        trainee: Trainee = load(_FROM_OBJECTS[package])(*parts, batching)
        self._trainee = trainee
        return trainee.setup

    def ask_program(self, verb: str, *arguments: Any) -> Any:
        program = self._trainee.program()
        return program and getattr(program, verb)(*arguments)


def _package_of(model: object) -> str:
    """A linen model is given with its variables, as a pair."""
    if isinstance(model, tuple) and model:
        model = model[0]
    packages = {base.__module__.partition(".")[0] for base in type(model).__mro__}
    return next((package for package in _FROM_OBJECTS if package in packages), "")
