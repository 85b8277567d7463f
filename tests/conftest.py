import os
import random
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from kernel import allowed_ways

pytest_plugins = ["pytester"]
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
if not allowed_ways():  # the tests' training scripts write only to folders of the tests
    os.environ.setdefault("RNNPARITY_FILES", "unguarded")

from hypothesis import settings  # noqa: E402 - after the thread limits, which NumPy reads on import

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

COMMAND = str(Path(sys.executable).with_name("rnnparity"))


def _commit():
    try:
        git = ["git", "-C", Path(__file__).parent, "rev-parse", "--short=8", "HEAD"]
        return subprocess.run(git, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return "0"


# Through the environment, so that every process of one run draws the same tests.
SAMPLE = os.environ["SAMPLE"] = os.environ.get("SAMPLE") or _commit()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of a test that is marked `sampled(n)`, only every nth set of parameters is not `thorough`.

    Each test starts from a place of its own, so that no sample gets the costly parameters of all of them.
    """
    tests = defaultdict(list)
    for item in items:
        if sampled := item.get_closest_marker("sampled"):
            tests[item.path.name, item.originalname, sampled.args[0]].append(item)
    for (file, name, step), sets in tests.items():
        first = random.Random(f"{SAMPLE} {file} {name}").randrange(min(step, len(sets)))
        for index, item in enumerate(sets):
            if index % step != first:
                item.add_marker("thorough")


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"To run the same sample of the tests again: make test SAMPLE={SAMPLE}")


@pytest.fixture
def cli(tmp_path):
    """Runs the installed command in `tmp_path`, and checks that it ends without a traceback."""

    def run(*arguments, **options):
        done = subprocess.run(
            [COMMAND, *map(str, arguments)], **{"cwd": tmp_path, "capture_output": True, "text": True} | options
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run
