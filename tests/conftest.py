import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest
from kernel import allowed_ways

pytest_plugins = ["pytester"]
gc.set_threshold(50_000)  # with all the frameworks in one process, collecting takes a twentieth of the time
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
if not allowed_ways():  # the tests' training scripts write only to folders of the tests
    os.environ.setdefault("RNNPARITY_FILES", "unguarded")

from hypothesis import settings  # noqa: E402 - after the thread limits, which NumPy reads on import

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

COMMAND = str(Path(sys.executable).with_name("rnnparity"))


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
