"""The parts of the docs that are made from data. The tests check that they are current.

Each part stands between two comments that name it. Without an argument, this writes the causes and the thresholds.
Given the JSON of a matrix, as in `make docs`, it also writes how the frameworks differ.
"""

import ast
import json
import re
import sys
import textwrap
from pathlib import Path

from rnnparity.implementations.conventions.catalogue import GROUPS

DOCS = Path(__file__).parents[1] / "docs"
THRESHOLDS = DOCS.parent / "cases" / "thresholds.py"


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)) + "\n"


def wrapped(text, first="", later=""):
    lines = textwrap.wrap(text, 120, initial_indent=first, subsequent_indent=later, break_on_hyphens=False)
    return "\n".join(lines) + "\n"


def causes():
    """List each cause of the catalogue with the words that a report has for it."""
    parts = []
    for group, conventions in GROUPS.items():
        text = f"### {group.capitalize()}\n\n"
        for convention in conventions:
            text += wrapped(f"**`{convention.id}`**: The side {convention.summary}.", "- ", "  ")
            text += wrapped(f"From: {convention.origin}.", "  - ", "    ")
            text += wrapped(f"Fix: {convention.fix}.", "  - ", "    ")
        parts.append(text)
    return "\n".join(parts)


def thresholds():
    """Make a table for each group. A comment on its own is a heading, and one above a constant is its reason."""
    source = THRESHOLDS.read_text()
    lines = source.splitlines()
    docstring, *assignments = ast.parse(source).body
    groups, end = {}, docstring.end_lineno
    for assignment in assignments:
        above = "\n".join(line.removeprefix("# ") for line in lines[end : assignment.lineno - 1])
        *heading, reason = above.strip().split("\n\n")
        if heading:
            rows = groups.setdefault(heading[-1], [])
        names = ast.get_source_segment(source, assignment.targets[0])
        value = ast.get_source_segment(source, assignment.value)
        rows.append((f"`{names}`", f"`{value}`", " ".join(reason.split()) or "As above."))
        end = assignment.end_lineno
    return "\n".join(f"**{title}**\n\n{table(('name', 'value', 'meaning'), rows)}" for title, rows in groups.items())


def _unexplained(section):
    if section["unexplained"]:
        return "wrong outputs when " + " and ".join(section["unexplained"]["only_when"] or ["always"])
    return ", ".join(dict.fromkeys(f"raised {fault['exception']}" for fault in section["faults"]))


def _finding(section):
    causes = [f"`{cause['id']}`: {cause['summary']}" for cause in section["causes"]]
    return "; ".join(causes + [f"declares `{cause}`" for cause in section["declared"]]) or _unexplained(section)


def _edge(section, edge):
    if section["verdict"] != "equivalent":
        return ""
    return section["edges"].get(edge, "as the reference")


def differences(matrix):
    alike = {}
    for side in matrix["sides"]:
        sections = [square["section"] for square in matrix["squares"] if square["side"] == side["name"]]
        columns = []
        for read in (_finding, lambda s: _edge(s, "a sequence of length 0"), lambda s: _edge(s, "NaN in the padding")):
            cells = {}
            for section in sections:
                cells.setdefault(read(section), []).append(section["cell"])
            texts = [
                text if len(cells) == 1 else f"{', '.join(where)}: {text}" for text, where in cells.items() if text
            ]
            columns.append("<br>".join(texts))
        said = (column.replace(f"{side['name']} raised", "raises") for column in columns[1:])
        alike.setdefault((columns[0] or "none", *said), []).append(f"`{side['name']}`")
    rows = [(", ".join(names), *said) for said, names in alike.items()]
    versions = dict(sorted(version for side in matrix["sides"] for version in side["versions"].items()))
    header = ("side", "departure", "a sequence of length 0", "NaN in the padding")
    return table(header, rows) + "\n" + wrapped(f"Versions: {', '.join(map(' '.join, versions.items()))}.")


def with_part(page, name, text):
    """Return the page's text, with `text` between the two comments of that name."""
    before, after = re.split(rf"<!-- {name} -->.*<!-- /{name} -->", (DOCS / page).read_text(), flags=re.DOTALL)
    return f"{before}<!-- {name} -->\n{text}<!-- /{name} -->{after}"


def write_part(page, name, text):
    (DOCS / page).write_text(with_part(page, name, text))


# Each has its page, its name and what makes it.
PARTS = [("causes.md", "causes", causes), ("how-it-works.md", "thresholds", thresholds)]

if __name__ == "__main__":
    for page, name, make in PARTS:
        write_part(page, name, make())
    if sys.argv[1:]:
        write_part("causes.md", "differences", differences(json.loads(Path(sys.argv[1]).read_text())))
