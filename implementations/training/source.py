"""Runs the code of a script, of a script in a package, or of a notebook, as the main module."""

from __future__ import annotations

import json
import re
import sys
import types
from pathlib import Path

_MAGIC = re.compile(r"(?P<indent>\s*)(?P<kind>%%|%|!)(?P<name>[A-Za-z./~]\S*)\s*(?P<rest>.*)")
_AROUND_PYTHON = ("time", "timeit", "capture")  # the magics whose argument or cell is Python
_INSTALLERS = ("pip", "pip3", "conda", "mamba", "apt", "apt-get")


def execute(path: Path, arguments: tuple[str, ...]) -> None:
    sys.argv = [str(path), *arguments]
    folder = path.resolve().parent
    sys.path.insert(0, str(folder))
    main = types.ModuleType("__main__")
    main.__file__ = str(path.absolute())
    packages = []
    while (folder / "__init__.py").is_file():
        packages.append(folder.name)
        folder = folder.parent
    if packages:  # as `python -m` would have it, so that relative imports work
        main.__package__ = ".".join(reversed(packages))
        sys.path.insert(1, str(folder))
    sys.modules["__worker__"], sys.modules["__main__"] = sys.modules["__main__"], main
    if path.suffix.lower() != ".ipynb":
        exec(compile(path.read_bytes(), main.__file__, "exec"), vars(main))
        return
    vars(main)["display"] = print
    for number, text in enumerate(_code_cells(path), 1):
        exec(compile(_as_python(text), f"{main.__file__}, cell {number}", "exec"), vars(main))


def _code_cells(path: Path) -> list[str]:
    cells = json.loads(path.read_bytes())["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


def _as_python(cell: str) -> str:
    """Shell commands run, but for those that install something. Magics that only set up the display are left out."""
    try:
        compile(cell, "", "exec")
        return cell
    except SyntaxError:
        pass
    lines = []
    for line in cell.splitlines():
        magic = _MAGIC.fullmatch(line)
        if magic is None:
            lines.append(line)
            continue
        indent, kind, name, rest = magic.groups()
        if kind == "%%" and name not in _AROUND_PYTHON:
            return ""
        statement = "pass"
        if kind == "!" and name not in _INSTALLERS:
            statement = f"__import__('os').system({name + ' ' + rest!r})"
        elif kind == "%" and name == "cd":
            statement = f"__import__('os').chdir({rest!r})"
        elif kind == "%" and name in _AROUND_PYTHON:
            statement = rest
        lines.append(indent + statement)
    return "\n".join(lines)
