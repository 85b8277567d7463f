"""Scripts that go wrong, in real workers. None needs a framework."""

import os
import signal
import subprocess
import time

import pytest
from conftest import COMMAND

WRITER = """
import os, pathlib, shutil, subprocess, sqlite3
import numpy as np
open("notes.txt", "w").write("new")
with open("log.txt", "a") as log:
    log.write(" more")
np.save("weights.npy", np.ones(3))
os.makedirs("runs/1/a")
pathlib.Path("runs/1/a/best").write_text("best")
shutil.rmtree("old")
os.mkdir("old")
os.replace("moved.txt", "old/moved.txt")
os.remove("gone.txt")
sqlite3.connect("runs.db").execute("create table runs (loss)")
assert open("notes.txt").read() + open("log.txt").read() == "newlog.txt more"
assert os.listdir("old") == ["moved.txt"] and os.listdir("runs/1") == ["a"]
assert not os.path.exists("gone.txt") and np.load("weights.npy").sum() == 3
"""
FILES = ("notes.txt", "log.txt", "weights.npy", "old/kept.txt", "moved.txt", "gone.txt")


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def owned(tmp_path):
    (tmp_path / "old").mkdir()
    for name in FILES:
        (tmp_path / name).write_text(name)
    return tmp_path


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        ("x = 1\n1 / 0", 2, ["ZeroDivisionError", "train.py, line 2", "`python train.py`"]),
        ("x = (", 2, ["SyntaxError"]),
        ("print('done')", 2, ["saw no gradient", "arguments"]),
        ("import no_such_package", 3, ["no_such_package", "Install", "--python"]),
        ("import time; time.sleep(60)", 3, ["time limit of 3 s", "--timeout"]),
        ("import os; os.abort()", 3, ["crashed"]),
        (
            "import argparse\np = argparse.ArgumentParser()\np.add_argument('folder')\np.parse_args()",
            2,
            ["required: folder", "in quotes"],
        ),
    ],
    ids=["raises", "syntax", "never trains", "missing package", "slow", "crashes", "needs arguments"],
)
def test_a_script_that_does_not_train_gets_one_message(cli, tmp_path, text, status, words):
    (tmp_path / "train.py").write_text(text)
    done = cli("training", "train.py", "train.py", *(["--timeout", 3] if "sleep" in text else []))
    assert done.returncode == status
    assert [word for word in words if word not in done.stdout + done.stderr] == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["training", "train.py", "missing.py"], "no file 'missing.py'"),
        (["training", "train.py", "notes.txt"], "no loss and no optimizer"),
        (["training", "train.py", "train.py:make"], "--data"),
        (["training", "train.py", "train.py", "--steps", 0], "out of range"),
        (["training", "train.py", "train.py --lr 1", "--json", "train.py"], "is an input"),
        (["impact", "train.py", "train.py"], "--data"),
        (["impact", "torch", "reference", "--seeds", 2], "two training scripts"),
    ],
)
def test_bad_usage(cli, owned, arguments, words):
    (owned / "train.py").write_text("")
    done = cli(*arguments)
    assert done.returncode == 2 and words in done.stderr


def test_a_script_sees_its_own_changes_and_leaves_none(cli, owned):
    (owned / "train.py").write_text(WRITER + "subprocess.run('echo x > notes.txt', shell=True)")
    before = contents(owned)
    assert "saw no gradient" in cli("training", "train.py", "train.py").stderr
    assert contents(owned) == before


def test_importing_keras_leaves_made_up_data_as_it_would_be_without(cli, tmp_path):
    drawn = []
    for imports in ("", "import keras"):
        (tmp_path / "train.py").write_text(f"import numpy\n{imports}\nraise ValueError(numpy.random.rand())")
        drawn.append(cli("training", "train.py", "train.py").stderr)
    assert drawn[0] == drawn[1] and "ValueError: 0." in drawn[0]


def test_ctrl_c_leaves_nothing_changed_and_no_scratch_folder(owned, tmp_path_factory):
    (owned / "train.py").write_text(WRITER + "open('ready', 'w').close()\nimport time; time.sleep(60)")
    before, scratch = contents(owned), tmp_path_factory.mktemp("scratch")
    options = {"cwd": owned, "env": os.environ | {"TMPDIR": str(scratch)}, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([COMMAND, "training", "train.py", "train.py"], **options) as running:
        while len(list(scratch.rglob("ready"))) < 2:
            assert running.poll() is None
            time.sleep(0.05)
        running.send_signal(signal.SIGINT)
        assert "Traceback" not in running.communicate(timeout=30)[1]
    assert running.returncode == 130
    assert contents(owned) == before and not list(scratch.iterdir())


def test_a_script_starts_without_tf32_and_leaves_the_gpu_s_memory_to_the_other(cli, tmp_path):
    names = "NVIDIA_TF32_OVERRIDE", "XLA_PYTHON_CLIENT_PREALLOCATE", "TF_FORCE_GPU_ALLOW_GROWTH"
    (tmp_path / "train.py").write_text(f"import os\nraise RuntimeError(' '.join(os.environ[name] for name in {names}))")
    done = cli("training", "train.py", "train.py", env=os.environ | {"NVIDIA_TF32_OVERRIDE": "1"})
    assert "RuntimeError: 0 false true" in done.stderr
