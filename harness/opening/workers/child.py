"""Starts and ends the processes of workers. It imports no NumPy, so that they can start before this process does."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ....implementations.frameworks.gpus import SHARING_THE_GPU

_ONE_THREAD = ("OMP", "MKL", "OPENBLAS")
DEFAULT_ENVIRONMENT = {f"{library}_NUM_THREADS": "1" for library in _ONE_THREAD} | {
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
    **SHARING_THE_GPU,
}
# A process that was started early is given its variables later, which is too late for these.
_READ_AT_THE_START = re.compile("^(LD_|DYLD_|MALLOC_|PYTHON|NPY_|NUMPY_|OMP_|MKL_|OPENBLAS_)")
# Gives another interpreter these very modules, and none of the packages that are installed beside them.
_START = """
import runpy, sys, types
sys.path[:] = filter(None, sys.path)
if folder := sys.argv.pop():
    sys.modules["rnnparity"] = package = types.ModuleType("rnnparity")
    package.__path__ = [folder]
runpy.run_module("rnnparity.harness.opening.workers.serve", run_name="__main__")
"""


class Child:
    def __init__(self, environment: Mapping[str, str], python: str, launcher: Sequence[str]) -> None:
        self.errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `end`
        # Importing TensorFlow 2 sets this one, and TensorFlow 1 would obey it.
        inherited = {name: value for name, value in os.environ.items() if name != "TF2_BEHAVIOR"}
        self.process = subprocess.Popen(
            [*launcher, python or sys.executable, "-W", "ignore", "-c", _START, python and Path(__file__).parents[3]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            env={**DEFAULT_ENVIRONMENT, **inherited, **environment},
            start_new_session=True,
        )

    def end(self) -> str:
        """Kill the process and whatever it started, and say how it had ended if it had."""
        with contextlib.suppress(OSError, AttributeError):  # Windows has no groups
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        code = self.process.wait()
        with self.errors:
            self.errors.seek(max(0, self.errors.tell() - 300))
            last = self.errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        ending = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return f"{ending}; its last words: {last}" if last else str(ending)


_spare: list[Child] = []


@contextlib.contextmanager
def started_early(count: int) -> Iterator[None]:
    """Start processes for the next workers. They import NumPy and rnnparity while this process does the same."""
    _spare.extend(Child({}, "", ()) for _ in range(count))
    try:
        yield
    finally:
        while _spare:
            _spare.pop().end()


def child_for(environment: Mapping[str, str], python: str, launcher: Sequence[str]) -> Child:
    """Return one that was started early if that will do, or else a new one."""
    is_usual = not (python or launcher or any(map(_READ_AT_THE_START.search, environment)))
    if is_usual and _spare:
        return _spare.pop(0)
    return Child(environment, python, launcher)
