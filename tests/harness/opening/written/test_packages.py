"""Code that lives in a package, on the command line and under pytest."""

import re
import shlex

import pytest

CELL = """
import numpy as np
from .maths import sigmoid

def lstm(x, h, c, W, U, b):
    i, f, g, o = np.split(x @ W + h @ U + b, 4, axis=1)
    c = sigmoid(f + 1) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c
"""


def write_package(folder, init=True):
    (package := folder / "speech" / "layers").mkdir(parents=True)
    (package / "maths.py").write_text("import numpy as np\nsigmoid = lambda a: 1 / (1 + np.exp(-a))\n")
    (package / "rnn.py").write_text(CELL)
    for one in (package, package.parent) if init else ():
        (one / "__init__.py").touch()


@pytest.mark.parametrize("init", [True, False])
@pytest.mark.parametrize("side", ["speech/layers/rnn.py:lstm", "speech.layers.rnn:lstm"])
def test_relative_imports_work(side, init, cli, tmp_path):
    write_package(tmp_path, init)
    done = cli("compare", side, "--cases", 10)
    assert (done.returncode, "forget-bias" in done.stdout) == (1, True), done.stderr


def test_the_replay_line_that_pytest_prints_runs(pytester, cli):
    write_package(pytester.path)
    pytester.makepyfile(
        "from speech.layers.rnn import lstm\nfrom rnnparity.harness import assert_equivalent\n"
        "def test_it(): assert_equivalent(lstm, cases=10)"
    )
    line = re.search(r"Replay: rnnparity (.*)", pytester.runpytest_subprocess().stdout.str())[1]
    done = cli(*shlex.split(line), cwd=pytester.path)
    assert (done.returncode, "DIFFERENT" in done.stdout) == (1, True), done.stderr
