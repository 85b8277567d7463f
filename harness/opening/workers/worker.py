"""A long-lived worker process. A crash or a hang costs one case; the next case gets a new process."""

import contextlib
import os
import pickle
import queue
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from ....cases.errors import Unavailable
from ....implementations.frameworks.gpus import SHARING_THE_GPU
from ...judging.failure import Failure
from .deadline import seconds_left
from .pipes import TaskWriter
from .runner import Introduction, Reply, Task

START_LIMIT = 180.0
_GIVE_UP = 6  # a crash counts 1 and a hang 3: both are slow, and the verdict is settled by the first
_ONE_THREAD = ("OMP", "MKL", "OPENBLAS")
DEFAULT_ENVIRONMENT = {f"{library}_NUM_THREADS": "1" for library in _ONE_THREAD} | {
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
    **SHARING_THE_GPU,
}
_GONE = object()
# After a kernel has failed on a GPU, every later call in the process fails too. A refused argument does no such harm.
_FAILED_KERNELS = (
    "CUDA error",  # torch, and the driver
    "CUDA_ERROR_",  # JAX and TensorFlow
    "cudaError",  # CuPy and other bindings
    r"\[CUDA\]",  # Triton
    "CUDA failure",  # ONNX Runtime
    "STATUS_(EXECUTION_FAILED|INTERNAL_ERROR|MAPPING_ERROR)",  # cuDNN and cuBLAS
    "illegal memory access",
    "^raised InternalError",  # TensorFlow
)
_SPOILS_CUDA = re.compile("|".join(_FAILED_KERNELS))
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


class _Process:
    """One child, with a thread on each pipe so that neither end waits for the other."""

    def __init__(self, environment: Mapping[str, str], python: str, launcher: Sequence[str]) -> None:
        self.errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `end`
        # Importing TensorFlow 2 sets this one, and TensorFlow 1 would obey it.
        inherited = {name: value for name, value in os.environ.items() if name != "TF2_BEHAVIOR"}
        self.child = subprocess.Popen(
            [*launcher, python or sys.executable, "-W", "ignore", "-c", _START, python and Path(__file__).parents[3]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            env={**DEFAULT_ENVIRONMENT, **inherited, **environment},
            start_new_session=True,
        )
        self.outbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        self.inbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        assert self.child.stdin and self.child.stdout
        for work, pipe in ((self._write, self.child.stdin), (self._read, self.child.stdout)):
            _widen(pipe)
            threading.Thread(target=work, args=(pipe,), daemon=True).start()

    def _write(self, pipe: IO[bytes]) -> None:
        writer = TaskWriter(pipe)
        with contextlib.suppress(OSError), pipe:
            while (message := self.outbox.get()) is not _GONE:
                writer.write(message)
                if self.outbox.empty():
                    pipe.flush()

    def _read(self, pipe: IO[bytes]) -> None:
        with contextlib.suppress(Exception), pipe:
            while True:
                self.inbox.put(pickle.load(pipe))
        self.inbox.put(_GONE)

    def end(self) -> str:
        """Kill the child and whatever it started, and say how it had ended if it had."""
        self.outbox.put(_GONE)
        with contextlib.suppress(OSError, AttributeError):  # Windows has no groups
            os.killpg(self.child.pid, signal.SIGKILL)
        self.child.kill()
        code = self.child.wait()
        with self.errors:
            self.errors.seek(max(0, self.errors.tell() - 300))
            last = self.errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        ending = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return f"{ending}; its last words: {last}" if last else str(ending)


_spare: list[_Process] = []


@contextlib.contextmanager
def started_early(count: int) -> Iterator[None]:
    """Start processes for the next workers. They import NumPy and rnnparity while this process does the same."""
    _spare.extend(_Process({}, "", ()) for _ in range(count))
    try:
        yield
    finally:
        while _spare:
            _spare.pop().end()


def _widen(pipe: IO[bytes]) -> None:
    """With room for a megabyte, the worker rarely waits for a thread that is waiting for the GIL."""
    with contextlib.suppress(OSError, AttributeError, ImportError):
        import fcntl

        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 2**20)


