"""Running a user's script as `python train.py` would, with the listeners on."""

from __future__ import annotations

import errno
import functools
import gc
import importlib
import os
import re
import shutil
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable

from ...cases.errors import Unavailable, UsageError
from . import places, source
from .chance import seed_unseeded
from .patching import on_import, wrap
from .record import CannotWatch
from .trace import End
from .tracer import Stop, Tracer

# By the module that a script imports: the module whose `listen` follows its training.
_LISTENERS = {
    "torch": ".listeners.torch_loop",
    "tensorflow": ".listeners.tensorflow_loops",
    "keras": ".listeners.keras_fit",
    "tf_keras": ".listeners.keras_fit",
    "jax": ".listeners.jax_gradients",
}
_RARELY = 200_000  # new objects between two collections of garbage
_ENVIRONMENT = {"MPLBACKEND": "Agg", "TORCHDYNAMO_DISABLE": "1", "WANDB_MODE": "disabled"}
# Compiled libraries report a refused write in their own words. This only chooses the advice.
_REFUSED_WRITE = re.compile("Permission denied|Read-only file|Value too large|cannot be opened|unable to open|readonly")


class RaisedInTraining(Unavailable):
    """A script raised after its first update."""


@dataclass(frozen=True)
class Script:
    label: str
    typed: str  # the label, without the letter that tells two of one name apart
    path: str  # as the script's process sees it
    arguments: tuple[str, ...]
    limits: str  # what it cannot write, in a sentence

    def run(self, tracer: Tracer) -> End:
        """Run the script. Call this once in a process, which a scratch folder has confined."""
        if tracer.whole is None:  # importing a framework makes millions of objects that never die
            gc.set_threshold(_RARELY)
        try:
            self._execute(tracer)
            end = tracer.end(finished=True)
        except CannotWatch as reason:
            raise UsageError(f"{self.label} {reason}") from None
        except (Stop, Exception) as raised:
            if not tracer.is_stopped:  # a library may wrap what stops the script in an error of its own
                raise self._refusal(raised, tracer.updates) from None
            end = tracer.end(finished=False)
        except SystemExit as raised:
            raise self._refusal(raised, tracer.updates) from None
        finally:
            tracer.is_on = False
        if tracer.listener is None or not tracer.updates:
            raise UsageError(f"{self.label} {self._why_no_update(tracer)}")
        tracer.listener.finish()
        return end

    def _execute(self, tracer: Tracer) -> None:
        os.environ.update(_ENVIRONMENT)
        sys.dont_write_bytecode = True
        for name in ("rename", "replace"):
            wrap(os, name, _rename_across_mounts)
        if tracer.whole is None:
            tracer.chance.steer_shuffles()
        for module, listener in _LISTENERS.items():
            on_import(module, functools.partial(_listen, listener, tracer))
        seed_unseeded()
        try:
            source.execute(Path(self.path), self.arguments)
        except SystemExit as ending:
            if ending.code:
                raise

    def _why_no_update(self, tracer: Tracer) -> str:
        if tracer.passes:
            return tracer.never_updates()
        return (
            "ran to its end, and rnnparity saw no gradient in torch, Keras, TensorFlow or JAX. If it trains only with "
            f'some arguments, give them in quotes: "{self.typed} --train". If it trains in other processes, as under '
            "torch.multiprocessing.spawn, have it train in its own. If it computes its gradients by hand, give its "
            "forward and backward pass to `rnnparity compare`."
        )

    def _refusal(self, raised: BaseException, updates: int) -> Exception:
        error = f"{self.label} {_described(raised)}."
        if isinstance(raised, ModuleNotFoundError):
            return Unavailable(
                f"{error} Install that package, or give the interpreter that has it with "
                "--python a=PATH or --python b=PATH."
            )
        if _REFUSED_WRITE.search(str(raised)):
            return UsageError(
                f"{error} If it runs by itself, then rnnparity refused a write, to keep your files as they are. "
                f"{self.limits} Have it write to a new folder beside the script."
            )
        if updates:
            return RaisedInTraining(f"{error} That was after update {updates:,}.")
        if isinstance(raised, SystemExit):
            return UsageError(f'{error} If it needs arguments, give them in quotes: "{self.typed} --lr 1".')
        return UsageError(f"{error} It was run as `python {self.typed}` from this folder, and had made no update.")


def _listen(listener: str, tracer: Tracer, module: Any) -> None:
    importlib.import_module(listener, __package__).listen(module, tracer)


def _described(raised: BaseException) -> str:
    frames = [frame for frame in traceback.extract_tb(raised.__traceback__) if places.is_users(frame.filename)]
    place = f" ({places.line_of(frames[-1].filename, frames[-1].lineno)})" if frames else ""
    if isinstance(raised, SystemExit):
        return f"exited with {raised.code!r}{place}{_last_complaint()}"
    return f"raised {type(raised).__name__}: {' '.join(str(raised).split())[:400]}{place}"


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
