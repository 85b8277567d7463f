"""Sides that misbehave."""

import json
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import COMMAND
from portfile import write_port
from waiting import wait_for

from rnnparity.cases.case import parse_id
from rnnparity.harness import compare

WIDE = "if h0.shape[1] == 65 and len(h0) == 33: "


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ({"first": WIDE + "raise KeyError('oops')"}, "raised KeyError: 'oops' (port.py, line 8)"),
        ({"first": WIDE + "sys.exit(0)"}, "raised SystemExit"),
        ({"first": WIDE + "ctypes.string_at(0)"}, "crashed (Segmentation fault"),
        ({"first": WIDE + "os._exit(0)"}, "crashed (exit status 0"),
        ({"first": WIDE + "time.sleep(1000)"}, "hung"),
        ({"first": WIDE + "input()"}, "raised EOFError"),
        ({"last": WIDE + "y = y[:, :1]"}, "returned y of shape (2, 1, 65), not (2, 33, 65)"),
        ({"last": WIDE + "y = y[-1]"}, "(return every step, not the last alone)"),
        ({"last": WIDE + "y = y[:1]"}, "(keep the padded steps"),
        ({"last": WIDE + "return y"}, "returned no h"),
        ({"last": WIDE + "return"}, "returned None"),
        ({"last": WIDE + "y = 'text'"}, "returned str"),
        ({"last": WIDE + "c0 *= 2"}, "changed its input c0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_costs_one_case_and_is_never_equivalent(tmp_path, lines, words):
    (section,) = compare(write_port(tmp_path, **lines), cases=10, timeout=3 if words == "hung" else None).sections
    (fault,) = section.faults
    assert (section.verdict, section.agreed, section.faulted) == ("error", 9, 1)
    assert words in fault.message and parse_id(fault.case).hidden == 65


def test_a_side_that_always_crashes_is_given_up_on(tmp_path):
    side = write_port(tmp_path, first="open('calls', 'a').write('x'); ctypes.string_at(0)")
    assert compare(side).verdict == "error" and len((tmp_path / "calls").read_text()) < 10


def test_a_worker_that_keeps_growing_is_replaced_and_loses_no_case(tmp_path):
    np.ones(10**8)  # however large its caller has been
    hoard = "vars(sigmoid).setdefault('kept', []).append(np.ones(10**7)); open(f'{os.getpid()}.pid', 'w').close()"
    (section,) = compare(write_port(tmp_path, first=hoard), cases=30).sections
    assert section.agreed == 30 and len(list(tmp_path.glob("*.pid"))) > 1


def test_one_costly_case_does_not_cost_the_worker(tmp_path):
    costly = "open(f'{os.getpid()}.pid', 'w').close(); np.ones(2 * 10**8 if len(x) == 260 else 1)"
    assert compare(write_port(tmp_path, first=costly), cases=10) and len(list(tmp_path.glob("*.pid"))) == 1


def test_a_crash_does_not_hide_a_discrepancy(tmp_path):
    result = compare(write_port(tmp_path, first=WIDE + "os.abort()", gates="f = f + 1"), cases=10)
    assert (result.verdict, [cause.id for cause in result.causes]) == ("different", ["forget-bias"])
    assert "crashed" in result.sections[0].faults[0].message


def test_printing_is_noted_and_disturbs_nothing(tmp_path, capfd):
    side = write_port(tmp_path, first="print('debug'); os.write(1, b'\\x80' * 100_000); print('x', file=sys.stderr)")
    result = compare(side, cases=10)
    assert result.verdict == "equivalent" and "first on case c1.lstm" in result.sections[0].notes[0]
    assert capfd.readouterr() == ("", "")
    assert compare(side, cases=10, strict=True).verdict == "error"


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("command", [["compare"], ["matrix", "--jobs", "2", "cudnn-model"]], ids=["compare", "matrix"])
def test_stopping_leaves_no_worker_and_no_partial_file(tmp_path, command, stop):
    side = write_port(tmp_path, first=WIDE + "open('pid', 'w').write(str(os.getpid())); time.sleep(1000)")
    (tmp_path / "r.json").write_text("earlier")
    child = subprocess.Popen([COMMAND, *command, side, "--json", "r.json"], stderr=subprocess.PIPE, text=True)
    pid = wait_for(lambda: os.path.exists("pid") and Path("pid").read_text())
    child.send_signal(stop)
    assert "Traceback" not in child.communicate(timeout=60)[1] and child.returncode not in (0, 1)
    wait_for(lambda: is_gone(pid))
    if stop == signal.SIGKILL:
        assert Path("r.json").read_text() == "earlier"
    elif command == ["compare"]:
        assert json.loads(Path("r.json").read_text())["verdict"] == "inconclusive"
    # A run that knows nothing yet removes the earlier report, which would pass for its own.
    has_report = stop == signal.SIGKILL or command == ["compare"]
    assert sorted(os.listdir()) == ["pid", "port.py", *["r.json"] * has_report]
