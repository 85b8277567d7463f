"""All that rnnparity knows of one framework. Its code is named, and imported only when it is needed."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ...cases.dtypes import DTYPES
from ...cases.problem import Outputs, Problem
from ..adapter import Entry, Run
from ..layers.assumptions import Assumptions
from ..layers.layer import Layer
from ..layers.tensors import Found, Tensors
from ..layers.writing import Target

ON_CPU = {"CUDA_VISIBLE_DEVICES": "-1", "JAX_PLATFORMS": "cpu"}


@dataclass(frozen=True)
class Arrays:
    """How a user's function is called on the framework's arrays."""

    annotation: str  # a pattern for the annotations that ask for them
    call: str  # "module:function", of the type `calling.Caller`
    program: str = ""  # "module:class" of the `PythonProgram` for a function on them


@dataclass(frozen=True)
class Sample:
    """What a file is recognised by."""

    path: Path
    head: bytes  # its first 64
    members: frozenset[str]  # if it is a folder or a zip archive, the last part of each name in it


@dataclass(frozen=True)
class Source:
    """A file that is being read."""

    path: Path
    format: "Format"
    assumptions: Assumptions
    scope: str  # its name in `--assume SCOPE:KEY=VALUE`
    opened: ExitStack  # closes what has to stay open while tensors are read


@dataclass(frozen=True)
class Contents:
    tensors: Tensors
    size: int = 0  # in bytes, if they lie in more than the one file
    header: object = None  # what else the file says, for its own framework to read


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    open: str  # "module:function", from a `Source` to its `Contents`, or straight to what is `Found` in it
    recognises: Callable[[Sample], bool] = lambda sample: False
    locate: Callable[[Path], Path | None] = lambda path: None  # for a format of several files: the path to open
    needs: tuple[str, ...] = ()
    runtime: str = ""  # runs every layer in it, whoever's names they have
    # "module:function" that takes a path, a draft from `replacing` and `Mend` records, and writes the mended copy.
    edit: str = ""
    # "module:function" that takes a path and `--trust`, and loads the file as its users do, if `open` does less.
    loader: str = ""
    also_mends: tuple[str, ...] = ()  # the causes that `edit` undoes, beside those in the weights
    # "module:function" from a cause's id, its general fix, A's layer and the file's, to the fix in the file's terms.
    fix: str = ""


@dataclass(frozen=True)
class ProgramFormat:
    """A kind of file that holds a whole model."""

    name: str
    open: str  # "module:function", from a path and what follows its colon to a `Program`
    recognises: Callable[[Sample], bool] = lambda sample: False
    needs: tuple[str, ...] = ()
    prefix: str = ""  # chooses it for any file, as in `openvino:model.onnx`
    runs_code: Callable[[Path], bool] = lambda path: False  # whether loading this one can run code from it
    has_parts: bool = False  # a name after the colon is a part of the program, and not a choice of layers
    open_trusted: str = ""  # in place of `open` with --trust, if its framework has a safe mode
    broken: str = ""  # of a plug-in: why it cannot be used
    gpu: bool = False  # its worker may see the GPU
    advice: Mapping[str, str] = field(default_factory=dict)  # by cause: the fix, as a change to the file or its export


class LayerRunner(Protocol):
    def prepare(self, layer: Layer, problem: Problem) -> Run:
        """A run of the layer, for problems that hold its weights."""

    def about(self) -> dict[str, str]: ...


@dataclass(frozen=True)
class Runtime:
    """Where trained layers run."""

    factory: str  # "module:class" of a `LayerRunner`
    needs: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = tuple(DTYPES)
    environment: Mapping[str, str] = field(default_factory=dict)
    own_process: bool = False  # it changes its framework's global settings
    stand_in: Callable[[Layer], str] = lambda layer: ""  # another runtime, for a layer that this one cannot run


class LiveObjects(Protocol):
    """A module that knows the framework's objects in the caller's process, without importing the framework."""

    BATCH_MAJOR: bool  # whether its layers and models are, whatever `--layout` says

    def owns(self, value: object) -> bool: ...
    def is_layer(self, value: object) -> bool: ...
    def holds_layers(self, value: object) -> bool: ...
    def is_written_cell(self, value: object) -> bool:
        """A layer that computes its steps with the user's own code."""

    def find_layers(self, value: object) -> Found: ...
    def run_layer(self, value: object, problem: Problem) -> Outputs: ...
    def in_inference_mode(self, value: object) -> AbstractContextManager[Callable[..., object]]: ...


@dataclass(frozen=True)
class Framework:
    title: str
    extras: Mapping[str, str] = field(default_factory=dict)  # for each of its modules, the extra that installs it
    entries: tuple[Entry, ...] = ()
    arrays: Mapping[str, Arrays] = field(default_factory=dict)  # by the module that has them
    formats: tuple[Format, ...] = ()
    finder: str = ""  # "module:function" that takes `Source`, `Contents` and `Found`, and adds the layers that it knows
    runtimes: Mapping[str, Runtime] = field(default_factory=dict)
    programs: tuple[ProgramFormat, ...] = ()
    advice: Mapping[str, str] = field(default_factory=dict)  # by cause: the fix for a whole model written in it
    as_program: str = ""  # "module:function", from a live object and whether to use inference mode to a `Program`
    is_model: Callable[[object], bool] = lambda value: (
        False
    )  # for one that has no `live`: whether `as_program` takes it
    live: str = ""  # the module of its `LiveObjects`
    holders: Mapping[str, str] = field(default_factory=dict)  # by a package whose classes users extend: its `Holder`
    targets: Mapping[str, Target] = field(default_factory=dict)  # by their name in `convert --to`


def is_instance(value: object, package: str, *names: str) -> bool:
    """`isinstance`, for classes of a package that may not be imported."""
    return any(c.__module__.partition(".")[0] == package and c.__name__ in names for c in type(value).__mro__)


def always(path: Path) -> bool:
    return True
