import pytest


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    """Files go by short names, which are also the labels of the sides."""
    monkeypatch.chdir(tmp_path)
