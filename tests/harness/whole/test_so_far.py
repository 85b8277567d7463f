"""The verdict comes before the search for causes, and Ctrl-C leaves what is known."""

import json
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import COMMAND
from waiting import wait_for

FORMS = """
import pathlib, time

def loop(x):
    return x.cumsum(axis=1)

def stuck(when):
    if when:
        pathlib.Path("stuck").touch()
        time.sleep(1000)

def wrong(x):
    stuck(pathlib.Path("out.txt").read_text())
    return 2 * loop(x)

def right(x):
    stuck(x.shape[1] == 260)
    return loop(x)
"""


@pytest.mark.parametrize(("b", "verdict"), [("wrong", "different"), ("right", "inconclusive")])
def test_an_interrupted_run_reports_what_it_knows_and_never_passes(b, verdict):
    Path("forms.py").write_text(FORMS)
    np.savez("x.npz", x=np.random.RandomState(0).randn(2, 5, 3))
    command = [COMMAND, "compare", "forms.py:loop", f"forms.py:{b}", "--data", "x.npz", "--json", "r.json"]
    with Path("out.txt").open("w") as out:
        child = subprocess.Popen(command, stdout=out, stderr=subprocess.PIPE, text=True)
    wait_for(Path("stuck").exists)
    assert Path("out.txt").read_text().startswith("DIFFERENT") == (verdict == "different")
    child.send_signal(signal.SIGINT)
    assert "Traceback" not in child.communicate(timeout=60)[1] and child.returncode == 130
    printed = Path("out.txt").read_text()
    assert (printed.count(verdict.upper()), "was interrupted" in printed) == (1, True)
    assert json.loads(Path("r.json").read_text())["verdict"] == verdict
