"""The numbers in a text, line by line. Lines that differ only in their numbers have the same pattern."""

import codecs
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_VALUE = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf(?:inity)?))"
_NUMBER = re.compile(rf"(?<![\w.])({_VALUE})(?:[fF]|ms|us|µs|s)?(?![\w]|\.\d)")
_ONLY_NUMBERS = re.compile(r"[ \t]*(?:-?\d+(?:\.\d+)?(?:e[-+]\d+)?(?:[\s,]+|$))+")  # such a line is quick to split
_PUNCTUATION = re.compile(r"[\s,;|\[\](){}\"']+")
_NOT_DATA = re.compile(
    r"\x1b\[[\d;]*[A-Za-z]"  # a colour
    r"|\d{4}-\d\d-\d\dT?|\d\d?:\d\d:\d\d(?:[.,:]\d+)?Z?"  # a date, and a time of day
    r"|(?<=\w)\[\s*\d+\s*\](?:\[\s*\d+\s*\])*"  # an index
    r"|^[EWIDV] \(\d+\)|^\[\s*\d+(?:\.\d+)?\s*(?:ms|us|µs|s)?\s*\](?=\s*\S)"  # a time since the start
)
_INDEX = re.compile(r"(?<=[\w\]])\[\s*(\d{1,18})\s*\]")
_ARRAY = re.compile(r"(\w+)\s*(?:\[[^\]]*\]\s*)+[\w\s()]*=")
_COMMENT = re.compile(r"//.*|/\*.*?(?:\*/|$)")
_DECIMAL_COMMA = re.compile(r"(?<![\d,])-?\d,0\d|-0,\d|\d;\s*-?\d+,\d\d")
_SOURCES = (".h", ".hpp", ".c", ".cc", ".cpp", ".inc", ".ino")
_HEAD = 2**16


@dataclass(frozen=True)
class Line:
    pattern: tuple[str, ...]  # the words before each list of numbers
    lists: list[list[str]]
    number: int = 0  # counted from 1
    index: int | None = None  # as in y[12]


def lines_in(path: Path) -> Iterator[Line]:
    """Those that hold numbers. Dates, times and indices in brackets are left out."""
    with path.open("rb") as file:
        head = file.read(_HEAD)
    encoding = "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    beginning = head.decode(encoding, "replace")
    has_commas = bool(_DECIMAL_COMMA.search(beginning)) and not re.search(r"\d\.\d{3}", beginning)
    with path.open(encoding=encoding, errors="replace") as file:
        if path.suffix.lower() in _SOURCES and _ARRAY.search(beginning):
            yield from _in_arrays(file)
            return
        for number, text in enumerate(file, 1):
            if not text.isascii():
                text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("μ", "µ")
            if not has_commas and _ONLY_NUMBERS.fullmatch(text):
                yield Line(("",), [text.replace(",", " ").split()], number)
                continue
            indices = _INDEX.findall(text)
            text = _NOT_DATA.sub(" ", re.sub(r"(?<=\d),(?=\d)", ".", text) if has_commas else text)
            pieces = _NUMBER.split(text.replace("#", " "))
            if len(pieces) > 1:
                yield _line(pieces, number, int(indices[0]) if len(indices) == 1 else None)


def _line(pieces: list[str], line_number: int, index: int | None) -> Line:
    """`pieces` are words and numbers in turn."""
    pattern: list[str] = []
    lists: list[list[str]] = []
    for words, number in zip(pieces[::2], pieces[1::2]):
        label = _PUNCTUATION.sub(" ", words).strip()
        if label or not lists:
            pattern.append(label)
            lists.append([])
        lists[-1].append(number)
    return Line(tuple(pattern), lists, line_number, index)


def _in_arrays(source: Iterator[str]) -> Iterator[Line]:
    """The values of each array of a C source, under its name."""
    name, is_comment = "", False
    for text in source:
        text = f"/*{text}" if is_comment else text
        is_comment = text.rfind("/*") > text.rfind("*/")
        for statement in re.split("(?<=;)", _COMMENT.sub(" ", text)):
            if declared := _ARRAY.search(statement):
                name, statement = declared[1], statement[declared.end() :]
            if name and (numbers := _NUMBER.findall(statement)):
                yield Line((name,), [numbers])
            name = "" if statement.endswith(";") else name
