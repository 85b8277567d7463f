"""No file of a folder is left out, or mixed with others, without a word."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

from rnnparity.harness import UsageError
from rnnparity.implementations.data.reading import open_data

TONE = np.sin(np.arange(4000) / 9) / 2
CLASSES = ("no/s0.wav", "no/s1.wav", "yes/s2.wav", "yes/s3.wav")


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fill(*names, text="a,b\n1,2\n3,4\n", rate=16000):
    for name in names:
        path = Path("clips", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix in (".wav", ".flac", ".ogg", ".mp3", ".aiff"):
            soundfile.write(path, TONE, rate)
        elif path.suffix == ".npy":
            np.save(path, TONE)
        else:
            path.write_text(text)


def files_of(data):
    return [Path(part.name).relative_to("clips").as_posix() for part in data.parts]


@pytest.mark.parametrize("suffix", [".flac", ".ogg", ".mp3", ".aiff"])
def test_sounds_of_other_formats_are_read_too(suffix):
    fill("no/s0.wav", f"yes/s1{suffix}")
    data = open_data("clips")
    assert data.column("class").tolist() == ["no", "yes"]
    assert data.parts[1].arrays["x"].shape == TONE.shape
    assert np.corrcoef(data.numbers("x", 1), TONE)[0, 1] > 0.99


def test_what_is_not_read_is_named_at_any_depth():
    fill(*CLASSES, "yes/s4.m4a", "yes/more/s5.wav", "maybe/s6.m4a", "__MACOSX/s0.wav", "no/.DS_Store")
    assert "Not read in clips: maybe, yes/more, yes/s4.m4a." in open_data("clips").notes


def test_what_is_not_read_is_named_beside_named_arrays():
    fill("x.npy", "labels.npy", "more.pkl")
    assert "Not read in clips: more.pkl." in open_data("clips").notes


def test_a_class_may_begin_with_underscores():
    fill("__silence__/s0.wav", "yes/s1.wav")
    data = open_data("clips")
    assert data.column("class").tolist() == ["__silence__", "yes"]
    assert "The labels in clips are the names of its folders: __silence__, yes." in data.notes


@pytest.mark.parametrize("names", [CLASSES, ("s0.wav", "s1.wav"), ("s0.csv", "s1.csv")])
def test_metadata_is_no_example(names):
    fill(*names)
    fill("metadata.csv", text="file,duration,rate\ns0.wav,0.25,16000\ns1.wav,0.25,16000\n")
    data = open_data("clips")
    assert files_of(data) == list(names)
    assert "Not read in clips: metadata.csv." in data.notes


def test_metadata_gives_its_labels():
    fill("audio/s0.wav", "audio/s1.wav")
    fill("metadata.csv", text="file_name,duration,label\naudio/s1.wav,0.25,7\naudio/s0.wav,0.25,5\n")
    data = open_data("clips")
    assert data.column("labels").tolist() == [5, 7]
    assert data.arrays["x"].shape == TONE.shape


def test_lengths_leave_the_classes_as_labels():
    fill(*CLASSES)
    fill("lengths.csv", text="5\n6\n7\n8\n")
    assert open_data("clips").column("class").tolist() == ["no", "no", "yes", "yes"]


@pytest.mark.parametrize("names", [("c0.npy", "c1.npy"), ("c0.npy", "c1.npy", "c2.npy", "h_0.npy", "h_1.npy")])
def test_the_first_of_a_numbered_series_is_no_state(names):
    fill(*names)
    data = open_data("clips")
    assert (files_of(data), list(data.arrays)) == (list(names), ["x"])


def test_states_beside_their_input_are_states():
    fill("x.npy", "h0.npy", "c0.npy", "c1.npy")
    assert sorted(open_data("clips").arrays) == ["c0", "c1", "h0", "x"]


def test_sounds_of_different_rates_are_refused():
    fill("s0.wav", "s1.wav")
    fill("s2.wav", rate=8000)
    words = r"s2\.wav has 8,000 samples a second, and clips/s0\.wav has 16,000"
    with pytest.raises(UsageError, match=words):
        open_data("clips")


def test_tables_with_other_columns_are_not_mixed_silently():
    fill("s0.csv")
    fill("s1.csv", text="B,A\n2,1\n4,3\n")
    with pytest.raises(UsageError, match=r"s1\.csv has the columns of clips/s0\.csv in another order"):
        open_data("clips")
    fill("s1.csv", text="a,c\n1,2\n3,4\n")
    assert "s1.csv has other titles" in open_data("clips").notes[0]


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ((*CLASSES, "summary.csv"), r"holds summary\.csv, and 4 more data files in its folders"),
        (("s0.wav", "s1.wav", "mean.npy"), r"holds arrays \(mean\.npy\) and sounds \(s0\.wav\)"),
        (("s0.npy", "s1.npy", "totals.csv"), r"holds arrays \(s0\.npy\) and tables \(totals\.csv\)"),
        (("notes.md",), r"holds no data files"),
    ],
)
def test_a_folder_whose_examples_are_in_doubt_is_refused(names, words):
    fill(*names)
    with pytest.raises(UsageError, match=words):
        open_data("clips")


def test_the_notes_of_many_files_are_summed_up():
    fill("s0.csv", "s1.csv", "s2.csv", text="a,b\n1,2\n# 9,9\n3,4\n")
    assert open_data("clips").notes == ("Not read in clips/s0.csv: line 3.", "2 more files of clips have such notes.")
