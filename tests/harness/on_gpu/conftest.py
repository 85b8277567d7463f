import pytest
from pretend_gpu.machine import Session


@pytest.fixture(scope="session")
def python(tmp_path_factory):
    """Evaluates an expression on a machine with the pretended GPU, among the names of `pretend_gpu.models`."""
    session = Session(tmp_path_factory.mktemp("gpu"))
    yield session
    session.close()
