"""Whether code speaks of a GPU, read from its source without running it.

The names that the code uses are followed to their definitions, through imports too. So a training loop in the same
file does not count, and a kernel in another package does. Comments and docstrings never count.
"""

import ast
import functools
import inspect
import linecache
import re
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any, TypeAlias

from ...implementations.frameworks.variables import bodies_in, variables_of
from .naming import source_of
from .workers.runner import LIBRARIES

_ABOUT_A_GPU = re.compile(r"cuda|(?<![a-z])gpu|triton|cupy|pallas|^is_cpu$|^default_backend$", re.IGNORECASE)
# Code for a CPU calls these too, and they do nothing there.
_HARMLESS = ("manual_seed", "manual_seed_all", "empty_cache")
_USES_A_FRAMEWORK = re.compile(r"(?m)^\s*(import|from) (torch|jax|flax|tensorflow|keras|triton|cupy|numba)")
_MOST_FILES = 300  # each takes some milliseconds to read
_LONGEST_NAME = 8  # in parts; `from .scan import scan` in a package would make one longer without end

Dotted: TypeAlias = tuple[str, ...]  # as in `kernels.scan`
Use: TypeAlias = tuple[Path, Dotted]  # a name, as that file knows it


@dataclass(frozen=True)
class _Module:
    path: Path
    tree: ast.Module  # empty if the source cannot be read
    definitions: dict[str, list[ast.stmt]]  # by name, the top-level statements that bind it; under "", the others
    is_followed: bool  # if not, it is installed and has nothing to do with a framework, so only its imports matter


def in_file(path: Path, name: str) -> bool:
    return _Search().finds((path, (name,)), (path, ("",)))


def in_object(value: Any) -> bool:
    """For a live function, class or model. Its values lead to functions that no name in a file does."""
    search, seen = _Search(), {}
    waiting: list[Any] = [value]
    while waiting:
        value = waiting.pop()
        if id(value) in seen or not callable(value):
            continue
        seen[id(value)] = value
        if not inspect.isfunction(value):
            waiting += _parts_of(value)
        elif not _is_library(value.__globals__.get("__name__", "")):
            module = search.module(Path(value.__code__.co_filename))
            if module.is_followed and search.finds_in_function(module, value.__code__):
                return True
            waiting += variables_of(value).values() if module.is_followed else ()
    return search.finds()


def _parts_of(value: object) -> list[object]:
    """What a call of it may reach: methods, attributes, and a model's layers."""
    if inspect.isclass(value):
        return [part for kind in value.__mro__ if not _is_library(kind.__module__) for part in vars(kind).values()]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    attributes = getattr(value, "__dict__", {})
    return [type(value), *attributes.values(), *attributes.get("_modules", {}).values()]


def _is_about_a_gpu(word: str) -> bool:
    """Text with spaces is a message, and chooses no device."""
    return " " not in word and bool(_ABOUT_A_GPU.search(word))


def _is_library(module: str) -> bool:
    package = module.partition(".")[0]
    return package in LIBRARIES or package in sys.stdlib_module_names


