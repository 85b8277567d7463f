"""What a script writes goes to a scratch folder, and what it reads back comes from there."""

import builtins
import contextlib
import errno
import functools
import io
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .landlock import write_only_under
from .patching import on_import, wrap

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# Libraries that open files in their own compiled code: each function, the place of its path, and that argument's name.
_WRITERS = {
    "torch": [("save", 1, "f"), ("jit.save", 1, "f"), ("jit.ScriptModule.save", 1, "f")],
    "safetensors.torch": [("save_file", 1, "filename")],
    "tensorflow": [
        ("saved_model.save", 1, "export_dir"),
        ("summary.create_file_writer", 0, "logdir"),
        ("train.Checkpoint.save", 1, "file_prefix"),
        ("train.Checkpoint.write", 1, "file_prefix"),
        ("train.CheckpointManager.__init__", 2, "directory"),
        ("io.gfile.makedirs", 0, "path"),
    ],
    "keras": [("Model.export", 1, "filepath"), ("callbacks.TensorBoard.__init__", 1, "log_dir")],
    "tf_keras": [("Model.save", 1, "filepath"), ("Model.save_weights", 1, "filepath")],
    "torch.utils.tensorboard": [("FileWriter.__init__", 1, "log_dir")],
}
_READERS = {
    "torch": [("load", 0, "f")],
    "safetensors.torch": [("load_file", 0, "filename")],
    "tensorflow": [("saved_model.load", 0, "export_dir"), ("train.latest_checkpoint", 0, "checkpoint_dir")],
}
_CACHES = ("~/.keras", "~/.cache", "~/tensorflow_datasets")  # data sets that a script downloads are kept
_SYSTEM = ("/dev", "/proc")


def confine(folder: Path, script: Path) -> None:
    """For the rest of this process."""
    temporary = folder / "tmp"
    temporary.mkdir(exist_ok=True)
    os.environ["TMPDIR"] = tempfile.tempdir = str(temporary)
    caches = [Path(cache).expanduser().resolve() for cache in _CACHES]
    users = {*script.resolve().parents, Path.cwd(), *Path.cwd().parents}
    caches = [cache for cache in caches if cache.is_dir() and cache not in users]
    free = [str(folder.resolve()), *_SYSTEM, *map(str, caches)]
    _Overlay(folder.resolve() / "files", free).install()
    write_only_under(free)


