"""Another package adds an adapter: the one that the docs show, as a distribution on the path."""

import os
import re
import shutil
from pathlib import Path

import pytest
import tomllib

DOCS = (Path(__file__).parents[2] / "docs" / "contributing.md").read_text()


@pytest.fixture
def site(tmp_path):
    site = tmp_path / "site"
    (info := site / "my_rnn-1.0.dist-info").mkdir(parents=True)
    for source in (Path(__file__).parents[2] / "docs" / "examples").glob("my_rnn*.py"):
        shutil.copy(source, site)
    group = "rnnparity.adapters"
    points = tomllib.loads(re.search(r"```toml\n(.*?)```", DOCS, re.DOTALL)[1])["project"]["entry-points"][group]
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: my-rnn\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("\n".join([f"[{group}]", *(f"{k} = {v}" for k, v in points.items())]))
    return site


@pytest.fixture
def installed(cli, site):
    return lambda *arguments: cli(*arguments, env=os.environ | {"PYTHONPATH": str(site)})


def test_a_plug_in_is_listed_and_compared_with_its_options(installed):
    assert "my-rnn" in installed("list").stdout
    assert installed("compare", "my-rnn", "--cases", 10).returncode == 0
    assert installed("compare", "my-rnn:gain=1.01", "--cases", 10).returncode == 1


@pytest.mark.parametrize(("source", "message"), [("import not_there", "failed to load"), ("ENTRY = 1", "an Entry")])
def test_a_broken_plug_in_cannot_run_and_does_not_hide_the_others(installed, site, source, message):
    (site / "my_rnn_entry.py").write_text(source)
    done = installed("compare", "my-rnn")
    assert done.returncode == 3 and message in " ".join((done.stdout + done.stderr).split())
    assert "onnxruntime" in installed("list").stdout
