"""A table gives the same numbers in every spelling, or a message that names the cause."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rnnparity.harness import UsageError
from rnnparity.implementations.data import tables
from rnnparity.implementations.data.reading import open_data

NAN = np.nan


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def opened(text):
    Path("d.csv").write_bytes(text.encode())
    return open_data("d.csv")


def arrays_of(data):
    return {name: stored.read() for name, stored in data.arrays.items()}


CLEAN = "a,b,label\n1.5,-2.25,0\n0.125,3.0,1\n4.0,1e-3,1\n"
SPELLINGS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'a,b,label\n"1,5","-2,25",0\n"0,125","3,0",1\n4,"0,001",1\n',
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "savetxt": "# " + CLEAN.replace(",", "  "),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "a title and blank lines": "Run 7, exported,\n,,\n" + CLEAN.replace("\n", "\n\n") + ",,\n,,\n",
    "an empty row among rows that have ids": "id,a,b,label\n7,1.5,-2.25,0\n,,,\n8,0.125,3.0,1\n9,4.0,1e-3,1\n",
    "capitals and spaces": CLEAN.upper().replace(",", " , "),
    "an index": ",a,b,label\n0,1.5,-2.25,0\n1,0.125,3.0,1\n2,4.0,1e-3,1\n",
    "an index under a number sign": "#,a,b,label\n0,1.5,-2.25,0\n1,0.125,3.0,1\n2,4.0,1e-3,1\n",
    "pandas's own titles": ",0,1,label\n0,1.5,-2.25,0\n1,0.125,3.0,1\n2,4.0,1e-3,1\n",
    "numbers as titles": "id,400,410,label\np,1.5,-2.25,0\nq,0.125,3.0,1\nr,4.0,1e-3,1\n",
    "separators at the end": CLEAN.replace("\n", ",\n"),
    "comments": "# by hand\n" * 99 + CLEAN.replace("\n0.125", "\n# 9,9,1\n#8,8,0\n# checked\n0.125"),
    "a line break in a cell": 'a,b,note,label\n1.5,-2.25,"two\n\n# lines",0\n0.125,3.0,ok,1\n4.0,1e-3,ok,1\n',
    "other separators in text": "a,b,note,label\n1.5,-2.25,p;q|r,0\n0.125,3.0,p;q|r,1\n4.0,1e-3,p;q|r,1\n",
    "a typographic minus": CLEAN.replace("-2", "−2"),
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("cells_at_once", [3, 1000])
def test_a_table_as_people_save_it(text, cells_at_once, monkeypatch):
    monkeypatch.setattr(tables.text, "CELLS_AT_ONCE", cells_at_once)
    Path("D.CSV").write_bytes(text.encode())
    arrays = arrays_of(open_data(["x=D.CSV", "labels=D.CSV"]))
    np.testing.assert_equal([arrays["x"], arrays["labels"]], [[[1.5, -2.25], [0.125, 3], [4, 0.001]], [0, 1, 1]])


@pytest.mark.parametrize("header", ["", "a,b\n", "x,y\n"])
def test_missing_values_keep_their_place_under_any_header(header):
    x = opened(f"{header}NA,NA\n0.5,\nNA,2\nnan,nan\n#N/A,4\n").numbers("x")
    np.testing.assert_equal(x, [[NAN, NAN], [0.5, NAN], [NAN, 2], [NAN, NAN], [NAN, 4]])


@pytest.mark.parametrize("above", ["Run 7,,\n,,\n", "sep=,\n"])
def test_a_title_may_stand_above_a_table_without_a_header(above):
    np.testing.assert_equal(opened(f"{above}1,2,3\n4,5,6\n7,8,9\n").numbers("x"), [[1, 2, 3], [4, 5, 6], [7, 8, 9]])


def test_a_first_row_with_only_its_id_is_a_row():
    np.testing.assert_equal(opened("id,a,b\np,,\nq,1,2\nr,3,4\n").numbers("x"), [[NAN, NAN], [1, 2], [3, 4]])


def test_what_a_column_holds_may_show_only_late():
    np.testing.assert_equal(
        opened("a;b\n" + "1;\n" * 500 + "1,005;2\n0,5;3\n").numbers("x")[-2:], [[1.005, 2], [0.5, 3]]
    )


def test_a_row_that_counts_is_data_below_a_header():
    np.testing.assert_equal(opened("a,b,c\n0,1,2\n0.5,1.5,2.5\n").numbers("x"), [[0, 1, 2], [0.5, 1.5, 2.5]])


def test_whole_numbers_too_large_for_an_integer_keep_their_size():
    np.testing.assert_equal(opened(f"a\n1\n{10**20}\n").numbers("x"), [1, 1e20])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('a,b\n900,950\n998,"1,005"\n', r"Line 3 .* '1,005', which may be 1005 or 1\.005"),
        ("a;b\n900;950\n998;1.005\n", r"Line 3 .* '1\.005', which may be 1005 or 1\.005"),
        ('a,b\n0.5,"12,000"\n0.25,"12,037"\n', "Line 2 .* '12,000'.* without separators of thousands"),
        ('a,b\n1,"1,234.5"\n2,"2,234.5"\n', r"Line 2 .* '1,234\.5'.* without separators of thousands"),
        ("a;b\n1;1\xa0234,5\n2;2\xa0234,5\n", "Line 2 .* without separators of thousands"),
        ('a,target\n0.5,900\n0.25,"1,005"\n', "Line 3 .* '1,005'.* without separators of thousands"),
        ("a,target\n1,0.5\n2,#DIV/0!\n3,0.25\n", "Line 3 .* '#DIV/0!'"),
        ("1,5;2\n1.234;4\n5,5;6", r"Line 2 of d\.csv has '1\.234'"),
        ("0,1,2\n0.5,1.5,2.5\n", "Line 1 .* may be data, or the header that pandas"),
        ("0,1,2\n5,6,7\n", "Line 1 .* may be data, or the header that pandas"),
        ("0\n0.5\n0.75\n", "Line 1 .* may be data, or the header that pandas"),
        ("a,b\n1,2\n,\n3,4\n", "Line 3 .* has no values.* write NaN"),
        ("a,b\n,\n1,2\n3,4\n", "Line 2 .* has no values.* write NaN"),
        (",\n1,2\n3,4\n", "Line 1 .* has no values.* write NaN"),
        ("a\n1\n\n3\n", "Line 3 .* has no values.* write NaN"),
        ('a\n1\n""\n3\n', "Line 3 .* has no values.* write NaN"),
        ("id,a\np,1\n#q,2\nr,3\n", "Line 3 .* starts with #"),
        ("id,a\n#p,1\n#q,2\n", "starts with #"),
        ('a,note\n1,ok\n2,"open\n3,ok\n', "Line 3 .* quotation mark"),
        ("value\n1,5\n2,25\n", "Line 1 .* has 1 titles, and the rows have 2 cells"),
        ("1,2\n3,4\n5\n6,7\n8,9", r"Line 3 of d\.csv has 1 cell,"),
        ("5\n1,2\n3,4\n6,7\n8,9", r"Line 1 of d\.csv has 1 cell,"),
        ('1,"a\nb"\n2,c\nd,e\n', "Line 4 .* has 'd'"),
        ("1,2\n3,4\n#DIV/0!,6", r"Line 3 of d\.csv has '#DIV/0!'"),
        ("#DIV/0!\n1\n2\n", r"Line 1 of d\.csv has '#DIV/0!'"),
        ("a,2\nb,4\nTotal,6", r"Line 3 of d\.csv has 'Total'"),
        ("a,label\n", "no rows"),
        ("\n\n", "no rows"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(text, words):
    with pytest.raises(UsageError, match=words):
        opened(text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,b\n1,2\n# 3,4\n5,6\n", "Not read in d.csv: line 3."),
        ("Run 7\na,b,c\nkg,m,s\n1,2,3\n5,6,7\n,,\n", "Not read in d.csv: lines 1, 3, 6."),
        ("a,b,c\n1,,3\n4,,6\n", "Not read in d.csv, for lack of values: b."),
        ("0\n1\n1\n", "Line 1 of d.csv was read as data, though pandas writes such a header."),
    ],
)
def test_what_was_left_out_or_assumed_is_said(text, words):
    assert opened(text).notes == (words,)


def test_a_clean_table_needs_no_note():
    assert opened(CLEAN).notes == ()


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(encoding):
    Path("d.csv").write_text("a °C,b\n1,2\n", encoding)
    with pytest.raises(UsageError, match="not text in UTF-8"):
        open_data("d.csv")


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}, {"sep": "\t"}, {"quoting": 1}])
def test_what_pandas_writes_comes_back_to_the_last_bit(options):
    x = np.random.RandomState(0).randn(300, 3) * [1e-9, 1, 1e9]
    x[[0, 7]] = NAN
    pd.DataFrame(x).to_csv("d.csv", **options)
    np.testing.assert_equal(open_data("d.csv").numbers("x"), x)
