"""Writing files whole or not at all."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..cases.errors import Unavailable, UsageError


def _is_stream(path: Path) -> bool:
    """Such as /dev/stdout, which can be written to but not replaced."""
    return (str(path).startswith("/dev/") and not path.is_relative_to("/dev/shm")) or path.is_fifo()


def check_writable(*paths: Path | None) -> None:
    """Refuse, before the long work starts, a path that could not be written after it."""
    given = [path for path in paths if path is not None]
    for path in given:
        try:
            if sum(other.resolve() == path.resolve() for other in given) > 1:
                raise UsageError(f"{path} is named twice. Give each output a file of its own.")
            if path.is_dir():
                raise UsageError(f"Cannot write {path}: it is a folder. Give a file name.")
            if not path.parent.is_dir():
                raise UsageError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
            if not _is_stream(path):
                with _drafting(path.resolve()) as draft:
                    draft.touch()
        except OSError as error:
            raise _refusal(path, error) from None


def check_replaceable(out: Path, force: bool) -> None:
    """For a model, which is written as a draft and read back."""
    check_writable(out)
    if out.exists() and not out.is_file():
        raise UsageError(f"{out} is not a regular file, so it could not be read back. Choose another path.")
    if out.exists() and not force:
        raise UsageError(f"{out} exists. Choose another name, or add --force to overwrite it.")


@contextlib.contextmanager
def _drafting(path: Path) -> Iterator[Path]:
    """The same name in a private folder beside it. Frameworks choose a format by the name, and name further files."""
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=path.parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder, path.name)


def _refusal(path: Path, error: OSError) -> UsageError:
    return UsageError(f"Cannot write {path}: {error.strerror or error}. Choose another path.")


@contextlib.contextmanager
def replacing(path: Path, like: Path | None = None) -> Iterator[Path]:
    """A draft to write to, which becomes `path` only if the block ends well. What is written beside it moves with it.

    A file that is replaced keeps its mode, and a new one gets that of `like`.
    """
    target = path.resolve()
    try:
        with _drafting(target) as draft:
            yield draft
            model = target if target.exists() else like
            companions = [file for file in draft.parent.iterdir() if file != draft]
            for file in (*companions, draft):
                if model:
                    _copy_permissions(model, file)
                os.replace(file, target.with_name(file.name))
    except OSError as error:
        raise _refusal(path, error) from None


def _copy_permissions(model: Path, file: Path) -> None:
    # Only root may give a file away, and some file systems have neither owners nor modes.
    with contextlib.suppress(OSError, AttributeError):
        os.chown(file, -1, model.stat().st_gid)
        os.chown(file, model.stat().st_uid, -1)
    with contextlib.suppress(OSError):
        shutil.copymode(model, file)


def write_whole(path: Path, content: str | bytes) -> None:
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    if _is_stream(path):
        try:
            with contextlib.suppress(BrokenPipeError), path.open("ab") as stream:
                stream.write(data)
        except OSError as error:
            raise _refusal(path, error) from None
        return
    with replacing(path) as draft:
        draft.write_bytes(data)


def remove_earlier(path: Path) -> None:
    """Remove what an earlier run wrote, which would pass for the result of this one, and say so."""
    if _is_stream(path) or not path.is_file():
        return
    try:
        path.resolve().unlink()
        said = f"Removed {path}, which was from an earlier run. This run stopped before it had anything to report."
    except OSError as error:
        said = f"{path} is from an earlier run, and cannot be removed: {error.strerror}."
    with contextlib.suppress(OSError):  # the terminal may have been closed
        print(said, file=sys.stderr)


def write_out(text: str) -> None:
    """To standard output. A reader that has left, as `head` does, changes no verdict."""
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        # Or Python would try again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise Unavailable(f"Cannot write the output: {error.strerror}. Send it somewhere else.") from None
