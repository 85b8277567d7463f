"""Ids that occur several times in a batch. Like an epsilon, their treatment is judged by its effect."""

import statistics

from .....cases.thresholds import MATERIAL_GAIN_OF_REPEATS
from ..findings import Finding, Outcome
from ..learners import Learner
from ..pair import Pair


def compare(pair: Pair, outcome: Outcome) -> None:
    gains = [_gain(learner) for learner in pair.learners]
    if gains.count(None) != 1:
        return
    gain = gains[0] or gains[1] or 1.0
    who = "A" if gains[0] else "B"
    what = (
        f"Keras 3 on TensorFlow squares the gradient of each occurrence of an id, and not their sum. "
        f"So {who} moves its embedding about {gain:.2f} times as far"
    )
    if 1 / MATERIAL_GAIN_OF_REPEATS < gain < MATERIAL_GAIN_OF_REPEATS:
        outcome.notes.append(f"{what}. The updates were compared with the sum on both sides.")
        return
    summary = f"treats an id that occurs several times in a batch otherwise than A. {what}"
    fix = f"in {who}, give the optimizer tf.convert_to_tensor(gradient); or add --allow optimizer-settings"
    outcome.findings.append(Finding("optimizer-settings", summary, fix, is_fault=False, reach=()))


def _gain(learner: Learner) -> float | None:
    """Return None for a side whose optimizer squares no single occurrences."""
    updating = learner.setup.updating
    is_adaptive = any(rule.kind != "SGD" for rule in updating.rules.values())
    return statistics.median(updating.gains_of_repeats) if updating.gains_of_repeats and is_adaptive else None
