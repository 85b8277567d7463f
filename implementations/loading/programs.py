"""From a file or a live object to the program that runs it whole."""

from dataclasses import dataclass
from pathlib import Path

from ...cases.errors import Unavailable, UsageError
from ..adapter import load
from ..frameworks.gpus import WHERE_IT_IS, Placement, placing
from ..frameworks.record import ProgramFormat
from ..programs.driver import Driver
from ..programs.program import Unloadable
from ..programs.python import named_parameters, parameters
from ..registry import FORMATS, framework_of_model, programs
from ..user_code.loading import load_callable
from .any_arrays import AnyArrays
from .formats import sample_of
from .live import framework_of
from .on_gpu import OnGpu
from .reading import split_selection


@dataclass(frozen=True)
class ProgramFile:
    path: Path
    part: str
    format: ProgramFormat

    @property
    def hides_its_layers(self) -> bool:
        """Whether they can be seen only once it is loaded."""
        return self.format.runs_code(self.path) or not _has_reader(self.path)


def _has_reader(path: Path) -> bool:
    return any(format.locate(path) or format.recognises(sample_of(path)) for format in FORMATS)


def find_program(spec: str) -> ProgramFile | None:
    """Nothing for a file that holds only weights, for chosen layers, and for a file that its reader will refuse."""
    prefix, _, rest = spec.partition(":")
    chosen = [format for format in programs() if format.prefix == prefix and not Path(spec).exists()]
    path, names = split_selection(rest if chosen else spec)
    if chosen and not path.is_file():
        raise UsageError(f"There is no file {rest!r}. Check the path; it is relative to {Path.cwd()}.")
    try:
        sample = sample_of(path)
        format = next(iter(chosen or (one for one in programs() if one.recognises(sample))), None)
    except Exception:  # whatever a damaged file raises, reading its layers names the fault
        return None
    if format is None or (names and not format.has_parts):
        return None
    return ProgramFile(path, ",".join(names), format)


def open_file(opener: str, path: Path, part: str, label: str) -> Driver:
    try:
        return Driver(load(opener)(path, part))
    except UsageError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:300].rstrip(".")
        step = "For its recurrent layers alone, add --scope layers" if _has_reader(path) else "Copy or convert it again"
        raise Unavailable(f"{label} cannot run: {reason}. {step}.") from None


def open_code(path: str, name: str, inference: bool, guest: str = "", placement: Placement = WHERE_IT_IS) -> Driver:
    """`file.py:name`: a model, a function on arrays, or something without arguments that returns one of those."""
    value = _built(load_callable(path, name, guest), f"{path}:{name}")
    with placing(placement):
        driver = open_object(value, inference)
    return OnGpu(driver.program, placement.insists) if placement.on_gpu else driver


def open_object(value: object, inference: bool) -> Driver:
    value = _built(value, getattr(value, "__name__", ""))
    if framework := framework_of(value) or framework_of_model(value):
        return Driver(load(framework.as_program)(value, inference))
    assert callable(value)
    return Driver(AnyArrays(value, inference))


def _built(value: object, label: str) -> object:
    if not isinstance(value, type):
        return value
    advice = "Build the model and load its weights in a function without arguments, and name that: model.py:net."
    if needed := [spec.name for spec in parameters(value) if not spec.optional and named_parameters(value)]:
        raise Unloadable(f"{label} is a class whose constructor needs {', '.join(needed)}. {advice}")
    try:
        return value()
    except Exception as error:
        raise Unloadable(f"{label} is a class whose constructor raised {error!r}. {advice}") from None