class _Search:
    def __init__(self) -> None:
        self._modules: dict[Path, _Module] = {}
        self._waiting: deque[Use] = deque()

    def finds(self, *uses: Use) -> bool:
        self._waiting.extend(uses)
        seen = set()
        while self._waiting and len(self._modules) < _MOST_FILES:
            use = path, dotted = self._waiting.popleft()
            if use in seen or len(dotted) > _LONGEST_NAME:
                continue
            seen.add(use)
            if self._is_defined_with_one(self.module(path), dotted):
                return True
        return False

    def module(self, path: Path) -> _Module:
        if path not in self._modules:
            self._modules[path] = _read(path)
        return self._modules[path]

    def finds_in_function(self, module: _Module, code: CodeType) -> bool:
        """One that was typed at a prompt has no source, but its code still has its names."""
        if not module.tree.body:
            return any(_is_about_a_gpu(name) for body in bodies_in(code) for name in body.co_names)
        for node in ast.walk(module.tree):
            if isinstance(node, ast.FunctionDef | ast.Lambda):
                first = next(iter(getattr(node, "decorator_list", ())), node)
                if first.lineno == code.co_firstlineno and self._speaks(module.path, node):
                    return True
        return False

    def _is_defined_with_one(self, module: _Module, dotted: Dotted) -> bool:
        for statement in module.definitions.get(dotted[0]) or module.definitions.get("*", []):
            if not isinstance(statement, ast.Import | ast.ImportFrom):
                if module.is_followed and self._speaks(module.path, statement):
                    return True
            elif self._imports_one(module.path, statement, dotted):
                return True
        return False

    def _speaks(self, path: Path, node: ast.AST) -> bool:
        """Whether the node itself speaks of a GPU. The names that it uses are kept for later."""
        if dotted := _dotted(node):
            self._waiting.append((path, dotted))
            return dotted[-1] not in _HARMLESS and any(map(_is_about_a_gpu, dotted))
        match node:
            case ast.Expr(value=ast.Constant()):
                return False
            case ast.Constant(value=str(word)) | ast.Attribute(attr=word) if _is_about_a_gpu(word):
                return True
            case ast.Compare(comparators=[ast.Constant(value="cpu")]):
                return True
            case ast.Import() | ast.ImportFrom():
                return any(self._imports_one(path, node, (_bound_by(alias),)) for alias in node.names)
        return any(self._speaks(path, inner) for inner in ast.iter_child_nodes(node))

    def _imports_one(self, path: Path, statement: ast.Import | ast.ImportFrom, dotted: Dotted) -> bool:
        """Whether the import names a GPU's package. What it imports under that name is kept for later."""
        level, source = getattr(statement, "level", 0), getattr(statement, "module", None) or ""
        for alias in statement.names:
            if alias.name == "*":
                rest = dotted
            elif _bound_by(alias) != dotted[0]:
                continue
            elif alias.asname:
                rest = (*alias.name.split("."), *dotted[1:])
            else:
                rest = dotted
            whole = (*filter(None, source.split(".")), *rest)
            if alias.name != "*" and whole[-1] not in _HARMLESS and any(map(_is_about_a_gpu, whole)):
                return True
            if level or not _is_library(whole[0]):
                self._waiting.extend(_imported(path, level, whole))
        return False


def _imported(importer: Path, level: int, dotted: Dotted) -> Iterator[Use]:
    """The file that has the name, and what is left of the name there."""
    place = importer.parent.joinpath(*[".."] * (level - 1)).resolve()
    if not level and not (place / dotted[0]).is_dir() and not (place / f"{dotted[0]}.py").is_file():
        source = Path(source_of(dotted[0]) or Path.cwd() / dotted[0] / "__init__.py")
        place = source.parents[source.stem == "__init__"]
    for depth, part in enumerate(dotted):
        # A package may define a name that one of its files has too.
        yield place / "__init__.py", dotted[depth:]
        if dotted[depth + 1 :]:
            yield place / f"{part}.py", dotted[depth + 1 :]
        place /= part
        if not place.is_dir():
            return


def _dotted(node: ast.AST) -> Dotted:
    if isinstance(node, ast.Attribute) and (owner := _dotted(node.value)):
        return (*owner, node.attr)
    return (node.id,) if isinstance(node, ast.Name) else ()


def _bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _read(path: Path) -> _Module:
    linecache.checkcache(str(path))
    source = "".join(linecache.getlines(str(path)))  # which has a notebook's cells too
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # importing it will say what is wrong
        tree = ast.parse("")
    definitions: dict[str, list[ast.stmt]] = {}
    for statement in tree.body:
        is_script = isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test)
        for name in () if is_script else set(_names_bound(statement)) or {""}:
            definitions.setdefault(name, []).append(statement)
    return _Module(path, tree, definitions, "-packages" not in str(path) or bool(_USES_A_FRAMEWORK.search(source)))


def _names_bound(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.Name(id=name, ctx=ast.Store()):
            yield name
        case ast.alias():
            yield _bound_by(node)
        case _:
            for inner in ast.iter_child_nodes(node):
                yield from _names_bound(inner)
