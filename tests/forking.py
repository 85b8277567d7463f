"""Workers that are forked from a process that has already imported the frameworks, so that a script starts at once."""

import contextlib
import gc
import multiprocessing
import os
import tempfile
from unittest import mock

from rnnparity.harness.commands.training import learners
from rnnparity.implementations.training.confinement import enter
from rnnparity.implementations.training.session import serve
from rnnparity.implementations.training.wire import Wire

_CONTEXT = multiprocessing.get_context("forkserver")
_PRELOADED = (
    *("torch", "torch._dynamo", "keras"),
    "rnnparity.implementations.frameworks.torch.training.replay",
    "rnnparity.implementations.frameworks.keras.training.replay",
    "rnnparity.implementations.training.listeners.torch_loop",
    "rnnparity.implementations.training.listeners.keras_fit",
)
_QUIET = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "OMP_NUM_THREADS": "1",
}


def _serve(pipe, scratch):
    if scratch:
        enter(scratch.plan)
        tempfile.tempdir = None  # it was chosen before the fork
    gc.freeze()  # as a real worker does
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    serve(pipe)


class _Forked:
    def __init__(self, label, python, scratch, timeout):
        pipe, other = _CONTEXT.Pipe()
        self._process = _CONTEXT.Process(target=_serve, args=(other, scratch))
        self._process.start()
        other.close()
        wire = Wire(pipe)
        self.send, self.receive, self.is_ready = wire.send, wire.receive, pipe.poll

    def close(self):
        self._process.kill()
        self._process.join()


@contextlib.contextmanager
def forked_workers():
    """Keras's backend is the one that the environment names when this is first used."""
    _CONTEXT.set_forkserver_preload([*_PRELOADED, __name__])
    with mock.patch.dict(os.environ, _QUIET), mock.patch.object(learners, "start_process", _Forked):
        yield
