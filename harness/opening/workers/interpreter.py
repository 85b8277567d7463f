"""Another interpreter, in which a side is to run."""

import functools
import os
import shutil
import subprocess
from dataclasses import dataclass

from ....cases.errors import Unavailable, UsageError

_ASK = "import sys, numpy; print('%d %d %s' % (sys.version_info[:2] + (' '.join(numpy.__version__.split('.')[:2]),)))"
NEEDS = "Python 3.10 and NumPy 1.26"


@dataclass(frozen=True)
class Interpreter:
    path: str  # empty for this one
    hosts_workers: bool = True  # it has `NEEDS`; otherwise only a user's own code can run there, as a guest

    def for_worker(self, side: str) -> str:
        if not self.hosts_workers:
            raise UsageError(
                f"{side} needs {NEEDS}, and {self.path} is older. Load and call it in a function of your own, and "
                "name that as file.py:function."
            )
        return self.path


@functools.cache
def find_interpreter(given: str) -> Interpreter:
    """From a path, a command, or the folder of an environment."""
    if not given:
        return Interpreter("")
    given = os.path.expanduser(given)
    path = shutil.which("python", path=os.path.join(given, "bin")) if os.path.isdir(given) else shutil.which(given)
    if not path:
        raise UsageError(f"--python: there is no interpreter {given!r}. Give a path such as venv/bin/python.")
    try:
        done = subprocess.run([path, "-c", _ASK], capture_output=True, text=True, timeout=60, stdin=subprocess.DEVNULL)
        if "No module named" in done.stderr:
            raise Unavailable(f"{path} has no NumPy. Run: {path} -m pip install numpy")
        major, minor, *numpy = map(int, done.stdout.split()[-4:])
    except (OSError, ValueError, subprocess.TimeoutExpired):
        raise UsageError(f"--python: {path} does not answer as Python does. Give the interpreter itself.") from None
    if (major, minor) < (3, 7):
        raise UsageError(f"--python: {path} is Python {major}.{minor}. The oldest that can be used is 3.7.")
    return Interpreter(path, (major, minor) >= (3, 10) and numpy >= [1, 26])
