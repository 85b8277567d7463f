import json
import os
import pty
import re
import shlex
import subprocess
import sys
from importlib import metadata
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import COMMAND
from portfile import write_port

from rnnparity.harness import compare
from rnnparity.harness.cli.app import COMMANDS
from rnnparity.implementations import registry


def test_a_correct_port_exits_0_with_clean_text_and_json(cli, tmp_path):
    done = cli("compare", write_port(tmp_path), "--cases", 20, "--json", "r.json", "--junit", "r.xml")
    result = json.loads((tmp_path / "r.json").read_text())
    assert (done.returncode, done.stderr) == (0, "") and "\x1b" not in done.stdout
    assert done.stdout.startswith("EQUIVALENT  port.py:my_lstm vs reference · lstm float32 · 20 of 20 cases agree")
    assert "Not covered: ragged lengths" in done.stdout
    assert [result[key] for key in ("format", "verdict", "causes", "smallest_case", "cases_run")] == [
        1,
        "equivalent",
        [],
        None,
        20,
    ]
    assert all(side["device"] == "cpu" and side["versions"]["numpy"] for side in result["sides"])
    assert ElementTree.parse(tmp_path / "r.xml").find("testsuite").attrib["failures"] == "0"


def test_a_faulty_port_exits_1_and_its_replay_command_works(cli, tmp_path):
    side = write_port(tmp_path, gates="f, g = g + 1, f", name="my port.py")
    done = cli("compare", side, "--cases", 12, "--junit", "r.xml")
    assert done.returncode == 1
    assert "reads its gates as i, g, f, o" in done.stdout and "adds 1.0 to the forget gate" in done.stdout
    assert "gate-order, forget-bias" in ElementTree.parse(tmp_path / "r.xml").find(".//failure").attrib["message"]
    command = shlex.split(done.stdout.partition("Replay: ")[2].splitlines()[0])
    assert cli(*command[1:]).returncode == 1
    assert cli("compare", side, "--cases", 10, "--allow", "gate-order", "--allow", "forget-bias").returncode == 0
    write_port(tmp_path, name="my port.py")
    assert cli(*command[1:]).returncode == 0
    assert cli("replay", "batch-major-as-time-major", side).returncode == 0


def test_list_fits_a_screen_and_has_details_for_each_name(cli):
    listed = cli("list").stdout
    assert len(listed.splitlines()) <= 24 and all(name in listed for name in ("model.py:net", *registry.names()))
    assert ":batch_first=false" in cli("list", "torch").stdout
    assert "Did you mean 'torch'" in cli("list", "troch").stderr


def test_the_ways_in(cli):
    import rnnparity
    from rnnparity.harness import compare

    assert rnnparity.compare is compare and "Find a fault:" in cli("--help").stdout
    version = subprocess.run([sys.executable, "-m", "rnnparity", "--version"], capture_output=True, text=True).stdout
    assert version == cli("--version").stdout == f"rnnparity {metadata.version('rnnparity')}\n"
    result = compare("cudnn-model:feed=batch-major", cell="gru", cases=10)
    assert str(result).strip() == cli("compare", result.sides[0].name, "--cell", "gru", "--cases", 10).stdout.strip()
    assert result._repr_html_().startswith("<iframe sandbox") and "axes-swapped" in result._repr_html_()


@pytest.mark.parametrize(("name", "example"), [(row[0], row[3]) for rows in COMMANDS.values() for row in rows])
def test_each_command_s_help_has_an_example_with_its_own_options(name, example, cli):
    inner = example.split()[:1] if name in ("probes", "cudnn") else []
    usage = cli(name, *inner, "--help").stdout.partition("Example:")[0]
    assert f"rnnparity {name} {example}" in cli(name, "--help").stdout
    assert all(word in usage for word in example.split() if word.startswith("--"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("compare troch", "Did you mean 'torch'"),
        ("compare torch:batchfirst=true", "Did you mean 'batch_first'"),
        ("compare tf1-cell:forget_bias=one", "needs a number"),
        ("compare torch --cell lsmt", "Did you mean 'lstm'"),
        ("compare torch --allow forget_bias", "Did you mean 'forget-bias'"),
        ("compare torch --cases 0", "cases=0"),
        ("compare torch --pin hidden=2000 --pin layers=16", "limit"),
        ("compare torch --cell gru --pin proj=2", "needs an LSTM"),
        ("compare onnxruntime --dtype float64", "does not support float64"),
        ("compare torch --layout batch-major", "describes a function"),
        ("compare torch --json nowhere/r.json", "no folder nowhere"),
        ("compare torch --json .", "is a folder"),
        ("compare torch --json r --html r", "named twice"),
        ("compare port.py:my_lstm --json port.py", "is an input"),
        ("compare gone.py:f", "no file 'gone.py'"),
        ("compare port.py", "names no function"),
        ("compare port.py:my_lsmt", "Did you mean 'my_lstm'"),
        ("compare port.py:my_lstm --pin layers=2", "does not support stacked layers"),
        ("compare broken.py:f", "broken.py, line 2: syntax error"),
        ("compare script.py:f", "script.py, line 1: importing it raised ZeroDivisionError"),
        ("replay nonsense torch", "not a case id"),
    ],
)
def test_bad_input_gets_one_message_and_exit_2(cli, tmp_path, arguments, words):
    write_port(tmp_path)
    (tmp_path / "broken.py").write_text("\ndef f(:\n")
    (tmp_path / "script.py").write_text("1 / 0\n")
    done = cli(*arguments.split())
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert words in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["broken.py", "port.py", "script.py"]