class _Overlay:
    """The user's files, with the script's changes laid over them."""

    def __init__(self, top: Path, free: list[str]) -> None:
        self._top = str(top)
        self._free = tuple(f"{folder}/" for folder in free)
        self._removed: set[str] = set()
        self._busy: set[int] = set()  # the threads in which it is at work itself, on the real paths

    def install(self) -> None:
        wrap(builtins, "open", self._open)
        io.open = builtins.open
        wrap(os, "open", self._open_descriptor)
        for name in ("stat", "lstat", "access", "scandir", "chdir"):
            wrap(os, name, functools.partial(self._at, self.for_reading, 0, "path"))
        for name in ("chmod", "utime", "truncate", "setxattr"):
            if hasattr(os, name):
                wrap(os, name, functools.partial(self._at, self.for_changing, 0, "path"))
        for name in ("symlink", "link"):
            wrap(os, name, functools.partial(self._at, self.for_writing, 1, "dst"))
        for owner, name in ((os, "remove"), (os, "unlink"), (os, "rmdir"), (shutil, "rmtree")):
            wrap(owner, name, self._remove)
        wrap(os, "mkdir", self._make_folder)
        wrap(os, "listdir", self._list)
        wrap(os, "rename", self._rename)
        wrap(os, "replace", self._rename)
        on_import("h5py", lambda h5py: wrap(h5py.File, "__init__", self._open_hdf5))
        on_import("sqlite3", functools.partial(self._redirect, self.for_changing, [("connect", 0, "database")]))
        for table, choose in ((_WRITERS, self.for_writing), (_READERS, self.for_reading)):
            for module, functions in table.items():
                on_import(module, functools.partial(self._redirect, choose, functions))

    def for_reading(self, path: Any) -> Any:
        real = self._real(path)
        if real is None:
            return path
        copy = self._top + real
        with self._directly():
            if self._is_removed(real) or os.path.isfile(copy) or (os.path.lexists(copy) and not os.path.exists(real)):
                return copy
        return path

    def for_writing(self, path: Any) -> Any:
        real = self._real(path)
        if real is None:
            return path
        with self._directly():
            if os.path.isdir(os.path.dirname(real)):
                os.makedirs(os.path.dirname(self._top + real), exist_ok=True)
        return self._top + real

    def for_changing(self, path: Any) -> Any:
        if self._real(path) is None:
            return path
        source, copy = self.for_reading(path), self.for_writing(path)
        with self._directly():
            if source != copy and os.path.exists(source):
                _copy(source, copy)
        return copy

    def _real(self, path: Any) -> str | None:
        """None for what is left as it is: a descriptor, a stream, or a path in a folder that may be written."""
        if not isinstance(path, str | bytes | os.PathLike) or path in ("", ":memory:"):
            return None
        if threading.get_ident() in self._busy:
            return None
        real = os.path.abspath(os.fsdecode(path))
        if f"{real}/".startswith(self._free):
            return None
        return real

    def _is_removed(self, real: str) -> bool:
        return any(f"{real}/".startswith(f"{gone}/") for gone in self._removed)

    @contextlib.contextmanager
    def _directly(self) -> Iterator[None]:
        self._busy.add(threading.get_ident())
        try:
            yield
        finally:
            self._busy.discard(threading.get_ident())

    def _redirect(self, choose: Callable[[Any], Any], functions: list[tuple[str, int, str]], module: Any) -> None:
        for dotted, place, argument in functions:
            *inner, name = dotted.split(".")
            with contextlib.suppress(AttributeError):  # not in this version
                owner = functools.reduce(getattr, inner, module)
                wrap(owner, name, functools.partial(self._at, choose, place, argument))

    def _at(self, choose: Callable[[Any], Any], place: int, name: str, call: Any, *given: Any, **options: Any) -> Any:
        arguments = list(given)
        if options.get("dir_fd") is not None:
            return call(*given, **options)
        if place < len(arguments):
            arguments[place] = choose(arguments[place])
        elif name in options:
            options[name] = choose(options[name])
        return call(*arguments, **options)

    def _by_mode(self, path: Any, mode: str) -> Any:
        if "w" in mode:
            return self.for_writing(path)
        if set(mode) & set("ax+"):
            return self.for_changing(path)
        return self.for_reading(path)

    def _open(self, call: Any, file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
        return call(self._by_mode(file, mode), mode, *arguments, **options)

    def _open_hdf5(self, call: Any, file: Any, name: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
        return call(file, self._by_mode(name, mode), mode, *arguments, **options)

    def _open_descriptor(self, call: Any, path: Any, flags: int, *arguments: Any, **options: Any) -> Any:
        choose = self.for_changing if flags & _WRITING else self.for_reading
        return self._at(choose, 0, "path", call, path, flags, *arguments, **options)

    def _make_folder(self, call: Any, path: Any, *arguments: Any, **options: Any) -> Any:
        if self._real(path) and os.path.lexists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), os.fspath(path))
        return self._at(self.for_writing, 0, "path", call, path, *arguments, **options)

    def _list(self, call: Any, path: Any = ".") -> Any:
        names, real = call(self.for_reading(path)), self._real(path)
        if real is None or isinstance(path, bytes) or not os.path.isdir(self._top + real):
            return names
        kept = [name for name in names if not self._is_removed(os.path.join(real, name))]
        return list(dict.fromkeys([*kept, *call(self._top + real)]))

    def _remove(self, call: Any, path: Any, *arguments: Any, **options: Any) -> Any:
        real = self._real(path)
        if real is None or options.get("dir_fd") is not None:
            return call(path, *arguments, **options)
        if os.path.lexists(self._top + real) or not os.path.lexists(path):
            call(self._top + real, *arguments, **options)
        self._removed.add(real)
        return None

    def _rename(self, call: Any, src: Any, dst: Any, **options: Any) -> None:
        call(self.for_changing(src), self.for_writing(dst), **options)
        if real := self._real(src):
            self._removed.add(real)


def _copy(source: Any, copy: str) -> None:
    if os.path.isdir(source):
        shutil.copytree(source, copy, dirs_exist_ok=True)
    else:
        shutil.copyfile(source, copy)
