"""Files as each format version wrote them. They must open in every later release: add new ones, change none."""

import json
import shutil
from pathlib import Path

import pytest

from rnnparity.cases.case import Case
from rnnparity.cases.values import build
from rnnparity.harness.commands.matrix.baseline import read_baseline

STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize("kind", ["compare", "matrix", "impact"])
def test_stored_results_open(cli, tmp_path, kind):
    assert cli("report", STORED / f"{kind}-1.json", "--html", "r.html").returncode == 0
    page = (tmp_path / "r.html").read_text()
    assert "gate-order" in page and "forget-bias" in page


def test_a_stored_cost_opens_with_its_figures(cli, tmp_path):
    assert cli("report", STORED / "cost-1.json", "--html", "r.html").returncode == 0
    page, stored = (tmp_path / "r.html").read_text(), json.loads((STORED / "cost-1.json").read_text())
    assert all(f"{run['value']:.3f}" in page for run in stored["runs"])
    assert "gate-order" in page and f"example {stored['moved'][0]['example']}" in page


def test_a_stored_baseline_and_corpus_still_apply(cli, tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    shutil.copy(STORED.parents[1] / "docs/examples/port.py", tmp_path)
    counts = []
    for corpus in ("empty", "corpus-1"):
        assert cli("compare", "port.py:lstm", "--cases", 20, "--corpus", corpus, "--json", "r.json").returncode == 0
        counts.append(json.loads((tmp_path / "r.json").read_text())["cases_run"])
    assert counts == [20, 21]
    assert "1 known" in cli("matrix", "port.py:tf1_style", "--baseline", "baseline-1.json").stdout


def test_the_conditions_of_a_format_1_baseline_become_data():
    known = read_baseline(STORED / "baseline-1-unexplained.json")
    assert [(entry.needs, entry.only_when) for entry in known.values()] == [({"directions": 2, "ragged": 1}, [])]


# Sums of x, h0 and c0 under given weights. A replay line of a model file depends on them.
@pytest.mark.parametrize(
    ("regime", "total"),
    [
        ("typical", -3.39989206946),
        ("memory", -32.2163105002),
        ("saturated", -10.6746248235),
        ("tiny", -2.32791555396),
        ("sparse", -2.83564131008),
        ("spiky", -59.2607162339),
    ],
)
def test_a_stored_case_of_a_trained_layer_keeps_its_arrays(regime, total):
    case = Case(steps=4, batch=2, input=3, hidden=2, lengths=(4, 2), padding="garbage", regime=regime, seed=7)
    problem = build(case, trained=build(case).weights)
    assert problem.x.sum() + 2 * problem.h0.sum() + 3 * problem.c0.sum() == pytest.approx(total, rel=1e-9)
