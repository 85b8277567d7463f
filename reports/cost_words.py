"""The cost of a gap between two whole models in words, and as text for a terminal."""

import math
from collections.abc import Iterator

from .cost import Change, Cost, Scoring, Shift
from .result import Number
from .terminal import STYLES, Line, columns, section_lines
from .words import counted, output, tally

TITLES = {"auc": "AUC", "accuracy": "Accuracy", "mse": "Mean squared error"}


def figure(value: Number | None, metric: str | None, sign: str = "") -> str:
    digits = ".4g" if metric == "mse" else ".3f"
    return f"{float(value or 0):{sign}z{digits}}".replace("-", "−").replace("e−", "e-")


def _with_interval(one: Scoring | Change, metric: str | None, sign: str = "") -> str:
    value, low, high = (figure(number, metric, sign) for number in (one.value, one.low, one.high))
    return f"{value} ({low} to {high})"


def _measurable(run: Scoring, baseline: Scoring) -> bool:
    """Whether the interval excludes zero, and the change shows in the digits that are printed."""
    if run.difference is None or figure(run.value, run.metric) == figure(baseline.value, run.metric):
        return False
    return not float(run.difference.low) <= 0 <= float(run.difference.high)


def _correlation(shift: Shift) -> str:
    return "none" if shift.correlation is None else f"{shift.correlation:.6f}".replace("-", "−")


def _shifted(shift: Shift) -> str:
    mean, largest = figure(shift.mean, "mse"), figure(shift.largest, "mse")
    return f"With B, {output(shift.output)} shifts by {mean} on average, and by {largest} at most"


def headline(cost: Cost) -> str:
    a, b = cost.runs[:2]
    flips = f"{b.flipped:.1%} of predictions flip" if b.flipped else "no prediction flips"
    if a.metric is None:
        scored = [shift for shift in cost.shifts if shift.output == cost.output]
        return _shifted(scored[0]) if scored else f"With B, {flips}"
    title, before, after = TITLES.get(a.metric, a.metric), figure(a.value, a.metric), figure(b.value, b.metric)
    if not _measurable(b, a):
        but = f", but {flips}" if b.flipped and not cost.comparison.equivalent else ""
        return f"{title} does not change measurably: {before} with A, {after} with B{but}"
    verb = "falls" if float(b.value or 0) < float(a.value or math.nan) else "rises"
    return f"{title} {verb} from {before} to {after} when B replaces A"


def tables(cost: Cost) -> list[list[list[str]]]:
    """Each has its headings, and then its rows."""
    return [rows for rows in (_runs(cost), _shifts(cost), _moved(cost)) if rows]


def _shifts(cost: Cost) -> list[list[str]]:
    rows = [["B against A", "mean shift", "largest shift", "correlation"]]
    for shift in cost.shifts:
        rows.append(
            [output(shift.output), figure(shift.mean, "mse"), figure(shift.largest, "mse"), _correlation(shift)]
        )
    return rows if cost.shifts else []


def _runs(cost: Cost) -> list[list[str]]:
    """The headings, and a row for each model."""
    metric = cost.runs[0].metric
    rows = [["", f"{TITLES.get(metric or '', '')} (95% interval)", "against A", "flipped"]]
    for k, run in enumerate(cost.runs):
        value = _with_interval(run, metric) if metric else ""
        change = _with_interval(run.difference, metric, "+") if run.difference else ""
        flipped = f"{run.flipped:.1%}" if k and run.flipped is not None else ""
        rows.append([f"{'B' if k else 'A'}  {run.name}", value, change, flipped])
    filled = [any(column[1:]) for column in zip(*rows)]
    return [[cell for cell, kept in zip(row, filled) if kept] for row in rows]


def _moved(cost: Cost) -> list[list[str]]:
    rows = [[one.name or f"example {one.example}", figure(one.a, "mse"), figure(one.b, "mse")] for one in cost.moved]
    return [["moved most", f"{output(cost.output)} in A", "in B"], *rows] if rows else []


def recovery(cost: Cost) -> str:
    if not cost.repaired:
        return ""
    a, mended = cost.runs[0], cost.runs[-1]
    gain = (
        f"B reaches {figure(mended.value, a.metric)}" if a.metric else f"{mended.flipped or 0:.1%} of predictions flip"
    )
    return f"With {', '.join(cost.repaired)} undone by rnnparity repair, {gain}."


def remarks(cost: Cost) -> list[str]:
    flips = f" A prediction flips when {cost.flip_rule}." if cost.flip_rule else ""
    unlabelled = [] if cost.runs[0].metric else ["For a metric, add labels to the data, or --data labels=FILE."]
    scored = f"{counted(cost.examples, 'example')} from {cost.data}, in batches of {cost.batch:,}.{flips}"
    return [scored, *unlabelled, *cost.notes]


def cost_lines(cost: Cost) -> Iterator[Line]:
    comparison = cost.comparison
    yield [(comparison.headline.upper(), STYLES[comparison.verdict]), "  ", (headline(cost), "bold")]
    if cost.reading:
        yield [f"  {cost.reading}"]
    for rows in tables(cost):
        yield []
        yield from ([(text, "" if k else "dim")] for k, text in enumerate(columns(rows)))
    for section in comparison.sections:
        yield from section_lines(section, name_side=True)
    if text := recovery(cost):
        yield from ([], [f"  {text}"])
    yield []
    compared = [f"In the comparison, {tally(section)}." for section in comparison.sections[:1]]
    yield from ([(f"  {remark}", "dim")] for remark in (*remarks(cost), *compared))
