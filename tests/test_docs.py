"""The manual does what it shows. "The manual" in docs/contributing.md has the rules for its blocks."""

import ast
import functools
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import typer
from generate_docs import DOCS, PARTS, with_part
from pretend_gpu.machine import TRITON

from rnnparity.harness.cli.app import app

ROOT = DOCS.parent
README = ROOT / "README.md"
MANUAL = sorted(DOCS.rglob("*.md"))
PAGES = [README, *MANUAL]
COMMANDS = typer.main.get_command(app).commands
RUN = ("sh", "python")
NO_COMMANDS = ("text", "json", "toml", "")  # the last is a diagram
FENCED = re.compile(r"^```(\w*)\n(.*?)^```\n", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    language: str
    code: str
    shown: str  # the block of text that follows at once, if there is one


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page):
    found, end = [], None
    for match in FENCED.finditer(page.read_text()):
        language, code = match.groups()
        if language == "text" and match.start() == end:
            found[-1] = found[-1]._replace(shown=code)
        else:
            found.append(Block(language, code, ""))
        end = match.end()
    return found


def launch(line, folder):
    """Run one line of a shell, and return its exit status and all that it printed. Every example goes through here."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(line, shell=True, cwd=folder, env=environment, text=True, **streams)
    return done.returncode, done.stdout


def pattern_of(quotation):
    """In a quotation, … stands for any text within the line."""
    return re.compile(".*?".join(map(re.escape, quotation.strip().split("…"))))


def first_missing(shown, printed):
    """Return the first line that is shown and was not printed after those before it."""
    place = 0
    for line in shown.splitlines():
        match = pattern_of(line).search(printed, place)
        if match is None:
            return line
        place = match.end()
    return None


@pytest.mark.parametrize("page", [page for page in MANUAL if any(b.language in RUN for b in blocks(page))], ids=name_of)
def test_a_page_s_examples_exit_and_print_as_it_says(page, tmp_path, monkeypatch):
    shutil.copytree(DOCS / "examples", tmp_path, dirs_exist_ok=True)
    if "TRITON_INTERPRET" in page.read_text():
        if not TRITON.is_dir():
            pytest.skip("`make test` installs Triton")
        monkeypatch.setenv("PYTHONPATH", str(TRITON))
    for language, code, shown in blocks(page):
        if language not in RUN:
            continue
        printed = ""
        for line in code.splitlines() if language == "sh" else [f"python -c {shlex.quote(code)}"]:
            status, output = launch(line, tmp_path)
            assert status == int(line.partition("# exit")[2] or 0), f"{line}\n{output}"
            printed += output
        assert first_missing(shown, printed) is None, printed


def test_shown_lines_must_be_printed_whole_and_in_order():
    printed = "EQUIVALENT  a vs b\n  A change of 0.1% was seen.\n"
    assert first_missing("EQUIVALENT\n\nA change of …% was seen.", printed) is None
    assert first_missing("A change\nEQUIVALENT", printed) == "EQUIVALENT"
    assert first_missing("EQUIVALENT … was seen.", printed) == "EQUIVALENT … was seen."


@pytest.mark.parametrize("page", MANUAL, ids=name_of)
def test_a_command_that_is_not_run_says_why(page):
    for block in blocks(page):
        assert block.language != "text", f"No command stands directly above:\n{block.code}"
        assert block.language in RUN or not block.shown, f"Nothing prints:\n{block.shown}"
        if block.language not in RUN + NO_COMMANDS:
            assert block.language == "console" and block.code.startswith("# Needs "), block.code


def test_the_readme_shows_what_the_guides_show():
    """Their commands are run above."""
    shown = re.findall(r"\(docs/(guides/\S+)\)\*\*\s+```console\n\$ ([^`]*)```", README.read_text())
    assert len(shown) == 3
    for page, lines in shown:
        assert [line for line in map(str.strip, lines.splitlines()) if line not in (DOCS / page).read_text()] == []


def options_of(command):
    parts = getattr(command, "commands", {}).values()
    own = {name for parameter in command.params for name in parameter.opts if name.startswith("--")}
    return own.union(*map(options_of, parts))


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_s_page_begins_with_an_example_and_names_every_option(name):
    page = DOCS / f"{name}.md"
    assert f"rnnparity {name}" in blocks(page)[0].code
    assert options_of(COMMANDS[name]) - set(re.findall(r"--[a-z-]+", page.read_text())) == set()


@functools.cache
def texts_of_the_source():
    """Return each string of the source on a line. What an f-string fills in is written as {}."""
    texts = []
    for folder in ("cases", "implementations", "reports", "harness"):
        for file in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_text())):
                if isinstance(node, ast.JoinedStr):
                    texts.append("".join(p.value if isinstance(p, ast.Constant) else "{}" for p in node.values))
                elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                    texts.append(node.value)
    return "\n".join(texts)


def test_the_messages_that_troubleshooting_quotes_exist():
    quoted = re.findall(r"^> (.*)", (DOCS / "troubleshooting.md").read_text(), re.MULTILINE)
    assert quoted
    assert [message for message in quoted if message.replace("…", "{}") not in texts_of_the_source()] == []


@pytest.mark.parametrize(("page", "name", "make"), PARTS, ids=[name for _, name, _ in PARTS])
def test_a_generated_part_is_current(page, name, make):
    assert (DOCS / page).read_text() == with_part(page, name, make()), "run tests/generate_docs.py"


def links(page):
    """Return the file and the anchor of each link."""
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    return [((page.parent / target).resolve() if target else page, anchor) for target, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere(page):
    for linked, anchor in links(page):
        assert linked.exists(), linked
        assert not anchor or anchor in anchors(linked), f"{linked}#{anchor}"


def test_the_readme_or_the_start_page_links_every_page():
    linked = {file for page in (README, DOCS / "start.md") for file, _ in links(page)}
    assert [name_of(page) for page in MANUAL if page.resolve() not in linked] == []


def test_the_names_that_contributing_follows_stand_in_their_files():
    named = re.findall(r"\[`(\w+)`\]\(\.\./(\S+?\.py)\)", (DOCS / "contributing.md").read_text())
    assert named
    for name, file in named:
        assert re.search(rf"^(def|class) {name}\b", (ROOT / file).read_text(), re.MULTILINE), (name, file)