class Worker:
    """It runs in the interpreter `python`, if one is given. `launcher` is a command that starts the interpreter."""

    def __init__(
        self,
        factory: str,
        options: Mapping[str, object],
        environment: Mapping[str, str],
        timeout: float,
        python: str = "",
        launcher: Sequence[str] = (),
    ) -> None:
        self._recipe = os.getpid(), factory, dict(options), bool(python), dict(environment)
        self._python, self._launcher = python, launcher
        self._environment, self._timeout = environment, timeout
        self._waiting: deque[Task] = deque()
        self._ahead: deque[list[Reply]] = deque()  # a place for the reply to each of the first that are waiting
        self._introduction: object = None  # or the error that it sent instead
        self._trouble = 0
        self._process: _Process | None = None
        self._start()

    def _start(self) -> None:
        is_usual = not (self._python or self._launcher or any(map(_READ_AT_THE_START.search, self._environment)))
        if is_usual and _spare:
            self._process = _spare.pop(0)
        else:
            self._process = _Process(self._environment, self._python, self._launcher)
        self._greeted = False
        for message in (self._recipe, *self._waiting):
            self._process.outbox.put(message)

    def _receive(self, limit: float) -> object:
        """The next message, or the failure that stands in for it."""
        assert self._process is not None
        try:
            if (message := self._process.inbox.get(timeout=min(limit, seconds_left()))) is not _GONE:
                return message
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.child.wait(1)
            self._trouble += 1
            failure = Failure("crashed", f"crashed ({self._process.end()})")
        except queue.Empty:
            seconds_left()  # if it is the budget that has ended, the side has not hung
            self._process.end()
            self._trouble += 3
            failure = Failure("hung", f"hung: no answer within the time limit of {limit:g} s (--timeout)")
        self._process = None
        return failure

    def _greet(self) -> None:
        if self._process is None:
            self._start()
        if not self._greeted:
            self._introduction = self._receive(max(START_LIMIT, self._timeout))
            self._greeted = True

    def introduction(self) -> Introduction:
        if self._introduction is None:
            self._greet()
        if isinstance(self._introduction, Failure):
            raise Unavailable(f"While starting, it {self._introduction.text}.")
        if isinstance(self._introduction, Exception):
            raise self._introduction
        assert isinstance(self._introduction, Introduction)
        return self._introduction

    def submit(self, problem: Task) -> None:
        self._waiting.append(problem)
        if self._process is not None:
            self._process.outbox.put(problem)

    def submit_ahead(self, problem: Task) -> Callable[[], Reply]:
        """Start on a problem now. The function that is returned gives its reply, whatever has been run meanwhile."""
        assert len(self._waiting) == len(self._ahead), "the replies to `submit` must have been taken"
        place: list[Reply] = []
        self._ahead.append(place)
        self.submit(problem)

        def reply() -> Reply:
            while not place:
                self._ahead.popleft().append(self._next_reply())
            return place[0]

        return reply

    def ready(self) -> bool:
        return self._process is None or self._process.inbox.qsize() > (not self._greeted)

    def take(self) -> Reply:
        while self._ahead:
            self._ahead.popleft().append(self._next_reply())
        return self._next_reply()

    def _next_reply(self) -> Reply:
        self.introduction()
        if self._trouble >= _GIVE_UP:
            self._waiting.popleft()
            return Reply(failure=Failure("given-up", "was not run again after repeated crashes or hangs"))
        self._greet()
        self.introduction()
        reply = self._receive(self._timeout)
        self._waiting.popleft()
        if isinstance(reply, Failure):
            return Reply(failure=reply)
        assert isinstance(reply, Reply)
        if reply.device:
            self.introduction().about["device"] = reply.device
        if reply.bloated or (reply.failure and _SPOILS_CUDA.search(reply.failure.text)):
            self._stop()
        return reply

    def _stop(self) -> None:
        if self._process is not None:
            self._process.end()
            self._process = None

    def close(self) -> None:
        self._waiting.clear()
        self._ahead.clear()
        self._stop()
