"""The pages of the docs that are made from data. `make docs` writes them, and the tests check that they are current."""

import json
import sys
from pathlib import Path

from rnnparity.implementations.conventions.catalogue import GROUPS

DOCS = Path(__file__).parents[1] / "docs"


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)) + "\n"


def causes_page():
    page = """# Causes

Every cause that rnnparity can name; [how it finds them](verdict.md#the-diagnosis). A report gives the fitted value,
and the fix in terms of the side's own arrays. `make docs` writes this page from the catalogue.
"""
    for group, conventions in GROUPS.items():
        rows = [(f"`{k.id}`", k.summary, k.origin, k.fix) for k in conventions]
        page += f"\n## {group.capitalize()}\n\n" + table(("id", "the side…", "where it comes from", "fix"), rows)
    return page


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


def differences_page(matrix):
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
    return f"""# How the frameworks differ

Each side against the reference, in float32 on a CPU. A side without options is as canonical as its framework can be
made; the others select another code path, or a framework's own default. The last two columns are the edges on which
frameworks share no answer: the reference keeps the initial state through a length of 0, and never reads the padding.

{table(("side", "departure", "a sequence of length 0", "NaN in the padding"), rows)}
`make docs` writes this page from the project's own matrix. Versions: {", ".join(map(" ".join, versions.items()))}.
"""


if __name__ == "__main__":
    (DOCS / "causes.md").write_text(causes_page())
    (DOCS / "differences.md").write_text(differences_page(json.loads(Path(sys.argv[1]).read_text())))
