"""The verdict comes before the search for causes, and Ctrl-C leaves what is known."""

import json
import re
import signal
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from conftest import COMMAND
from waiting import wait_for

from rnnparity.harness.commands.compare.run import run_comparison
from rnnparity.harness.commands.training.run import run_training
from rnnparity.harness.examining.so_far import SoFar
from rnnparity.harness.settings import Settings

FORMS = """
import pathlib, time
import numpy as np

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

def leaky(x):
    return wrong(x) + x.mean(axis=0)

def rnn(x, w_ih, w_hh, b_ih, b_hh, h0):
    ys = [h0]
    for step in x:
        ys.append(np.tanh(step @ w_ih.T + b_ih + ys[-1] @ w_hh.T + b_hh))
    return np.stack(ys[1:]), ys[-1]

def wrong_rnn(x, w_ih, w_hh, b_ih, b_hh, h0):
    stuck(pathlib.Path("out.txt").read_text())
    return rnn(x, w_ih, w_hh, b_ih, 0 * b_hh, h0)

def slow_rnn(x, w_ih, w_hh, b_ih, b_hh, h0):
    stuck(True)
"""
RUNS = {
    "compare forms.py:loop forms.py:wrong --data x.npz": ("different", "DIFFERENT"),
    "compare forms.py:loop forms.py:right --data x.npz": ("inconclusive", ""),
    "compare forms.py:wrong_rnn": ("different", "DIFFERENT"),
    "check forms.py:leaky --data x.npz --layout batch-major": ("different", "INCONSISTENT"),
    "check forms.py:right --data x.npz --layout batch-major": ("inconclusive", ""),
    "impact forms.py:loop forms.py:wrong --data x.npz": ("different", "DIFFERENT"),
    "matrix forms.py:rnn forms.py:slow_rnn --jobs 1": ("inconclusive", ""),
}


@pytest.mark.parametrize("arguments", RUNS)
def test_an_interrupted_run_reports_what_it_knows_and_never_passes(arguments):
    verdict, early = RUNS[arguments]
    Path("forms.py").write_text(FORMS)
    np.savez("x.npz", x=np.random.RandomState(0).randn(2, 5, 3))
    command = [COMMAND, *arguments.split(), "--json", "r.json", "--html", "r.html"]
    command += [] if arguments.startswith("impact") else ["--junit", "r.xml"]
    with Path("out.txt").open("w") as out:
        child = subprocess.Popen(command, stdout=out, stderr=subprocess.PIPE, text=True)
    wait_for(Path("stuck").exists)
    assert Path("out.txt").read_text().partition(" ")[0] == early
    child.send_signal(signal.SIGINT)
    assert "Traceback" not in child.communicate(timeout=60)[1] and child.returncode == 130
    printed = Path("out.txt").read_text()
    assert (printed.count(early or verdict.upper()), printed.count("was interrupted")) == (1, 1)
    assert "was interrupted" in Path("r.html").read_text()
    assert arguments.startswith("impact") or re.search("<(error|failure) ", Path("r.xml").read_text())
    stored = json.loads(Path("r.json").read_text())
    assert stored.get("comparison", stored)["verdict"] == verdict


def interrupted_at_the_verdict(run):
    def press_ctrl_c(record):
        raise KeyboardInterrupt

    so_far = SoFar(press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        run(so_far=so_far)
    return so_far.record()


def test_an_interrupted_run_with_the_weights_of_a_says_whose_weights_ran():
    from torch import nn

    a, b = (nn.Sequential(nn.Linear(3, 4), after) for after in (nn.Tanh(), nn.ReLU()))
    settings = Settings(weights="a", data=np.random.RandomState(0).randn(2, 5, 3).astype("float32"))
    known = interrupted_at_the_verdict(partial(run_comparison, a, b, settings))
    assert (known.verdict, known.weights.asked) == ("different", True)


def test_an_interrupted_training_keeps_the_stages_that_ran():
    import torch
    from torch import nn

    def side(loss):
        net = nn.Linear(3, 1)
        return net, loss, torch.optim.SGD(net.parameters(), 0.1)

    stream = np.random.default_rng(0)
    data = {"x": stream.normal(size=(70, 3)).astype("float32"), "y": stream.normal(size=(70, 1)).astype("float32")}
    run = partial(run_training, side(nn.MSELoss()), side(nn.MSELoss(reduction="sum")), Settings(data=data))
    known = interrupted_at_the_verdict(run)
    states = {stage.name: stage.state for stage in known.stages}
    assert (states["forward"], states["loss"], states["update"]) == ("same", "differs", "not compared")
    assert known.verdict == "different" and "was interrupted" in str(known)


def test_a_run_that_is_interrupted_early_leaves_no_report_of_the_run_before():
    Path("slow.py").write_text("import pathlib, time\npathlib.Path('stuck').touch()\ntime.sleep(600)\n")
    reports = {"--json": "r.json", "--html": "r.html", "--junit": "r.xml"}
    command = [COMMAND, "compare", "slow.py:lstm"]
    for option, name in reports.items():
        Path(name).write_text("equivalent")
        command += [option, name]
    child = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    wait_for(Path("stuck").exists)
    child.send_signal(signal.SIGINT)
    said = child.communicate(timeout=60)[1]
    assert child.returncode == 130 and "Traceback" not in said
    for name in reports.values():
        assert not Path(name).exists() and f"Removed {name}" in said
