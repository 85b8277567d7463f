"""A comparison as text. The answer comes first."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from . import narrow
from .devices import where_they_ran
from .files import write_out
from .result import Cause, Comparison, Link, NarrowError, Recognised, Section
from .words import begins, carried, confirmation, link, loading, place, printable, recognised, resolved, tally, title

# Pieces of text, each plain or with a Rich style. They are never parsed as markup.
Line: TypeAlias = Sequence[str | tuple[str, str]]
_MOST_ALIKE = 4
STYLES = {
    "equivalent": "bold green",
    "different": "bold red",
    "inconclusive": "bold yellow",
    "error": "bold yellow",
}


def plain(lines: Iterable[Line]) -> str:
    return "\n".join(printable("".join(p if isinstance(p, str) else p[0] for p in line)) for line in lines)


def show(lines: Iterable[Line]) -> None:
    """Print in colour on a terminal and as clean text in a pipe. Lines stay whole, so commands can be copied."""
    from rich.console import Console
    from rich.text import Text

    console = Console(soft_wrap=True, highlight=False)
    with console.capture() as captured:
        for line in lines:
            pieces = ((piece, "") if isinstance(piece, str) else piece for piece in line)
            console.print(Text.assemble(*((printable(text), style) for text, style in pieces)))
    write_out(captured.get())


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Aligned, without a column that has only its heading."""
    widths = [max(map(len, column)) if any(column[1:]) else 0 for column in zip(*rows)]
    return ["  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths) if width).rstrip() for row in rows]


def comparison_lines(result: Comparison) -> Iterator[Line]:
    name_side = result.sides[-1].name != "reference"
    head: Line = [(result.headline.upper(), STYLES[result.verdict]), "  ", (title(result), "bold")]
    if len(result.sections) == 1:
        (only,) = result.sections
        counts = f"{only.name} {only.dtype} · {tally(only)}"
        is_told_early = (result.scope, result.verdict) == ("whole", "different")
        yield from (head, [f"  {counts}"]) if is_told_early else ([*head, f" · {counts}"],)
        yield from lead_lines(result)
        yield from section_lines(only, name_side)
    else:
        yield head
        yield from lead_lines(result)
        width = max((len(section.name) for section in result.sections), default=0)
        if result.sections:
            yield []
        for section in result.sections:
            verdict = (f"{section.verdict:<12}", STYLES[section.verdict])
            yield [f"  {section.name:<{width}} {section.dtype}  ", verdict, f" {tally(section)}"]
        for alike in _with_the_same_causes(result.sections):
            if details := list(section_lines(alike[0], name_side)):
                yield from ([], [(", ".join(one.name for one in alike), "bold underline")], *details[1:])
    yield from closing_lines(result)


def _with_the_same_causes(sections: list[Section]) -> Iterable[list[Section]]:
    """So that what is wrong with every layer is said once."""
    groups: dict[object, list[Section]] = {}
    for index, section in enumerate(sections):
        said = tuple((cause.id, cause.side, cause.summary, cause.fix) for cause in section.causes)
        only_that = said and not (section.allowed or section.unexplained or section.faults)
        groups.setdefault(said if only_that else index, []).append(section)
    return groups.values()


def closing_lines(result: Comparison) -> Iterator[Line]:
    if result.error:
        yield from ([], [f"  {result.error}"])
    if places := where_they_ran(result.sides):
        yield from ([], *([f"  {place}"] for place in places))
    if result.weights:
        yield from ([], [f"  {carried(result.weights)}"])
        yield from ([(f"    {line}", "dim")] for line in result.weights.mapping)
    if result.binding:
        yield from ([], *binding_lines(result.binding))
    for side in result.sides:
        yield from _found_lines(side.name, side.found) if side.found else ()
    remarks = [f"Note: {note}" for note in result.notes] + _remarks(result.sections)
    said = tuple(f"Note: {question}" for question in result.open_questions)
    if remarks := [remark for remark in remarks if not remark.startswith(said)]:
        yield from ([], *([(f"  {remark}", "dim")] for remark in remarks))


def _found_lines(name: str, found: Recognised) -> Iterator[Line]:
    texts = [f"{name} {recognised(found)}."]
    taken = [
        meaning if meaning.split()[0] == name else f"{name} = {meaning}" for name, meaning in found.arguments.items()
    ]
    texts.append(f"  takes    {'; '.join(taken)}")
    texts += [f"  leaves   {argument} at its default" for argument in found.untested]
    texts.append("  returns  " + ", ".join(f"{output} = {place}" for output, place in found.returns.items()))
    texts += [f"  load     {array} = {made}" for array, made in found.weights.items()]
    texts += [f"  {loading(found)}"] if found.weights else []
    yield from ([], *([(f"  {text}", "dim")] for text in texts))


def lead_lines(result: Comparison) -> Iterator[Line]:
    """What the verdict is worth: what was left out, what is still open, and what a pass would have caught."""
    for text in filter(None, (result.partial, *result.open_questions)):
        yield [(f"  {text}", "yellow")]
    if result.resolution:
        yield [f"  {resolved(result.resolution)}"]


def binding_lines(binding: list[Link]) -> Iterator[Line]:
    """A long list of outputs or inputs that are alike gets its first line and its last."""
    for (role, _), group in itertools.groupby(binding, lambda bound: (bound.role, bound.shape)):
        texts = [link(bound) for bound in group]
        if len(texts) > _MOST_ALIKE:
            texts = [texts[0], f"… {len(texts) - 2:,} more like it …", texts[-1]]
        for text in texts:
            yield [(f"  {'input' if role == 'values' else role:<9}{text}", "dim")]


def cause_lines(causes: list[Cause], name_side: bool, suffix: str = "") -> Iterator[Line]:
    width = max((len(cause.id) for cause in causes), default=0) + 3
    for cause in causes:
        summary = f"{cause.side} {cause.summary}" if name_side else cause.summary
        yield ["  ", (f"{cause.id:<{width}}", "bold cyan"), summary + suffix]
        if cause.origin and not suffix:
            yield [" " * (width + 2), (f"from: {cause.origin}", "dim")]
        if not suffix:
            yield [" " * (width + 2), ("fix: ", "bold"), cause.fix]


def section_lines(section: Section, name_side: bool) -> Iterator[Line]:
    findings = [
        *cause_lines(section.causes, name_side),
        *cause_lines(section.allowed, name_side, " (allowed)"),
    ]
    if section.unexplained:
        findings.append(["  ", ("unexplained", "bold cyan"), f"   {section.unexplained.text}"])
    for fault in section.faults:
        more = f" and {fault.count - 1:,} more" if fault.count > 1 else ""
        findings.append([f"  {fault.side} {fault.message}"])
        findings.append([(f"    on case {fault.case}{more}", "dim")])
    evidence = [confirmation(section), place(section.location) if section.location else ""]
    if section.beginning:
        evidence.append(begins(section.beginning))
    if name_side and section.departs:
        evidence.append(f"Departs from the reference: {' and '.join(section.departs)}.")
    if example := section.smallest_case:
        evidence += [f"Smallest case: {example.description}. {example.finding}", f"Replay: {example.replay}"]
    if findings:
        yield from ([], *findings)
    if error := section.narrow_error:
        yield from _narrow_lines(error)
    if any(evidence):
        yield from ([], *([f"  {text}"] for text in evidence if text))


def _narrow_lines(error: NarrowError) -> Iterator[Line]:
    headings, *rows = columns(narrow.table(error))
    yield []
    yield [f"  {narrow.lead(error)}"]
    yield [(headings, "dim")]
    yield from ([row] for row in rows)
    if error.fix:
        yield ["  ", ("fix: ", "bold"), error.fix]


def _remarks(sections: list[Section]) -> list[str]:
    """Notes and gaps in coverage, each once, with the sections that it holds for unless that is all."""

    def where(text: str) -> str:
        names = [section.name for section in sections if text in section.notes + section.not_covered]
        return "" if len(names) == len(sections) else f" [{', '.join(names)}]"

    notes = dict.fromkeys(note for section in sections for note in section.notes)
    gaps: dict[str, list[str]] = {}
    for gap in dict.fromkeys(gap for section in sections for gap in section.not_covered):
        gaps.setdefault(where(gap), []).append(gap)
    return [f"Note: {note}{where(note)}" for note in notes] + [
        f"Not covered: {', '.join(listed)}.{names}" for names, listed in gaps.items()
    ]
