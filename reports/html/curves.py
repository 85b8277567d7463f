"""The line charts."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..impact.cells import Impact, Run, short_name
from ..result import Beginning, Number, Picture
from ..training import Training
from ..words import output
from .scales import BOTTOM, LEFT, RIGHT, Scale, decades, indices, linear


@dataclass(frozen=True)
class Curve:
    label: str
    style: str  # CSS classes
    points: str


@dataclass(frozen=True)
class Dot:
    style: str
    x: float
    y: float


@dataclass(frozen=True)
class Chart:
    x: Scale
    y: Scale
    curves: list[Curve]
    dots: Sequence[Dot] = ()


def _points(x: Scale, y: Scale, pairs: Iterable[tuple[float, float]]) -> str:
    return " ".join(f"{x.x(across):g},{y.y(up):g}" for across, up in pairs)


def gap_chart(picture: Picture, threshold: float) -> Chart:
    gaps, envelopes = picture.gap_by_step, picture.envelope_by_step
    limits = [threshold * envelope for envelope in envelopes]
    x, y = indices("step", len(gaps)), decades(f"gap in {output(picture.tensor)}", [*gaps, *envelopes, *limits])

    def across(values: list[float]) -> str:
        """Level out to both edges."""
        ends = [(x.low, value) for value in values[:1]], [(x.high, value) for value in values[-1:]]
        return _points(x, y, [*ends[0], *enumerate(values), *ends[1]])

    over = any(gap > limit for gap, limit in zip(gaps, limits))
    curves = [
        Curve(f"up to {threshold:g} envelopes", "area", f"{LEFT},{BOTTOM} {across(limits)} {RIGHT},{BOTTOM}"),
        Curve("one envelope", "guide", across(envelopes)),
        Curve("gap", "unfixed" if over else "baseline", across(gaps)),
    ]
    return Chart(x, y, curves)


def beginning_chart(beginning: Beginning) -> Chart:
    """Both sides' outputs around the step at which they part."""
    sides = []
    for values in beginning.values:
        numbered = enumerate(map(float, values), beginning.first_drawn)
        sides.append([(step, value) for step, value in numbered if math.isfinite(value)])
    x = linear("step", [beginning.first_drawn, beginning.first_drawn + len(beginning.values[0]) - 1], 6)
    y = linear(output(beginning.tensor), [value for side in sides for _, value in side] or [0], 6)
    styles = "baseline", "unfixed dashed"
    curves = [Curve(name, style, _points(x, y, side)) for name, style, side in zip(beginning.sides, styles, sides)]
    return Chart(
        x, y, curves, [Dot("unfixed", x.x(step), y.y(value)) for step, value in sides[1] if step == beginning.step]
    )


def sequence_chart(picture: Picture, threshold: float) -> Chart:
    """For an output that has no steps."""
    gaps = picture.gaps[0]
    x, y = indices("sequence", len(gaps)), decades("gap, in envelopes", [*gaps, 1, threshold])
    limit, one = (_points(x, y, [(x.low, level), (x.high, level)]) for level in (threshold, 1))
    curves = [
        Curve(f"up to {threshold:g} envelopes", "area", f"{LEFT},{BOTTOM} {limit} {RIGHT},{BOTTOM}"),
        Curve("one envelope", "guide", one),
    ]
    dots = [Dot("unfixed" if gap > threshold else "baseline", x.x(k), y.y(gap)) for k, gap in enumerate(gaps)]
    return Chart(x, y, curves, dots)


def run_style(run: Run) -> str:
    if run.scenario == "baseline":
        return "baseline"
    return "fixed" if run.fixes else "served" if run.scenario == "served" else "unfixed"


def _drawn(impact: Impact) -> list[Run]:
    """Each scenario before any fix, and the first one after all of them: more curves would hide each other."""
    most = max(len(run.fixes) for run in impact.runs)
    fixed = [run for run in impact.runs if run.fixes and len(run.fixes) == most]
    return [run for run in impact.runs if not run.fixes] + fixed[:1]


def roc_chart(impact: Impact) -> Chart:
    x, y = linear("false positive rate", (0, 1)), linear("true positive rate", (0, 1))
    curves = [Curve(short_name(run), run_style(run), _points(x, y, run.roc)) for run in _drawn(impact)]
    return Chart(x, y, [Curve("chance", "guide", _points(x, y, ((0, 0), (1, 1)))), *curves])


def learning_chart(impact: Impact) -> Chart:
    runs = [run for run in _drawn(impact) if run.learning]
    checkpoints = [checkpoint for run in runs for checkpoint in run.learning]
    x = linear("updates", [0, *(checkpoint.update for checkpoint in checkpoints)], 6)
    y = linear("held-out AUC", [checkpoint.auc for checkpoint in checkpoints], 6)
    lines = (_points(x, y, ((c.update, c.auc) for c in run.learning)) for run in runs)
    return Chart(x, y, [Curve(short_name(run), run_style(run), line) for run, line in zip(runs, lines)])


def auc_scale(impact: Impact) -> Scale:
    return linear("AUC", [bound for run in impact.runs for bound in (run.low, run.high)], 4)


def loss_chart(training: Training) -> Chart:
    losses = [[float(value) for value in side] for side in training.losses]
    x = linear("update", [1, 2, *map(len, losses)], 6)
    y = linear("loss", [value for side in losses for value in side], 6)
    curves = []
    for letter, style, side, values in zip("AB", ("baseline", "unfixed dashed"), training.sides, losses):
        drawn = [(update, value) for update, value in enumerate(values, 1) if math.isfinite(value)]
        curves.append(Curve(f"{letter}: {side.name}", style, _points(x, y, drawn)))
    if update := training.parts_at:
        line = _points(x, y, [(update, y.low), (update, y.high)])
        curves.append(Curve(f"they part at update {update:,}", "guide", line))
    return Chart(x, y, curves)


def bar_widths(values: Iterable[Number]) -> list[float]:
    """In percent of the largest."""
    sizes = [float(value) if math.isfinite(float(value)) else 0.0 for value in values]
    return [round(100 * abs(size) / (max(map(abs, sizes)) or 1), 1) for size in sizes]
