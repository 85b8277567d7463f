"""From a file or a live object to the program that runs it whole."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...cases.errors import Unavailable, UsageError
from ...cases.problem import Outputs
from ..adapter import load
from ..frameworks.record import ProgramFormat
from ..programs.driver import Driver
from ..programs.program import Description, NotWhole, Program
from ..programs.python import OnNumpy, parameters
from ..registry import PROGRAMS
from ..user_code.hints import is_weight
from ..user_code.loading import load_callable
from ..user_code.remote import versions_of
from .formats import sample_of
from .live import framework_of
from .reading import split_selection


@dataclass(frozen=True)
class ProgramFile:
    path: Path
    part: str
    format: ProgramFormat


def find_program(spec: str) -> ProgramFile | None:
    """Nothing for a file that holds only weights, for chosen layers, and for a file that its reader will refuse."""
    prefix, _, rest = spec.partition(":")
    chosen = [format for format in PROGRAMS if format.prefix == prefix and not Path(spec).exists()]
    path, names = split_selection(rest if chosen else spec)
    if chosen and not path.is_file():
        raise UsageError(f"There is no file {rest!r}. Check the path; it is relative to {Path.cwd()}.")
    try:
        sample = sample_of(path)
        format = next(iter(chosen or (one for one in PROGRAMS if one.recognises(sample))), None)
    except Exception:  # whatever a damaged file raises, reading its layers names the fault
        return None
    if format is None or (names and not format.has_parts):
        return None
    return ProgramFile(path, ",".join(names), format)


def open_file(opener: str, path: Path, part: str) -> Driver:
    try:
        return Driver(load(opener)(path, part))
    except (UsageError, NotWhole):
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:300].rstrip(".")
        raise Unavailable(f"{path} cannot run: {reason}. For its recurrent layers alone, add --scope layers.") from None


def open_code(path: str, name: str, inference: bool, guest: str = "", device: str = "") -> Driver:
    """`file.py:name`: a model, a function on arrays, or a function without arguments that returns one of those."""
    value = load_callable(path, name, guest)
    if device:
        value = load(".frameworks.torch.devices:moved")(value, device, f"{path}:{name}")
    if isinstance(value, type):
        raise NotWhole(
            f"{path}:{name} is a class. Name a function without arguments that builds it and loads its weights."
        )
    return open_object(value, inference)


def takes_weights(function: Callable[..., object]) -> bool:
    """Whether it is a cell, to be given weights, and no model."""
    if isinstance(function, type):
        return True
    return framework_of(function) is None and any(is_weight(spec.name) for spec in parameters(function))


def open_object(value: object, inference: bool) -> Driver:
    if framework := framework_of(value):
        return Driver(load(framework.as_program)(value, inference))
    assert callable(value)
    if takes_weights(value):
        raise NotWhole("It takes weights, so it is a cell and not a model.")
    return Driver(_AnyArrays(value, inference))


class _AnyArrays(Program):
    """A function gets NumPy arrays; or torch tensors, if torch is in use and the first call works only with those."""

    def __init__(self, function: Callable[..., object], inference: bool) -> None:
        self._candidates: list[Program] = [OnNumpy(function)]
        self._versions = versions_of(function)
        if "torch" in sys.modules:
            self._candidates.append(load(".frameworks.torch.program:from_object")(function, inference))

    def describe(self) -> Description:
        return self._candidates[-1].describe()

    def run(self, inputs: Outputs) -> Outputs:
        errors = []
        for candidate in self._candidates:
            try:
                with candidate.fresh():
                    candidate.run(inputs)
            except Exception as error:
                errors.append(error)
                continue
            # From here on it is that program.
            for verb in ("run", "fresh", "twin", "tap", "gradients", "about"):
                setattr(self, verb, getattr(candidate, verb))
            return candidate.run(inputs)
        raise errors[-1] if isinstance(errors[0], TypeError | AttributeError) else errors[0]

    def about(self) -> dict[str, str]:
        return self._candidates[-1].about() | self._versions
