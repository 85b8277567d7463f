"""The process in which a side of a training runs. Unlike a worker, it speaks while it works, and never starts anew."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Protocol

from ....cases.errors import Unavailable
from ....implementations.frameworks.gpus import WITHOUT_TF32
from ....implementations.training.session import Ask, Session
from ....implementations.training.wire import Wire
from ...opening.workers.child import DEFAULT_ENVIRONMENT

# A vocabulary is often made by `list(set(words))`, and would otherwise be another in each process.
_ONE_ORDER_OF_SETS = {"PYTHONHASHSEED": "0"}
# Gives another interpreter these very modules, and none of the packages that are installed beside them.
_START = """
import sys, types
sys.path[:] = filter(None, sys.path)
folder = sys.argv.pop()
if folder:
    sys.modules["rnnparity"] = package = types.ModuleType("rnnparity")
    package.__path__ = [folder]
from rnnparity.implementations.training.session import main
main()
"""


class Channel(Protocol):
    def send(self, message: object) -> None: ...
    def receive(self) -> Any: ...
    def is_ready(self) -> bool: ...
    def close(self) -> None: ...


class SideProcess:
    def __init__(self, label: str, python: str, launcher: Sequence[str], timeout: float) -> None:
        self._label, self._timeout = label, timeout
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `close`
        near, far = Pipe()
        # Importing TensorFlow 2 sets this one, and TensorFlow 1 would obey it.
        inherited = {name: value for name, value in os.environ.items() if name != "TF2_BEHAVIOR"}
        arguments = [str(far.fileno()), str(os.getpid()), python and str(Path(__file__).parents[3])]
        with far:
            self._child = subprocess.Popen(
                [*launcher, python or sys.executable, "-W", "ignore", "-c", _START, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                env={**DEFAULT_ENVIRONMENT, **_ONE_ORDER_OF_SETS, **inherited, **WITHOUT_TF32},
                pass_fds=[far.fileno()],
                start_new_session=True,
            )
        self._wire = Wire(near)

    def send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # `receive` says what became of it
            self._wire.send(message)

    def receive(self) -> Any:
        if not self._wire.connection.poll(self._timeout):
            raise Unavailable(
                f"{self._label} gave no answer within the time limit of {self._timeout:g} s. Raise --timeout, or give "
                "it less data to prepare."
            )
        try:
            return self._wire.receive()
        except (EOFError, OSError):
            raise Unavailable(f"{self._label} crashed ({self._ending()}).") from None

    def is_ready(self) -> bool:
        return bool(self._wire.connection.poll())

    def close(self) -> None:
        """Kill the process, and whatever it started."""
        with contextlib.suppress(OSError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()
        self._wire.connection.close()
        self._errors.close()

    def _ending(self) -> str:
        code = self._child.wait()
        ending = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        self._errors.seek(max(0, self._errors.tell() - 300))
        last = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        return f"{ending}; its last words: {last}" if last else str(ending)


class InThisProcess:
    """For live objects, which cannot leave the caller's process."""

    def __init__(self) -> None:
        self._session = Session()
        self._asked: list[Ask] = []

    def send(self, message: object) -> None:
        assert isinstance(message, Ask)
        self._asked.append(message)

    def receive(self) -> Any:
        return self._session.run(self._asked.pop(0))

    def is_ready(self) -> bool:
        return True

    def close(self) -> None:
        self._asked.clear()
