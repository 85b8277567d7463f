"""The report files of an earlier run, which must not pass for those of a run that was interrupted.

They are found in the command line itself, since Ctrl-C may come before anything has parsed that.
"""

import os
import re
from collections.abc import Sequence

_OPTIONS = ("--json", "--html", "--junit", "--record")
GPU_FILES = {"--json": "gpu.json", "--html": "gpu.html", "--record": "gpu.npz"}  # unless others are named


class EarlierReports:
    def __init__(self, arguments: Sequence[str]) -> None:
        paths = dict(GPU_FILES) if arguments[:1] == ["gpu"] else {}
        others, words = [], iter(arguments)
        for word in words:
            option, is_joined, value = word.partition("=")
            if option in _OPTIONS:
                paths[option] = value if is_joined else next(words, "")
            else:
                others += [word, word.rpartition(":")[0], *re.split(r"[=:\s]", word)]
        # A slip of the hand may name an input, which the command would have refused to overwrite.
        inputs = set(map(_identity, others))
        found = {path: _identity(path) for path in paths.values()}
        self._files = {path: identity for path, identity in found.items() if identity and identity not in inputs}

    def remove(self) -> None:
        """Those that this run has not replaced."""
        from pathlib import Path

        from ...reports.files import remove_earlier

        for path, identity in self._files.items():
            if _identity(path) == identity:
                remove_earlier(Path(path))


def _identity(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino, status.st_mtime_ns
