"""Every cuDNN adapter against the reference. `make test-cudnn` runs these; without a GPU they are skipped."""

import pytest

from rnnparity.harness import assert_equivalent, compare
from rnnparity.harness.opening.opening import open_side
from rnnparity.implementations import registry
from rnnparity.implementations.cudnn.obstacles import obstacle
from rnnparity.implementations.cudnn.sample import CHECKSUMS, TOLERANCE, checksums

pytestmark = pytest.mark.cudnn

ENTRIES = [entry for entry in registry.BUILT_IN.values() if entry.gpu]
NAMES = [entry.name for entry in ENTRIES]
RUNS = [(f"{entry.name}:{path}", "float32") for entry in ENTRIES for path in entry.paths]
RUNS += [(name, dtype) for name in NAMES for dtype in registry.choose(name).support["lstm"].dtypes]


@pytest.fixture(autouse=True)
def gpu():
    """With a GPU, an adapter that cannot run is a failure."""
    if reason := obstacle()():
        pytest.skip(reason)


@pytest.mark.parametrize(("side", "dtype"), RUNS)
def test_against_the_reference(side, dtype):
    (ran, _) = assert_equivalent(side, dtype=dtype).sides
    assert ran.device not in ("", "cpu") and ran.versions["cudnn"]


@pytest.mark.parametrize("name", NAMES)
def test_the_checksums_of_nvidias_sample(name):
    with open_side(name) as side:
        for cell in side.support:
            found = checksums(lambda problem: side.run(problem).outputs, cell)
            assert found == pytest.approx(CHECKSUMS[cell], rel=TOLERANCE)


@pytest.mark.parametrize("name", NAMES)
def test_a_batch_major_feed_is_named(name):
    assert [cause.id for cause in compare(f"{name}:feed=batch-major", cell="lstm").causes] == ["axes-swapped"]
