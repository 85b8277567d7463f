"""JUnit XML: a test case for each section of a comparison, stage of a training, square of a matrix, or limit."""

from typing import TypeAlias
from xml.etree import ElementTree

from .check import Check
from .impact.limits import Limit
from .impact.models import Cost
from .matrix import PASSING, Matrix
from .result import Comparison, Section
from .terminal import cause_lines, plain, section_lines
from .training import StageResult, Training
from .words import printable, tally, title

_Row: TypeAlias = tuple[str, str, str, str, Section | None]  # the group, name, status, message and evidence


def to_junit(record: Comparison | Matrix | Cost) -> str:
    if isinstance(record, Cost):
        return _as_xml([_of_limit(record, limit) for limit in record.limits])
    rows: list[_Row]
    if isinstance(record, Matrix):
        rows = [(s.side, s.column, s.status, s.message, s.section) for s in record.squares]
    else:
        rows = [(title(record), f"{s.name} {s.dtype}".strip(), s.verdict, record.partial, s) for s in record.sections]
        rows = rows or [(title(record), "compare", record.verdict, record.error, None)]
    if isinstance(record, Training) and record.stages:
        rows = [(title(record), stage.name, stage.verdict, _of_stage(record, stage), None) for stage in record.stages]
    if isinstance(record, Check):
        untested = [one for one in record.properties if one.reason]
        rows += [(title(record), one.name, "skipped", one.reason, None) for one in untested]
        rows += [(title(record), "layout", "inconclusive", record.question, None)] if record.question else []
    if record.verdict != "equivalent" and all(status in (*PASSING, "skipped") for _, _, status, _, _ in rows):
        # What ran has passed, and the notes say what did not run.
        rows.append(("rnnparity", "the whole run", record.verdict, " ".join(record.notes), None))
    return _as_xml(rows)


def _as_xml(rows: list[_Row]) -> str:
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(suites, "testsuite", name="rnnparity", tests=str(len(rows)))
    for group, name, status, message, section in rows:
        case = ElementTree.SubElement(suite, "testcase", classname=printable(group), name=printable(name))
        causes = ", ".join(cause.id for cause in section.causes) if section else ""
        summary = printable(" · ".join(filter(None, (message, causes, tally(section) if section else ""))))
        details = plain(section_lines(section, name_side=True)).strip("\n") if section else ""
        if status in PASSING:
            ElementTree.SubElement(case, "system-out").text = f"{summary}\n{details}".strip()
        elif status == "skipped":
            ElementTree.SubElement(case, status, message=summary).text = summary
        else:
            tag = "failure" if status in ("different", "gone") else "error"
            ElementTree.SubElement(case, tag, type=status, message=summary).text = f"{summary}\n{details}".strip()
    for tag in ("failure", "error"):
        suite.set(f"{tag}s", str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(suites)
    return ElementTree.tostring(suites, encoding="unicode", xml_declaration=True) + "\n"


def _of_limit(cost: Cost, limit: Limit) -> _Row:
    message = str(limit)
    if limit.worst:
        examples = [f"{name} ({value})" for name, value in limit.worst_table()[1:]]
        message += f" Worst: {', '.join(examples)}."
    status = "equivalent" if limit.met else "different"
    return title(cost.comparison), f"{limit.name} {limit.output}", status, message, None


def _of_stage(record: Training, stage: StageResult) -> str:
    causes = [cause for cause in record.causes if cause.id in stage.causes]
    return "\n".join(filter(None, (stage.in_short, stage.unexplained, plain(cause_lines(causes, name_side=True)))))
