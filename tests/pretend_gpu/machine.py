"""The environment of a machine with the pretended GPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parents[1]
TRITON = TESTS.parent / "build" / "triton"  # `make test` installs it there
_DRIVER = """
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int cuInit(int flags) {
    char *shown = getenv("CUDA_VISIBLE_DEVICES");
    return shown && (!*shown || *shown == '-') ? 100 : 0;
}
int cuDeviceGet(int *device, int number) { return *device = 0; }
int cuDeviceGetName(char *name, int size, int device) { return !strcpy(name, "Pretend GPU"); }
int cuDevicePrimaryCtxGetState(int device, int *flags, int *active) {
    char *user = getenv("PRETEND_CONTEXT");
    *active = user && atoi(user) == getpid();
    return 0;
}
"""
_SESSION = """
import json, sys, traceback, msgspec
from pretend_gpu.models import *
from rnnparity import check, compare, impact
from rnnparity.reports.stored import to_json
X = torch.randn(3, 7, 6).numpy()
for line in sys.stdin:
    try:
        value = eval(line)
    except Exception:
        value = {"verdict": "raised", "text": traceback.format_exc()}
    if isinstance(value, msgspec.Struct):
        value = json.loads(to_json(value)) | {"text": str(value)}
    print(json.dumps(value), flush=True)
"""


def environment(folder):
    """Builds a stand-in for NVIDIA's driver in the folder, and returns the variables that lead to it."""
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", str(folder / "libcuda.so.1")]
    subprocess.run(command, input=_DRIVER, text=True, check=True)
    paths = filter(None, (str(TESTS), os.environ.get("PYTHONPATH")))
    return {"LD_LIBRARY_PATH": str(folder), "PYTHONPATH": os.pathsep.join(paths)}


class Session:
    """A user's Python on that machine. It lasts for many tests, since importing torch takes longer than they do."""

    def __init__(self, folder):
        variables = os.environ | environment(folder)
        command = [sys.executable, "-W", "ignore", "-c", _SESSION]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._child = subprocess.Popen(command, env=variables, cwd=folder, **pipes)

    def __call__(self, expression):
        """Returns the value, as JSON has it. A result also gets its text, under `text`."""
        print(expression, file=self._child.stdin, flush=True)
        return json.loads(self._child.stdout.readline())

    def close(self):
        self._child.communicate()
