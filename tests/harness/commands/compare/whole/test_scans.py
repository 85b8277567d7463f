"""A scan, a chunked kernel or a cached step, against its loop."""

import numpy as np
import pytest
import scans
import torch
from scans import attention_chunks, attention_data, attention_loop
from trained import cause_ids

from rnnparity.harness import check, compare

pytestmark = pytest.mark.filterwarnings("ignore")


def test_a_right_chunked_form_agrees_with_every_gradient_and_past_its_chunks():
    result = compare(attention_loop, attention_chunks(), data=attention_data(state=True), cases=36)
    whole, fed_back = result.sections
    assert (result.headline, fed_back.name) == ("equivalent", "state fed back")
    assert {row.name for row in whole.tensors} >= {"d_q", "d_k", "d_v", "d_decay", "d_state"}
    assert whole.losses[0] < 1e-12 < whole.losses[1] < 1e-5


@pytest.mark.parametrize(
    ("fault", "causes"),
    [
        ("undecayed", [("chunk-boundary", 16)]),
        ("short chunk", [("chunk-boundary", 16)]),
        ("detached", [("backward-only", None)]),
        ("cold", [("initial-state-ignored", ["state"])]),
        ("faint", []),
    ],
)
def test_a_fault_of_a_chunked_form_is_named(fault, causes):
    result = compare(attention_loop, attention_chunks(fault=fault), data=attention_data(state=True), cases=36)
    assert (result.verdict, [(cause.id, cause.value) for cause in result.causes]) == ("different", causes)
    assert result.location is None or result.location.layer.startswith("scans.py, line")


def test_an_unstable_formula_is_told_from_a_wrong_one():
    options = {"data": attention_data(16, strength=16), "cases": 10, "pin": {"steps": 16, "regime": "typical"}}
    result = compare(attention_loop, attention_chunks(fault="quotient"), **options)
    assert [(cause.id, cause.value) for cause in result.causes] == [("reduced-precision", "unstable")]
    assert compare(attention_loop, attention_chunks(), **options).equivalent


def test_a_kernel_is_tested_at_the_lengths_that_it_takes():
    result = compare(attention_loop, attention_chunks(fault="whole chunks only"), data=attention_data(32), cases=10)
    assert result.equivalent and "steps other than a multiple of 16" in result.sections[0].not_covered
    on_other_data = compare(attention_loop, attention_chunks(fault="whole chunks only"), data=attention_data(12))
    assert on_other_data.verdict == "different" and "AssertionError" in str(on_other_data)


@pytest.mark.parametrize("scan", [scans.gated_in_log_space, scans.compiled(scans.gated_in_log_space)])
def test_a_scan_in_log_space_is_not_blamed_for_its_rounding(scan):
    assert compare(scans.gated_loop, scan, data=scans.gated_data(), cases=45).headline == "equivalent"


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_kernel_in_a_half_type_is_coarser_and_hides_no_gross_fault(dtype):
    options = {"data": scans.gated_data(), "cases": 10}
    right = scans.compiled(scans.gated_by_doubling, dtype)
    assert cause_ids(compare(scans.gated_loop, right, **options)) == ["reduced-precision"]
    faulty = scans.compiled(lambda gate, value: 1.2 * scans.gated_by_doubling(gate, value), dtype)
    assert compare(scans.gated_loop, faulty, allow=["reduced-precision"], **options).verdict == "different"


def test_a_kernel_that_needs_a_gpu_is_an_error():
    if torch.cuda.is_available():
        pytest.skip("this machine has one")
    result = compare(scans.gated_loop, lambda gate, value: gate.cuda(), data=scans.gated_data())
    assert result.verdict == "error"


def test_numpy_forms_are_widened_too():
    def loop(x):
        return np.stack([x[:, : t + 1].sum(axis=1) for t in range(x.shape[1])], axis=1)

    options = {"data": np.random.RandomState(0).randn(2, 9, 3), "cases": 10}
    assert compare(loop, lambda x: x.cumsum(axis=1), **options).equivalent
    assert compare(loop, lambda x: x.cumsum(axis=1) * (1 + 1e-6), **options).verdict == "different"


@pytest.mark.parametrize(
    ("fault", "holds", "causes", "place"),
    [(None, True, [], None), ("cold", False, ["initial-state-ignored"], None), ("no norm", False, [], "norm")],
)
def test_check_holds_forward_to_its_cache_and_to_step(fault, holds, causes, place):
    result = check(scans.Generator(fault), data=torch.randn(2, 9, 5), cases=10)
    assert (result.properties[4].holds, cause_ids(result)) == (holds, causes)
    assert place is None or result.location.layer == place


@pytest.mark.parametrize("named", [True, False])
def test_a_wrapper_that_hides_its_names_gets_every_input(named):
    data = scans.gated_data() if named else tuple(scans.gated_data().values())
    for factor, verdict in ((1, "equivalent"), (1 + 1e-6, "different")):
        sides = scans.gated_loop, lambda *arrays, factor=factor: factor * scans.gated_by_doubling(*arrays)
        assert compare(*(sides if named else sides[::-1]), data=data, cases=10).verdict == verdict
