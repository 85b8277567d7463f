"""From a record to its page."""

import functools
from pathlib import Path

import jinja2
import msgspec
from markupsafe import Markup

from .. import narrow, words
from ..result import Number
from . import curves, growth, heat, scales

MAX_BYTES = 1_900_000
# A page that is too large drops the evidence of the sections that agree, then every chart, then all evidence.
_DETAIL = (3, 2, 1, 0)


def to_html(record: msgspec.Struct) -> str:
    """The template has the name of the record's kind."""
    template = _environment().get_template(f"{record.__struct_config__.tag}.jinja")
    for detail in _DETAIL:
        page = template.render(record=record, detail=detail)
        if len(page.encode()) <= MAX_BYTES:
            break
    return page


def _as_text(value: object) -> object:
    """Escaping keeps users' text from becoming markup; this keeps it from hiding or reordering what follows."""
    return words.printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _digits(value: Number, dtype: str) -> str:
    return value if isinstance(value, str) else f"{value:.{16 if dtype == 'float64' else 7}g}"


def _envelopes(gap: float) -> str:
    if gap > scales.INFINITE:
        return "∞"
    return f"{gap:,.{2 if gap < 10 else 0}f}" if gap < 1e4 else f"{gap:.1e}".replace("e+0", "e").replace("e+", "e")


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(words=words, narrow=narrow, growth=growth, curves=curves, heat=heat, scales=scales)
    environment.filters.update(digits=_digits, envelopes=_envelopes, thousands="{:,}".format, short="{:.2g}".format)
    return environment
