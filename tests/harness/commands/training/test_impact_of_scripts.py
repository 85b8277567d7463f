"""`impact` on two training scripts."""

import json
from dataclasses import replace

import numpy as np
import pytest
from training_scripts import Recipe, write_data

from rnnparity import UsageError
from rnnparity.cases.errors import Unavailable
from rnnparity.harness.commands.impact.metrics.task import Asked
from rnnparity.harness.commands.impact.scripts.run import price_scripts
from rnnparity.harness.examining.examination import silent
from rnnparity.harness.examining.so_far import SoFar
from rnnparity.harness.settings import Settings
from rnnparity.reports.html.page import to_html

pytestmark = pytest.mark.xdist_group("training")
ORIGINAL = Recipe("loader", front="none", task="number", optimizer="Adam", rate=0.02, epochs=8)


def priced(sides, recipe, seeds):
    write_data("held_out.npz", recipe, seed=1, count=150)
    arrays = np.load("held_out.npz")
    np.savez("test.npz", x=arrays["x"], labels=arrays["y"])
    lines = []
    return price_scripts(*sides, Settings(data="test.npz"), seeds, Asked(), lines.append, silent, SoFar()), lines


def test_the_drop_is_set_against_the_seeds_and_won_back(pair, folder):
    cost, lines = priced(pair(ORIGINAL, replace(ORIGINAL, rate=0.0002)), ORIGINAL, 2)
    a, b, mended = cost.runs
    assert a.values[0] != a.values[1] and b.value > 5 * a.value
    assert cost.beyond_the_seeds and "more than the seeds' own spread" in cost.summary().headline
    assert mended.undone == ["optimizer-settings"] and mended.values == pytest.approx(a.values, rel=0.01)
    assert lines[-1] == "6 of 6 trainings done" and "left" in lines[0]
    assert "100%" in to_html(cost) and not (folder / "model.pt").exists()


def test_a_port_that_goes_wrong_only_at_its_end_is_not_called_equivalent(pair):
    save = 'torch.save(net.state_dict(), "model.pt")'
    shrink = "for weight in net.parameters(): weight.data *= 0.1"
    cost, _ = priced(pair(ORIGINAL, ORIGINAL, [(save, f"{shrink}\n{save}")]), ORIGINAL, 2)
    assert cost.beyond_the_seeds and not cost.comparison.equivalent
    assert "EQUIVALENT" not in str(cost) and 'class="badge equivalent"' not in to_html(cost)


UNDONE = ["both biases", "no forget bias", "never zeroed", "head left out", "inference mode", "activated twice"]


@pytest.mark.parametrize(
    "change",
    [
        *({"mistakes": frozenset({mistake})} for mistake in UNDONE),
        *({"reduction": "sum"}, {"clip": ("global", 0.01)}, {"dropout": 0.6}, {"shuffle": False}, {"batch": 48}),
        {"reduction": "sum", "batch": 48},
        {"mistakes": frozenset({"axes swapped", "never zeroed"}), "beta": 0.1},
    ],
    ids=lambda change: json.dumps(change, default=sorted),  # a set's own order differs between processes
)
def test_a_port_with_its_causes_undone_trains_as_the_original(pair, change):
    original = Recipe("loader", front="none", task="classes", rate=0.1, epochs=25, dropout=0.1, logits=True)
    cost, _ = priced(pair(original, replace(original, **change)), original, 1)
    assert cost.runs[-1].undone == [cause.id for cause in cost.comparison.causes] != []
    assert cost.runs[-1].value == pytest.approx(cost.runs[0].value, abs=0.05)


@pytest.mark.parametrize("style", ["fit", "tape"])
def test_a_keras_port(pair, style):
    cost, _ = priced(pair(ORIGINAL, replace(ORIGINAL, style=style, rate=0.0002)), ORIGINAL, 2)
    assert cost.beyond_the_seeds
    if style == "fit":
        assert cost.runs[2].won_back > 0.9
    else:
        assert len(cost.runs) == 2 and any("Not undone" in note for note in cost.notes)


def test_held_out_data_of_another_shape_is_refused_before_any_training(pair):
    with pytest.raises(UsageError, match=r"test\.npz has x \[7\].*takes x \[7, 5\]"):
        priced(pair(ORIGINAL, ORIGINAL), replace(ORIGINAL, front="embedding"), 1)


def test_a_script_that_raises_after_its_training_is_an_error(pair):
    with pytest.raises(Unavailable, match=r"port\.py raised NameError: name 'store'"):
        priced(pair(ORIGINAL, ORIGINAL, [("torch.save(", "store(")]), ORIGINAL, 1)
