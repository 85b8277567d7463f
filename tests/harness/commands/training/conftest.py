import pytest
from forking import forked_workers
from training_pairs import write_pair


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
            text = (folder / name).read_text()
            for old, new in changes:
                assert old in text, old
                text = text.replace(old, new)
            (folder / name).write_text(text)
        return "original.py", "port.py"

    return write
