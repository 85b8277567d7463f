"""A long-lived worker process. A crash or a hang costs one case; the next case gets a new process."""

import contextlib
import os
import pickle
import queue
import re
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import IO

from ....cases.errors import Unavailable
from ...judging.failure import Failure
from .child import Child, child_for
from .deadline import seconds_left
from .pipes import TaskWriter
from .runner import Introduction, Reply, Task

START_LIMIT = 180.0
_GIVE_UP = 6  # a crash counts 1 and a hang 3: both are slow, and the verdict is settled by the first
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


class _Process:
    """One child, with a thread on each pipe so that neither end waits for the other."""

    def __init__(self, child: Child) -> None:
        self.child = child
        self.outbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        self.inbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        assert child.process.stdin and child.process.stdout
        for work, pipe in ((self._write, child.process.stdin), (self._read, child.process.stdout)):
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
        self.outbox.put(_GONE)
        return self.child.end()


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
        self._process = _Process(child_for(self._environment, self._python, self._launcher))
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
                self._process.child.process.wait(1)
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
