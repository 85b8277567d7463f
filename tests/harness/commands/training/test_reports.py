"""The guide's first command, as a user runs it; and the views of a stored result."""

import json
import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import msgspec
import pytest
from generate_docs import DOCS

from rnnparity.reports.html.page import to_html
from rnnparity.reports.junit import to_junit
from rnnparity.reports.training import Training

STAGES = ["data", "parameters", "start", "forward", "noise", "loss", "gradients", "update", "validation"]
STORED = Path(__file__).parents[3] / "stored"


def test_the_guide_s_first_command_and_its_reports(cli, tmp_path):
    shutil.copytree(DOCS / "examples", tmp_path, dirs_exist_ok=True)
    command, shown = re.findall(r"```(?:sh|text)\n([^`]*)```", (DOCS / "guides/training.md").read_text())[:2]
    done = cli(*command.partition("#")[0].split()[1:], "--json", "r.json", "--junit", "r.xml")
    assert done.returncode == 1
    assert [line for line in shown.splitlines() if line not in done.stdout] == []
    record = json.loads((tmp_path / "r.json").read_text())
    assert record["kind"] == "training" and [stage["name"] for stage in record["stages"]] == STAGES
    assert len(record["losses"][1]) == record["updates"] > 30 and all(
        len(tensor["updates"]) == 2 for tensor in record["tensors"]
    )
    cases = ElementTree.parse(tmp_path / "r.xml").findall(".//testcase")
    failed = [case.get("name") for case in cases if case.find("failure") is not None]
    assert len(cases) == 9 and failed == ["parameters", "start", "forward"]
    page = (tmp_path / "training.html").read_text()
    assert page.count("<polyline") == 3 and "they part at update 1" in page and "lstm.weight_hh_l0" in page
    assert not (tmp_path / "original.keras").exists() and not (tmp_path / "retrained.pt").exists()


def test_stored_results_open(cli, tmp_path):
    for kind in ("training", "training-cost"):
        assert cli("report", STORED / f"{kind}-1.json", "--html", f"{kind}.html").returncode == 0
        assert "axes-swapped" in (tmp_path / f"{kind}.html").read_text()


def test_a_user_s_names_stay_text():
    name = json.dumps("<script>\x1b[2J")[1:-1]
    text = (STORED / "training-1.json").read_text().replace("retrained.py", name).replace("lstm", name)
    record = msgspec.json.decode(text, type=Training)
    assert "<script>" not in to_html(record)
    assert "<script>" in ElementTree.fromstring(to_junit(record)).find(".//failure").text
    assert all("\x1b" not in view for view in (str(record), to_html(record), to_junit(record)))


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_the_guide_s_scripts_on_keras_s_other_backends(cli, tmp_path, backend):
    shutil.copytree(DOCS / "examples", tmp_path, dirs_exist_ok=True)
    done = cli("training", "original.py", "retrained.py", "--steps", 3, env=os.environ | {"KERAS_BACKEND": backend})
    assert done.returncode == 1 and "axes-swapped" in done.stdout and "two-biases" in done.stdout, done