def test_a_missing_framework_is_an_error_with_the_install_command(monkeypatch):
    # None in sys.modules is how Python itself marks a module as not importable.
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    result = compare("onnxruntime")
    assert result.verdict == "error" and "pip install 'rnnparity[onnx]'" in result.error


def test_users_text_stays_text(cli, tmp_path):
    side = write_port(tmp_path, first=r"raise ValueError('[red]\x1b[2J<b>\x00')")
    done = cli("compare", side, "--cases", 10, "--junit", "r.xml", env=os.environ | {"FORCE_COLOR": "1"})
    assert done.returncode == 3 and r"[red]\x1b[2J<b>\x00" in done.stdout and "\x1b[2J" not in done.stdout
    assert "<b>" in ElementTree.parse(tmp_path / "r.xml").find(".//error").text


def on_a_terminal(folder, *command):
    ours, theirs = pty.openpty()
    child = subprocess.Popen(command, cwd=folder, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):
        while True:
            shown += terminal.read(4096)
    assert child.wait() == 0
    return shown.decode()


def test_a_terminal_gets_a_progress_bar_and_colour(tmp_path):
    port = write_port(tmp_path, first="time.sleep(2.5 * (len(x) == 260))")
    shown = on_a_terminal(tmp_path, COMMAND, "compare", port, "--cases", "10")
    assert "━" in shown and "32mEQUIVALENT" in shown


def test_an_early_verdict_has_a_line_of_its_own_and_the_bar_never_wraps(tmp_path):
    code = """
import time
from rnnparity.harness.cli.progress import bar_erased, progress_bar
with progress_bar("long " * 40):
    time.sleep(3)
    with bar_erased():
        print("DIFFERENT", flush=True)
"""
    before, _, _ = on_a_terminal(tmp_path, sys.executable, "-P", "-c", code).partition("DIFFERENT")
    assert "━" in before and before.endswith("\r\x1b[2K") and "\n" not in before


def test_quick_work_gets_no_progress_bar(tmp_path):
    code = "from rnnparity.harness.cli.progress import progress_bar\nwith progress_bar() as tell: tell('work', 1, 2)"
    assert on_a_terminal(tmp_path, sys.executable, "-P", "-c", code) == ""


@pytest.mark.parametrize("command", ["inspect m.npz", "convert m.npz out.npz"])
def test_a_command_that_counts_nothing_shows_progress_too(tmp_path, command):
    np.savez(tmp_path / "m.npz", weight_ih_l0=np.ones((8, 2)), weight_hh_l0=np.ones((8, 2)))
    slow_disk = "import sys, time; waits = [3]; slow = lambda event, args: event == 'open' and 'm.npz' in str(args[0])"
    code = f"{slow_disk}\nsys.addaudithook(lambda *seen: slow(*seen) and waits and time.sleep(waits.pop()))"
    code += "\nfrom rnnparity.harness.cli import main; main()"
    assert "━" in on_a_terminal(tmp_path, sys.executable, "-P", "-c", code, *command.split())


def test_the_options_of_compare_are_in_groups(cli):
    groups = dict(re.findall(r"^(\w[\w ]+):\n((?:  .*\n)+)", cli("compare", "--help").stdout, re.MULTILINE))
    options = {title: re.findall(r"^  (--[\w-]+)", rows, re.MULTILINE) for title, rows in groups.items()}
    assert list(options)[:2] == ["Arguments", "Most often needed"] and len(options["Most often needed"]) == 5
    assert options["Others"] == ["--help"]


@pytest.mark.parametrize(
    ("statement", "absent"),
    [
        (
            "from rnnparity.harness import compare, assert_equivalent",
            "torch tensorflow jax keras onnx onnxruntime ml_dtypes",
        ),
        ("import rnnparity.harness.cli.app", "numpy msgspec jinja2"),
        ("import rnnparity.harness.pytest_plugin", "numpy msgspec typer rich"),
    ],
)
def test_imports_stay_light(statement, absent):
    code = f"import sys; {statement}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-P", "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not set(loaded) & set(absent.split())


def test_strategies_say_how_to_get_hypothesis():
    code = "import sys; sys.modules['hypothesis'] = None; from rnnparity import compare; import rnnparity.strategies"
    done = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True)
    assert done.stderr.strip().endswith("Run: pip install 'rnnparity[hypothesis]'")
