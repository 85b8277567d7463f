import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from generate_docs import DOCS, causes_page
from pretend_gpu.machine import TRITON

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.fixture
def examples(tmp_path):
    shutil.copytree(DOCS / "examples", tmp_path, dirs_exist_ok=True)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "capture_output": True, "text": True}


@pytest.mark.parametrize("page", [*sorted(DOCS.glob("guides/*.md")), DOCS / "data.md"], ids=lambda page: page.name)
def test_a_guide_s_commands_exit_and_print_as_it_says(page, examples):
    steps = re.findall(r"```sh\n([^`]*)```\n(?:```text\n([^`]*)```)?", page.read_text())
    assert steps
    if "TRITON_INTERPRET" in page.read_text():
        if not TRITON.is_dir():
            pytest.skip("`make test` installs Triton")
        examples["env"]["PYTHONPATH"] = str(TRITON)
    for commands, shown in steps:
        printed = ""
        for line in commands.splitlines():
            done = subprocess.run(line, shell=True, **examples)
            assert done.returncode == int(line.partition("# exit")[2] or 0), (line, done.stdout, done.stderr)
            printed += done.stdout
        assert [line for line in shown.splitlines() if line not in printed] == [], printed


def test_the_python_example_runs(examples):
    (block,) = blocks("interface.md", "python")
    done = subprocess.run([sys.executable, "-c", block], **examples)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_readme_shows_what_the_guides_show():
    """Their commands are run above."""
    shown = re.findall(r"\(docs/(guides/\S+)\)\*\*\s+```console\n\$ ([^`]*)```", PAGES[0].read_text())
    assert len(shown) == 3
    for page, lines in shown:
        assert [line for line in map(str.strip, lines.splitlines()) if line not in (DOCS / page).read_text()] == []


def test_the_page_of_causes_is_current():
    assert (DOCS / "causes.md").read_text() == causes_page(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert page.name == "README.md" or page.name in "".join(other.read_text() for other in PAGES if other != page)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], anchor
