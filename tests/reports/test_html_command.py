"""`rnnparity report`, and results that were edited by hand."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rnnparity.harness import compare
from rnnparity.reports.html.page import to_html
from rnnparity.reports.result import Picture
from rnnparity.reports.stored import to_json


@pytest.fixture(scope="module")
def result():
    return compare("cudnn-model:feed=batch-major", cell="gru", cases=10)


@pytest.mark.parametrize(
    "command",
    [
        ["compare", "cudnn-model:feed=batch-major", "--cell", "gru", "--cases", 10],
        ["impact", "reference", "--updates", 3, "--pin", "steps=2"],
        ["matrix", "reference", "--cell", "rnn-tanh", "--quick"],
    ],
)
def test_a_stored_result_gives_the_same_page(cli, tmp_path, command):
    cli(*command, "--json", "result.json", "--html", "direct.html")
    assert cli("report", "result.json", "--html", "later.html").returncode == 0
    assert (tmp_path / "later.html").read_bytes() == (tmp_path / "direct.html").read_bytes()


@pytest.mark.parametrize(
    ("edit", "html", "message"),
    [
        ({"format": 2}, "out.html", "has format 2"),
        ({"kind": "baseline"}, "out.html", "is not a result of compare, check, training, impact, matrix or gpu"),
        ({"verdict": "fine"}, "out.html", "$.verdict"),
        ({}, "result.json", "result.json is an input of this command"),
    ],
)
def test_what_cannot_be_reported_gets_one_message(cli, tmp_path, result, edit, html, message):
    text = json.dumps(json.loads(to_json(result)) | edit)
    (tmp_path / "result.json").write_text(text)
    done = cli("report", "result.json", "--html", html)
    assert done.returncode == 2
    assert message in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]


NUMBERS = st.lists(st.floats(allow_nan=False), max_size=4)


@given(st.lists(NUMBERS, max_size=4), NUMBERS, NUMBERS, st.lists(st.integers(), max_size=4), st.floats(allow_nan=False))
def test_any_picture_that_the_format_allows_is_drawn(result, gaps, by_step, envelopes, lengths, threshold):
    numbers = {"gaps": gaps, "gap_by_step": by_step, "envelope_by_step": envelopes, "lengths": lengths}
    section = msgspec.structs.replace(
        result.sections[0], picture=Picture(case="", description="", tensor="y", **numbers)
    )
    page = to_html(msgspec.structs.replace(result, sections=[section], threshold=threshold))
    coordinates = "".join(part.partition('"')[0] for key in (' d="', ' points="') for part in page.split(key)[1:])
    assert coordinates
    assert "nan" not in coordinates and "inf" not in coordinates
