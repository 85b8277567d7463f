"""Which parameters of a test that is marked `sampled` run."""

import re
from pathlib import Path

MANY = """
import pytest

@pytest.mark.parametrize("number", range(12))
@pytest.mark.sampled(4)
def test_number(number): ...
"""


def test_samples_are_of_one_size_cover_everything_and_can_be_replayed(pytester, monkeypatch):
    pytester.makeconftest(Path(__file__).with_name("conftest.py").read_text())
    pytester.makepyfile(MANY)

    def drawn(sample):
        monkeypatch.setenv("SAMPLE", sample)
        said = pytester.runpytest("-v", "-m", "not thorough", "-W", "ignore").stdout.str()
        assert f"make test SAMPLE={sample}" in said
        return re.findall(r"\[(\d+)\] PASSED", said)

    samples = [drawn(sample) for sample in "abcdefgh"]
    assert {len(sample) for sample in samples} == {3} and len(set().union(*samples)) == 12
    assert drawn("a") == samples[0]
