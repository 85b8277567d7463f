"""Every framework and named implementation, and the `name:option=value,…` syntax."""

import functools
from dataclasses import dataclass, replace
from importlib import metadata

from ..cases.errors import Unavailable, UsageError, one_of, unknown
from ..cases.space import Support
from .adapter import Entry, Options, not_installed
from .cudnn import entries as cudnn
from .frameworks import executorch, jax, keras, litert, mnn, ncnn, numpy, onnx, openvino, tensorflow, torch
from .frameworks.record import Framework, ProgramFormat
from .reference.entry import ENTRY as REFERENCE

ENTRY_POINT_GROUP = "rnnparity.adapters"
RUNTIMES_GROUP = "rnnparity.runtimes"
# A file's tensors are offered to them in this order. NumPy goes by shapes alone, so it comes last.
FRAMEWORKS: list[Framework] = [
    folder.FRAMEWORK
    for folder in (torch, keras, tensorflow, jax, onnx, litert, openvino, executorch, ncnn, mnn, cudnn, numpy)
]
BUILT_IN = {REFERENCE.name: REFERENCE} | {entry.name: entry for one in FRAMEWORKS for entry in one.entries}
ARRAYS = {name: arrays for one in FRAMEWORKS for name, arrays in one.arrays.items()}
FORMATS = [kind for one in FRAMEWORKS for kind in one.formats]
HOLDERS = {package: holder for one in FRAMEWORKS for package, holder in one.holders.items()}
RUNTIMES = {name: runtime for one in FRAMEWORKS for name, runtime in one.runtimes.items()}
TARGETS = {name: target for one in FRAMEWORKS for name, target in one.targets.items()}
EXTRAS = {module: extra for one in FRAMEWORKS for module, extra in one.extras.items()}


def framework_of_model(value: object) -> Framework | None:
    """Of a live model that is known only as a program."""
    return next((one for one in FRAMEWORKS if one.is_model(value)), None)


def require(modules: tuple[str, ...], failure: str) -> None:
    """Raise `Unavailable`, with `failure` and the command that installs them, if some are missing."""
    extras = dict.fromkeys(EXTRAS[module] for module in modules if module in EXTRAS)
    if reason := not_installed(modules, ",".join(extras) if EXTRAS.keys() >= set(modules) else ""):
        raise Unavailable(f"{failure}: {reason}")


@dataclass(frozen=True)
class Choice:
    """An entry with a value for each of its options."""

    entry: Entry
    options: Options

    @property
    def support(self) -> dict[str, Support]:
        return dict(self.entry.support(self.options))


@functools.cache
def _plugins() -> dict[str, metadata.EntryPoint]:
    return {point.name: point for point in metadata.entry_points(group=ENTRY_POINT_GROUP)}


@functools.cache
def programs() -> list[ProgramFormat]:
    """The runtimes for files that hold whole models: those that are built in, and then those of plug-ins."""
    built_in = [kind for one in FRAMEWORKS for kind in one.programs]
    return built_in + [_runtime(point) for point in metadata.entry_points(group=RUNTIMES_GROUP)]


def _runtime(point: metadata.EntryPoint) -> ProgramFormat:
    """A broken plug-in fails only where it is named, as in `NAME:model.onnx`."""
    try:
        found = point.load()
        reason = f"points at {found!r}; it must point at a ProgramFormat."
    except Exception as error:
        found, reason = None, f"failed to load ({error!r}). Reinstall or remove it."
    if isinstance(found, ProgramFormat):
        return replace(found, prefix=point.name)
    return ProgramFormat(point.name, "", prefix=point.name, broken=f"The plug-in {point.name} {reason}")


def names() -> list[str]:
    return list(BUILT_IN | _plugins())


def find(name: str) -> Entry:
    if name in BUILT_IN:
        return BUILT_IN[name]
    if name not in _plugins():
        raise UsageError(f"{unknown('implementation', name, names())} For your own code, write file.py:function.")
    try:
        entry = _plugins()[name].load()
    except Exception as error:
        raise Unavailable(f"The plug-in {name} failed to load ({error!r}). Reinstall or remove it.") from None
    if not isinstance(entry, Entry):
        raise Unavailable(f"The plug-in {name} points at {entry!r}; it must point at an Entry.")
    return entry


def choose(text: str) -> Choice:
    """Parse `name` or `name:option=value,option=value`."""
    name, _, listed = text.partition(":")
    entry = find(name.strip())
    options = {key: option.default for key, option in entry.options.items()}
    for item in filter(None, listed.replace(":", ",").split(",")):
        key, equals, value = (part.strip() for part in item.partition("="))
        option = entry.options[one_of(f"option of {entry.name}", key, entry.options)]
        if not equals:
            raise UsageError(f"The option {key} has no value. Write {entry.name}:{key}={option.default}.")
        options[key] = option.parse(key, value)
    return Choice(entry, options)
