"""Running a user's script as `python train.py` would."""

import errno
import functools
import gc
import os
import re
import shutil
import sys
import traceback
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from ...cases.errors import Unavailable, UsageError
from ..adapter import load
from . import places
from .patching import on_import, wrap
from .record import CannotWatch, Mending
from .scratch import Scratch
from .seeds import seed_unseeded
from .trainee import Trainee
from .watch import Stop, Watch

# By the module that a script imports: the package that follows its training.
_PACKAGES = {
    "torch": ".frameworks.torch.training",
    "keras": ".frameworks.keras.training",
    "tf_keras": ".frameworks.keras.training",
}
_RARELY = 200_000  # new objects between two collections of garbage
_ENVIRONMENT = {"MPLBACKEND": "Agg", "TORCHDYNAMO_DISABLE": "1", "WANDB_MODE": "disabled"}
# Compiled libraries report a refused write in their own words. This only chooses the advice.
_REFUSED_WRITE = re.compile("Permission denied|Read-only file|Value too large|cannot be opened|unable to open|readonly")


@dataclass(frozen=True)
class Whole:
    """A training to its end."""

    seed: int
    mending: Mending = field(default_factory=Mending)
    progress: str = ""  # a file that is given the number of updates so far

    def report(self, updates: int) -> None:
        if self.progress and updates % 10 == 0:
            Path(self.progress).write_text(str(updates))


class Spy(Protocol):
    """It is made with the framework's module and a `Watch`; and to let a training run to its end, with a `Whole`."""

    def trainee(self) -> Trainee | None:
        """Once the script has ended. None if it did not train in this framework."""


@dataclass(frozen=True)
class Script:
    label: str
    path: Path
    arguments: tuple[str, ...]
    scratch: Scratch

    def run(self, steps: int, whole: Whole | None = None) -> Trainee:
        """Run the script, and return what it trained. Call this once in a process, which `scratch` has confined."""
        watch, spies = Watch(steps), list[Spy]()

        def spy_on(package: str, module: object) -> None:
            if whole:
                spies.append(load(f"{package}.whole:WholeRun")(module, watch, whole))
            else:
                spies.append(load(f"{package}.spy:Spy")(module, watch))

        if whole is None:  # importing a framework makes millions of objects that never die
            gc.set_threshold(_RARELY)
        for module, package in _PACKAGES.items():
            on_import(module, functools.partial(spy_on, package))
        try:
            self._execute()
        except Stop:
            pass
        except CannotWatch as reason:
            raise UsageError(f"{self.label} {reason}") from None
        except (Exception, SystemExit) as raised:
            if error := self._described(raised):
                raise self._refusal(raised, error, was_misled=whole is None and watch.updates > 0) from None
        finally:
            sys.settrace(None)
        trainee = self._found_by(spies)
        self.scratch.keep_downloads()
        return trainee

    def _execute(self) -> None:
        os.environ.update(_ENVIRONMENT)
        seed_unseeded()
        sys.dont_write_bytecode = True
        for name in ("rename", "replace"):
            wrap(os, name, _rename_across_mounts)
        path = self.scratch.as_seen(self.path)
        sys.argv = [str(path), *self.arguments]
        sys.path.insert(0, str(path.resolve().parent))
        main = types.ModuleType("__main__")
        main.__file__ = str(path.absolute())
        sys.modules["__worker__"], sys.modules["__main__"] = sys.modules["__main__"], main
        exec(compile(path.read_bytes(), main.__file__, "exec"), vars(main))

    def _found_by(self, spies: list[Spy]) -> Trainee:
        try:
            for spy in spies:
                if trainee := spy.trainee():
                    return trainee
        except CannotWatch as reason:
            raise UsageError(f"{self.label} {reason}") from None
        raise UsageError(
            f"{self.label} ran to its end and never trained: it made no torch optimizer step, called no Keras fit, and "
            f'applied no GradientTape\'s gradients. If it needs arguments, give them in quotes: "{self.path} --train". '
            f"For Flax, name a function that returns (model, loss, optimizer): {self.path}:name."
        )

    def _described(self, raised: BaseException) -> str:
        """Nothing for an exit without an error."""
        if isinstance(raised, SystemExit) and not raised.code:
            return ""
        frames = [frame for frame in traceback.extract_tb(raised.__traceback__) if places.is_users(frame.filename)]
        place = f" ({places.line_of(frames[-1].filename, frames[-1].lineno)})" if frames else ""
        if isinstance(raised, SystemExit):
            return f"exited with {raised.code!r}{place}{_last_complaint()}"
        return f"raised {type(raised).__name__}: {' '.join(str(raised).split())[:400]}{place}"

    def _refusal(self, raised: BaseException, error: str, was_misled: bool) -> Exception:
        """Add advice to an error. A script `was_misled` once an update of its own has been held back."""
        if isinstance(raised, ModuleNotFoundError):
            return Unavailable(
                f"{self.label} {error}. Install that package, or give the interpreter that has it with "
                "--python a=PATH or --python b=PATH."
            )
        if _REFUSED_WRITE.search(str(raised)):
            return UsageError(
                f"{self.label} {error}. If it runs by itself, then rnnparity refused a write, to keep your files as "
                f"they are. {self.scratch.limits()} Have it write to a new folder beside the script."
            )
        if was_misled:
            return UsageError(
                f"{self.label} {error}. If it runs by itself, then it may check what its model has learnt. Here no "
                "update is applied, and later outputs are repeats of earlier ones. Turn that check off."
            )
        if isinstance(raised, SystemExit):
            return UsageError(
                f'{self.label} {error}. If it needs arguments, give them in quotes: "{self.path} --lr 1".'
            )
        return UsageError(f"{self.label} {error}. Make `python {self.label}` run from this folder, and try again.")


def _rename_across_mounts(rename: Callable[..., None], src: Any, dst: Any, **options: Any) -> None:
    """Rename as `mv` does, by copying where the kernel refuses.

    One disk is shown as several overlays. And an ordinary user's overlay cannot rename a folder that was there before.
    """
    try:
        return rename(src, dst, **options)
    except OSError as error:
        if error.errno != errno.EXDEV or options:
            raise
    if os.path.lexists(dst) and os.path.isdir(src):
        os.rmdir(dst)  # as in a rename, it must be empty
    elif os.path.lexists(dst):
        os.remove(dst)
    if os.path.isdir(src) and not os.path.islink(src):
        shutil.copytree(src, dst, symlinks=True)
        shutil.rmtree(src)
    else:
        shutil.copy2(src, dst, follow_symlinks=False)
        os.remove(src)


def _last_complaint() -> str:
    """argparse says on stderr what it lacks. That is a file in a worker."""
    sys.stderr.flush()
    try:
        end = os.lseek(2, 0, os.SEEK_CUR)
        lines = os.pread(2, min(end, 300), max(0, end - 300)).decode(errors="replace").strip().splitlines()
    except OSError:
        return ""
    return "".join(f", and said: {line}" for line in lines[-1:] if "error" in line.lower())
