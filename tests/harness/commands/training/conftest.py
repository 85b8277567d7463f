import pytest
from forking import forked_workers
from training_loops import edited
from training_pairs import write_pair

from rnnparity import compare_training


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory, in which scripts start in forked workers."""
    monkeypatch.chdir(tmp_path)
    with forked_workers():
        yield tmp_path


@pytest.fixture
def pair(folder):
    """Writes original.py and port.py from two recipes. Each edit is an old and a new piece of a script's text."""

    def write(original, port, edits=(), edits_of_original=()):
        write_pair(folder, original, port)
        for name, changes in (("port.py", edits), ("original.py", edits_of_original)):
            (folder / name).write_text(edited((folder / name).read_text(), changes))
        return "original.py", "port.py"

    return write


@pytest.fixture
def trained(folder):
    """Compares two texts of scripts."""

    def compare(a, b, **options):
        (folder / "a.py").write_text(a)
        (folder / "b.py").write_text(b)
        return compare_training("a.py", "b.py", **options)

    return compare
