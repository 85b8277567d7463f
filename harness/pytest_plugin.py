"""The pytest plugin. It loads in every pytest run, so it imports nothing until a comparison is made."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest

    from ..reports.result import Comparison

_FOR_RECORDING = ("data", "cases", "seed", "layout", "bind", "state", "hop", "frame", "pin", "cell", "dtype", "trust")
# Set while pytest runs: the defaults of `compare`, and the folder for reports.
defaults: dict[str, object] = {}
_reports: list[Path] = []
_recording: list[bool] = []  # it has an entry while golden files are to be written
_written: Counter[str] = Counter()


def pytest_addoption(parser: "pytest.Parser") -> None:
    add = parser.getgroup("rnnparity").addoption
    add("--rnnparity-seed", type=int, metavar="S", help="seed, where a test gives none")
    add("--rnnparity-cases", type=int, metavar="N", help="cases for each cell, where a test gives none")
    add("--rnnparity-corpus", metavar="DIR", help="save failing cases here, and replay them first")
    add("--rnnparity-reports", metavar="DIR", help="write an HTML and a JSON report of each assert_equivalent here")
    add("--rnnparity-record", action="store_true", help="record B as A, where A of assert_equivalent is a golden .npz")


def pytest_configure(config: "pytest.Config") -> None:
    if config.getoption("rnnparity_record"):
        _recording.append(True)
        config.add_cleanup(_recording.clear)
    given = {name: config.getoption(f"rnnparity_{name}") for name in ("seed", "cases", "corpus", "reports")}
    if not (given := {name: value for name, value in given.items() if value is not None}):
        return
    import pytest

    from ..cases.errors import UsageError
    from .settings import Settings

    # Tests may change the working directory.
    given |= {name: config.invocation_params.dir / given[name] for name in ("corpus", "reports") if name in given}
    try:
        if "reports" in given:
            _reports.append(given.pop("reports"))
            _reports[-1].mkdir(parents=True, exist_ok=True)
        Settings(**given)
    except (UsageError, OSError) as error:
        raise pytest.UsageError(f"rnnparity: {error}") from None
    defaults.update(given)
    config.add_cleanup(defaults.clear)
    config.add_cleanup(_reports.clear)


def record_if_asked(a: object, b: object, options: Mapping[str, object], record: Callable[..., object]) -> None:
    """With --rnnparity-record, write the golden file that a test names first. Only a recording is ever replaced."""
    if not (_recording and isinstance(a, str | os.PathLike) and os.fspath(a).endswith(".npz")):
        return
    from .opening.recording import split_recording

    if split_recording(os.fspath(a)) or not os.path.exists(a):
        record(b, a, force=True, **{name: value for name, value in options.items() if name in _FOR_RECORDING})


def keep_report(result: "Comparison") -> Path | None:
    """Write the reports that were asked for, named after the running test. Returns the HTML one."""
    if not _reports:
        return None
    from ..reports.outputs import ReportFiles

    test = os.environ.get("PYTEST_CURRENT_TEST", "collection").rpartition(" (")[0]
    _written[test] += 1
    # The digest keeps apart names that differ only in what the file name leaves out.
    digest = hashlib.sha256(test.encode(errors="replace")).hexdigest()[:6]
    stem = f"{re.sub(r'[^A-Za-z0-9_]+', '-', test)[-100:].strip('-')}-{digest}-{_written[test]}"
    ReportFiles(_reports[-1] / f"{stem}.json", html := _reports[-1] / f"{stem}.html").write(result)
    return html
