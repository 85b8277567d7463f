"""A script sees its own changes, as under plain `python`, and the user's files stay as they were."""

import socket
import subprocess
import sys
import tempfile
import textwrap
import uuid
from pathlib import Path

import pytest
from conftest import COMMAND
from kernel import allowed_ways

from rnnparity import UsageError, compare_training
from rnnparity.implementations.training import confinement
from rnnparity.implementations.training.scratch import open_scratch

pytestmark = pytest.mark.xdist_group("training")  # they share /dev/shm
FILES = ("notes.txt", "log.txt", "table.txt", "old/kept.txt", "logs/first.txt", "moved.txt", "gone.txt")
CHECKPOINT = ".cache/speech/best.pt"
needs_overlay = pytest.mark.skipif("overlay" not in allowed_ways(), reason="this kernel allows no overlay")
# Within a user namespace, a user has another number, and so runs without the rights of root.
AS_ORDINARY_USER = ("unshare", "--user", "--map-user=1000", "--map-group=1000")
RAN = "ran to its end, and rnnparity saw no gradient"
IMPORTS = "import glob, multiprocessing, os, pathlib, shutil, socket, sqlite3, subprocess, sys, tempfile\n"
CHANGES = {
    "a checkpoint in the cache": """
        path = pathlib.Path.home() / ".cache/speech/best.pt"
        path.write_text("new")
        assert path.read_text() == "new"
    """,
    "a table that is rewritten": """
        import numpy as np
        open("table.txt", "w").write("1 2")
        assert np.loadtxt("table.txt").sum() == 3
        np.savetxt("losses.txt", [4, 5])
        assert np.loadtxt("losses.txt").sum() == 9
    """,
    "listing": """
        open("old/new.txt", "w").close()
        os.remove("gone.txt")
        assert sorted(glob.glob("old/*.txt")) == ["old/kept.txt", "old/new.txt"]
        assert not list(pathlib.Path().glob("gone*"))
    """,
    "a shell": """
        subprocess.run("mkdir -p runs/1 && echo new > notes.txt && rm gone.txt", shell=True, check=True)
        assert os.path.isdir("runs/1") and open("notes.txt").read() == "new\\n"
    """,
    "moving and removing": """
        shutil.rmtree("old")
        os.mkdir("old")
        os.replace("moved.txt", "old/moved.txt")
        assert os.listdir("old") == ["moved.txt"]
        os.rename("logs", "logs.1")
        assert os.listdir("logs.1") == ["first.txt"] and not os.path.exists("logs")
        os.replace(tempfile.mkstemp()[1], "notes.txt")
        assert open("notes.txt").read() == ""
    """,
    "appending, and a database": """
        with open("log.txt", "a") as log:
            log.write(" more")
        assert open("log.txt").read() == "log.txt more"
        sqlite3.connect("runs.db").execute("create table runs (loss)")
    """,
    "beside the script and above it": """
        pathlib.Path(__file__).with_name("notes.txt").write_text("new")
        assert open("notes.txt").read() == "new"
        os.mkdir("../results")
        assert os.listdir("../home/.cache/speech") == ["best.pt"]
    """,
    "a compiler with a cache, as Triton has": """
        cache = pathlib.Path.home() / ".triton/cache/kernel"
        cache.mkdir(parents=True)
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["cp", shutil.which("true"), folder], check=True)
            subprocess.run(["cp", f"{folder}/true", cache], check=True)
        subprocess.run([cache / "true"], check=True)
    """,
}
TRAINS = """
import torch
from torch import nn
torch.manual_seed(0)
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.head = nn.GRU(3, 4, batch_first=True), nn.Linear(4, 1)
    def forward(self, x):
        return self.head(self.rnn(x)[0][:, -1])
net = Net()
optimizer = torch.optim.SGD(net.parameters(), 0.1)
examples = torch.utils.data.TensorDataset(torch.randn(32, 5, 3), torch.randn(32, 1))
for epoch in range(2):
    for x, y in torch.utils.data.DataLoader(examples, 8):
        optimizer.zero_grad()
        nn.functional.mse_loss(net(x), y).backward()
        optimizer.step()
    torch.save(net.state_dict(), os.path.expanduser("~/.cache/speech/best.pt"))
    net.load_state_dict(torch.load(os.path.expanduser("~/.cache/speech/best.pt")))
"""


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def user(tmp_path, monkeypatch):
    """A folder with the user's home and project. The project is the working directory, and has an awkward name."""
    project = tmp_path / "a project, v1:2"
    for name in FILES:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(name)
    (tmp_path / "home" / CHECKPOINT).parent.mkdir(parents=True)
    (tmp_path / "home" / CHECKPOINT).write_text("trained for a week")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for variable in ("XDG_CACHE_HOME", "KERAS_HOME"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.chdir(project)
    return tmp_path


@pytest.fixture(params=["overlay", "copy"])
def way(request, monkeypatch):
    if request.param not in allowed_ways():
        pytest.skip(f"this kernel does not allow the way {request.param!r}")
    monkeypatch.setenv("RNNPARITY_FILES", request.param)
    return request.param


@pytest.fixture
def in_shared_memory():
    path = Path("/dev/shm") / f"checkpoint-{uuid.uuid4().hex}.pt"
    path.write_text("trained for a week")
    yield path
    path.unlink()


def run(user, text, *options, before=()):
    """Runs the text as both scripts, checks that nothing has changed, and returns what the command printed."""
    Path("train.py").write_text(IMPORTS + textwrap.dedent(text))
    files, mounts = contents(user), Path("/proc/self/mountinfo").read_text()
    command = [*before, COMMAND, "training", "train.py", "train.py", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert contents(user) == files
    assert Path("/proc/self/mountinfo").read_text() == mounts
    assert "Traceback" not in done.stderr, done.stderr
    return " ".join((done.stdout + done.stderr).split())


@pytest.mark.parametrize("change", CHANGES)
def test_a_script_sees_its_changes_and_leaves_none(user, way, change):
    assert RAN in run(user, CHANGES[change])


def test_a_checkpoint_in_shared_memory_is_never_overwritten(user, way, in_shared_memory):
    said = run(user, f"open('{in_shared_memory}', 'w').write('new')")
    assert in_shared_memory.read_text() == "trained for a week"
    assert (RAN if way == "overlay" else "/dev/shm holds files of yours") in said


def all_changes():
    """Returns the changes as one script. Those that move what the others need come last."""
    names = sorted(CHANGES, key=lambda name: name == "moving and removing")
    return "".join(textwrap.dedent(CHANGES[name]) for name in names if name != "listing")


def test_an_ordinary_user(user, way):
    if subprocess.run([*AS_ORDINARY_USER, "true"], capture_output=True).returncode:
        pytest.skip("this kernel allows no user namespaces")
    assert RAN in run(user, all_changes() + "assert os.getuid() == 1000", before=AS_ORDINARY_USER)


def test_another_interpreter_by_a_relative_path(user, way):
    Path("python").write_text(f'#!/bin/sh\nCHOSEN=yes exec {sys.executable} "$@"')
    Path("python").chmod(0o755)
    assert RAN in run(user, all_changes() + "os.environ['CHOSEN']", "--python", "a=./python", "--python", "b=./python")


def test_an_absolute_path_is_overlaid_or_refused(user, way):
    said = run(user, f"open('{user}/home/{CHECKPOINT}', 'w').write('new')")
    assert (RAN if way == "overlay" else "cannot write by an absolute path") in said


@needs_overlay
def test_a_project_with_a_mount_within_it(user):
    mounting = ("unshare", "-Urm", "sh", "-c", 'mount --bind logs old && exec "$@"', "-")
    text = """
        assert os.listdir("old") == ["first.txt"]
        for name in ("old/first.txt", "notes.txt", "new.txt"):
            open(name, "w").write("new")
            assert open(name).read() == "new"
    """
    assert RAN in run(user, text, before=mounting)


def test_a_local_server_can_be_reached(user, way):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{folder}/database")
        server.listen()
        assert RAN in run(user, f"socket.socket(socket.AF_UNIX).connect('{folder}/database')")


def test_much_data_is_read_where_it_lies(user, way):
    Path("clips/yes").mkdir(parents=True)
    for number in range(2100):
        Path(f"clips/yes/{number}.wav").write_text("clip")
    with open("features.npy", "wb") as features:
        features.truncate(2**30)
    reading = "import os; print(os.path.getsize('features.npy'), sum(len(step[2]) for step in os.walk('clips')))"
    with open_scratch(Path("train.py")) as scratch:
        done = subprocess.run([*scratch.launcher, sys.executable, "-c", reading], capture_output=True, text=True)
        copies = [path for path in scratch.folder.rglob("*") if path.suffix in (".wav", ".npy")]
        assert all(path.is_symlink() for path in copies)
    assert done.stdout.split() == [str(2**30), "2100"]
    assert not scratch.folder.exists()


DOWNLOADS = """
datasets = pathlib.Path.home() / ".keras/datasets"
(datasets / "imdb").mkdir(exist_ok=True)
(datasets / "imdb/reviews.npz").write_text("downloaded")
(datasets / "mnist.npz").write_text("overwritten")
(datasets / "reuters.npz").unlink()
(pathlib.Path.home() / ".cache/speech/last.pt").write_text("a checkpoint")
"""


@pytest.fixture
def datasets(user):
    folder = user / "home/.keras/datasets"
    folder.mkdir(parents=True)
    for name in ("mnist.npz", "reuters.npz"):
        (folder / name).write_text("old")
    return folder


def test_of_a_script_that_trains_only_new_downloads_stay(user, way, datasets):
    Path("train.py").write_text(IMPORTS + DOWNLOADS + TRAINS)
    before = contents(user)
    assert compare_training("train.py", "train.py").verdict == "equivalent"
    new = {"home/.keras/datasets/imdb": False, "home/.keras/datasets/imdb/reviews.npz": b"downloaded"}
    assert contents(user) == before | new


def test_a_download_that_may_be_unfinished_does_not_stay(user, way, datasets):
    assert "ConnectionError" in run(user, DOWNLOADS + "raise ConnectionError")


@needs_overlay
def test_a_loader_has_workers_beside_a_checkpoint_in_shared_memory(user, in_shared_memory):
    text = TRAINS.replace("examples, 8", "examples, 8, num_workers=2")
    text = text.replace("~/.cache/speech/best.pt", str(in_shared_memory))
    assert run(user, text).startswith("EQUIVALENT")
    assert in_shared_memory.read_text() == "trained for a week"


@pytest.fixture
def refused(user, tmp_path_factory, monkeypatch):
    """Replaces the launcher by one in which the named functions of the C library fail, as on a stricter system."""
    monkeypatch.delenv("RNNPARITY_FILES", raising=False)
    launcher = tmp_path_factory.mktemp("launcher") / "confinement.py"
    source = Path(confinement.__file__).read_text()
    monkeypatch.setattr(confinement, "__file__", str(launcher))

    def refuse(*functions):
        failing = f"def _call(function, *_):\n    if function in {functions}: raise OSError('not permitted')\n"
        failing += "    return _really_call(function, *_)\n"
        launcher.write_text(source.replace("def _call(", f"{failing}def _really_call("))

    return refuse


@pytest.mark.skipif("copy" not in allowed_ways(), reason="this kernel has no Landlock")
@pytest.mark.parametrize("function", ["unshare", "mount"])
def test_without_an_overlay_a_copy_is_used(refused, function):
    refused(function)
    with open_scratch(Path("train.py")) as scratch:
        assert scratch.way == "copy"


def test_without_any_guard_a_script_runs_only_with_consent(user, refused, monkeypatch):
    refused("unshare", "syscall")
    Path("train.py").write_text(IMPORTS + all_changes() + "raise ValueError('it ran')")
    before = contents(user)
    result = compare_training("train.py", "train.py")
    assert result.verdict == "error" and "RNNPARITY_FILES=unguarded" in result.error
    monkeypatch.setenv("RNNPARITY_FILES", "unguarded")
    with pytest.raises(UsageError, match="it ran"):
        compare_training("train.py", "train.py")
    assert contents(user) == before


def test_an_unknown_way_is_bad_usage(user, monkeypatch):
    monkeypatch.setenv("RNNPARITY_FILES", "cpoy")
    assert "Did you mean 'copy'?" in run(user, "")
