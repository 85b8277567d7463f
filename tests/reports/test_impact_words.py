"""The sentences that sum up an impact study."""

from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from rnnparity.reports.impact.cells import Impact
from rnnparity.reports.impact.scores import Difference
from rnnparity.reports.impact.scripts import TrainingCost

FOLDER = Path(__file__).parents[1] / "stored"
STORED = msgspec.json.decode((FOLDER / "impact-1.json").read_bytes(), type=Impact)
SCRIPTS = msgspec.json.decode((FOLDER / "training-cost-1.json").read_bytes(), type=TrainingCost)


def impact(*changes, flipped=0.0):
    """From 0.8, the change in AUC when retrained and when served, and then both with a fix. Each is ± 0.002."""
    baseline = replace(STORED.runs[0], auc=0.8)
    runs = [
        replace(
            baseline,
            auc=0.8 + change,
            scenario=("retrained", "served")[k % 2],
            fixes=["gate-order"] * (k // 2),
            difference=Difference(value=change, low=change - 0.002, high=change + 0.002),
            flipped=flipped,
        )
        for k, change in enumerate(changes)
    ]
    return replace(STORED, runs=[baseline, *runs])


@pytest.mark.parametrize(
    ("changes", "text"),
    [
        ((-0.01, -0.3), "AUC falls from 0.800 to 0.790 when B replaces A, and to 0.500 without retraining"),
        ((0.01, -0.3), "AUC falls from 0.800 to 0.500 when the model is served with B"),
        ((0.01, 0.0), "AUC rises from 0.800 to 0.810 when B replaces A"),
        ((-0.0022, 0.0), "No measurable change in AUC: 0.800 with A, 0.798 with B"),
    ],
)
def test_the_headline_hides_no_loss_and_claims_none_that_the_table_does_not_show(changes, text):
    assert impact(*changes).summary().headline == text


@pytest.mark.parametrize(("verdict", "end"), [("different", ", but 5.2% of predictions flip"), ("equivalent", "")])
def test_flipped_predictions_at_the_same_auc_are_said_unless_rounding_flips_them(verdict, end):
    study = replace(impact(0, 0, flipped=0.052), comparison=replace(STORED.comparison, verdict=verdict))
    assert study.summary().headline.endswith(f"0.800 with B{end}")


def recovery(study):
    return study.summary().leads[-1]


def test_a_loss_that_the_fixes_leave_in_either_scenario_is_said():
    assert recovery(impact(-0.01, -0.3, 0, -0.1)) == "With the fix, B reaches 0.700, still −0.100 from A."
    assert recovery(impact(-0.01, -0.3, 0, 0)) == "With the fix, B reaches 0.800, level with A."


def test_sequences_of_one_length_are_given_no_range():
    assert ", of 7 steps and " in str(replace(STORED.data, shortest=7, longest=7))


@pytest.mark.parametrize(
    ("change", "spread", "verdict"),
    [
        (-0.25, 0.1, "INCONCLUSIVE"),
        (0.25, 0.1, "INCONCLUSIVE"),
        (float("nan"), 0.1, "INCONCLUSIVE"),
        (-0.05, 0.1, "EQUIVALENT"),
        (-1e-7, 0, "EQUIVALENT"),  # scripts that set their own seed, and round otherwise
    ],
)
def test_scripts_that_end_apart_are_not_called_equivalent(change, spread, verdict):
    difference = Difference(value=change, low=change - spread, high=change + spread)
    a, b = replace(SCRIPTS.runs[0], value=0.7), replace(SCRIPTS.runs[1], value=0.7 + change, difference=difference)
    text = str(replace(SCRIPTS, runs=[a, b], comparison=replace(SCRIPTS.comparison, verdict="equivalent")))
    assert text.startswith(verdict)
    assert text.count("more --seeds") == (verdict == "INCONCLUSIVE")
