"""One contract for every framework's adapter, held through real workers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from rnnparity.cases.case import Case, parse_id
from rnnparity.cases.dtypes import DTYPES, rounded
from rnnparity.cases.errors import UsageError
from rnnparity.cases.generator import MIN_CASES, generate
from rnnparity.cases.space import Space
from rnnparity.cases.values import build
from rnnparity.harness import compare
from rnnparity.harness.commands.compare.plan import cell_trial
from rnnparity.harness.opening.opening import open_side
from rnnparity.harness.running.calls import judge, outcomes
from rnnparity.implementations import registry
from rnnparity.implementations.conventions.switches import CANONICAL, Allowance, Conventions
from rnnparity.implementations.frameworks.recent import Recent
from rnnparity.implementations.reference import evaluate

DOCS = "".join((Path(__file__).parents[2] / "docs" / page).read_text() for page in ("sides.md", "causes.md"))
ENTRIES = [e for e in registry.BUILT_IN.values() if "cudnn" not in e.name and e.name != "reference"]
PATHS = [f"{entry.name}:{path}" for entry in ENTRIES for path in entry.paths]

FULL = Case(steps=3, batch=4, input=2, hidden=5, directions=2, seed=1)
RAGGED = Case(steps=4, batch=3, input=2, hidden=5, lengths=(2, 4, 1), padding="garbage", seed=2)


@dataclass(frozen=True)
class Finding:
    """A framework's departure from its own documentation. When its test fails, the framework has been fixed."""

    side: str
    case: str
    shows_in: str  # the first tensor that differs, or a part of the error
    reason: str
    spoils: Callable[[Case], bool] = lambda case: False  # which of FULL and RAGGED cannot agree because of it


_BACKWARD_MASK = "c1.rnn-tanh.float32.t2b1i1h1d2.n1.nobias.nostate.s60276"
FINDINGS = (
    *(
        Finding(side, _BACKWARD_MASK, "y", "zeroes the backward outputs with the mask in forward order")
        for side in ("keras-tensorflow:unroll=true", "tf-keras:unroll=true", "tf-keras:unroll=true,implementation=1")
    ),
    Finding(
        "keras-torch:unroll=true",
        "c1.rnn-tanh.float32.t1b1i1h1d2.n1.nobias.nostate.s60276",
        "AttributeError",
        "flips a tuple of masks as if it were a tensor",
    ),
    Finding(
        "keras-jax:unroll=true",
        "c1.rnn-tanh.float32.t2b1i1h1.n1.nobias.nostate.s54881",
        "y",
        "ignores zero_output_for_mask",
        lambda case: case.ragged,
    ),
    Finding(
        "keras-jax",
        "c1.gru.float16.t1b1i1h1.nobias.nostate.s64589",
        "TypeError",
        "stands float32 zeros in for absent biases",
    ),
    Finding(
        "flax:api=nnx",
        "c1.gru.float32.t1b1i1h1.nostate.s54881",
        "y",
        "GRUCell lacks the b_hn of its own equations",
        lambda case: case.cell == "gru" and case.bias,
    ),
    Finding(
        "tf-block:version=2",
        "c1.lstm.float32.t1b1i1h1.nobias.nostate.s64589",
        "d_x",
        "its registered gradient is BlockLSTM's, which has another gate order",
        lambda case: True,
    ),
    Finding(
        "openvino:axes=free",
        "c1.lstm.float32.t2b1i1h1.n1.nobias.nostate.s54881",
        "y",
        "ignores sequence_lens",
        lambda case: case.ragged,
    ),
    Finding(
        "litert:time_major=false,merge_outputs=true",
        "c1.lstm.float32.t1b2i1h1d2.s0",
        "y",
        "looks for each sequence's state in the wrong row",
        lambda case: case.cell == "lstm" and case.directions == 2,
    ),
)


def trial(side, cell, dtype="float32", allowance=None):
    allowance = allowance or Allowance(side.declares.get(cell, CANONICAL))
    return cell_trial(cell, Space(cell, dtype, side.support[cell]), (side,), (allowance,))


def as_taken(side, case):
    """Without the lengths or the second direction, for a side that has none."""
    return trial(side, case.cell, case.dtype).space.fit(case)


def disagreements(side, cases, allowance=None):
    """A case that counts for nothing is listed too."""
    judged = outcomes((trial(side, case.cell, case.dtype, allowance), case) for case in cases)
    return {o.case.id: (o.status, o.differing, o.failures) for o in judged if o.status != "agreed"}


def assert_findings_hold(side):
    for finding in (finding for finding in FINDINGS if finding.side == side.label):
        case = parse_id(finding.case)
        outcome = judge(trial(side, case.cell, case.dtype), case)
        if outcome.failures:
            assert outcome.failures[0].exception == finding.shows_in, finding.reason
        else:
            assert outcome.differing[:1] == [finding.shows_in], finding.reason


@pytest.fixture(scope="module", params=[pytest.param(e.name, marks=pytest.mark.xdist_group(e.name)) for e in ENTRIES])
def side(request):
    with open_side(request.param) as opened:
        yield opened


def test_it_says_what_runs_and_where(side):
    about = dict(side.runner.introduction().about)
    assert about.pop("device") == "cpu"
    assert about and all(version[0].isdigit() for version in about.values())


def test_every_cell_agrees_with_the_reference_on_the_unkind_cases(side):
    cases = [case for cell in side.support for case in generate(trial(side, cell).space, MIN_CASES, 0)]
    cases += [as_taken(side, replace(RAGGED, proj=RAGGED.hidden))] * side.support["lstm"].square_projection
    assert disagreements(side, cases) == {}
    assert_findings_hold(side)


def test_it_really_computes_in_each_dtype_that_it_lists(side):
    # The LSTM in every dtype and each other cell in one, since JAX compiles for every pair.
    pairs = [("lstm", dtype) for dtype in side.support["lstm"].dtypes]
    pairs += [
        (cell, support.dtypes[-k % len(support.dtypes)]) for k, (cell, support) in enumerate(side.support.items()) if k
    ]
    for cell, dtype in pairs:
        case = as_taken(side, replace(RAGGED, cell=cell, dtype=dtype))
        outcome = judge(trial(side, cell, dtype), case)
        assert outcome.status == "agreed", (case.id, outcome.differing, outcome.failures)
        if DTYPES[dtype].itemsize == 2:
            # A wider type, rounded once at the end, would give the rounded reference.
            y = outcome.got["y"]
            assert np.array_equal(y, rounded(y, dtype)), case.id
            assert not np.array_equal(y, rounded(outcome.wanted["y"], dtype)), case.id


def test_it_returns_what_is_asked_for_and_no_more(side):
    for gradients in {False, side.support["lstm"].gradients}:
        problem = build(Case(steps=3, batch=2, bias=False, state=False), gradients)
        assert side.run(problem).outputs.keys() == evaluate(problem).keys()


@pytest.mark.parametrize("spec", PATHS)
def test_each_path_agrees_but_for_what_is_known(spec):
    with open_side(spec) as side:
        cells = [cell for cell in side.support if cell != "rnn-relu"]
        cases = [as_taken(side, replace(case, cell=cell)) for cell in cells for case in (FULL, RAGGED)]
        spoilt = [case.id for case in cases if any(f.side == spec and f.spoils(case) for f in FINDINGS)]
        assert list(disagreements(side, cases)) == spoilt
        assert_findings_hold(side)


_KERAS = "reset_after=false,recurrent_activation=hard_sigmoid,zero_output_for_mask=false"
_HARD_GRU = Conventions(reset_before=True, gate="hard_sigmoid")


@pytest.mark.parametrize(
    ("spec", "cell", "allowance"),
    [
        ("tf1-cell:forget_bias=1", "lstm", Allowance(Conventions(forget_bias=1.0))),
        (f"keras-torch:{_KERAS}", "gru", Allowance(replace(_HARD_GRU, slope=1 / 6), valid_steps_only=True)),
        (f"tf-keras:{_KERAS}", "gru", Allowance(replace(_HARD_GRU, slope=0.2), valid_steps_only=True)),
        ("onnxruntime:input_forget=true", "lstm", Allowance(Conventions(coupled="forget"))),
        ("onnxruntime:linear_before_reset=false", "gru", Allowance(Conventions(reset_before=True))),
    ],
)
def test_options_have_their_documented_effect_and_each_part_of_it_shows(spec, cell, allowance):
    case = replace(RAGGED, cell=cell)
    with open_side(spec) as side:
        assert disagreements(side, [case], allowance) == {}
        for switch in allowance.changes(Allowance()):
            assert disagreements(side, [case], allowance.switched(**{switch: Allowance().switches[switch]})), switch


@pytest.mark.parametrize(
    "spec", ["onnxruntime:peepholes=true", "tf1-cell:use_peepholes=true", "tf-block:use_peephole=true"]
)
def test_peepholes_agree_with_the_reference(spec):
    result = compare(spec, cell="lstm", cases=10)
    assert result and ("d_weight_ch" in [row.name for row in result.sections[0].tensors]) == ("tf" in spec)


def test_a_side_without_peepholes_lacks_them():
    (cause,) = compare("onnxruntime:peepholes=true", "cudnn-model", cell="lstm", cases=10).causes
    assert (cause.id, cause.side) == ("peepholes", "cudnn-model")


def test_block_lstm_clips_its_cell_but_not_in_its_gradient():
    allowance = Allowance(Conventions(forget_bias=1.0, cell_clip=3.0))
    case = parse_id("c1.lstm.float32.t1b1i1h1.memory.s0")
    with open_side("tf-block:forget_bias=1,cell_clip=3") as side:
        assert disagreements(side, [RAGGED, case], replace(allowance, forward_only=True)) == {}
        outcome = judge(trial(side, "lstm", allowance=allowance), case)
    assert np.abs(outcome.got["c"]).max() == 3
    assert outcome.got["d_c0"].all() and not outcome.wanted["d_c0"].any()
    assert case.id in DOCS


def test_an_option_that_the_op_lacks_is_refused():
    with pytest.raises(UsageError, match="BlockLSTMV2 has no forget_bias"):
        compare("tf-block:version=2,forget_bias=1")


def test_xla_with_its_default_settings_agrees_too():
    with open_side("flax:tuned=true") as side:
        assert disagreements(side, [RAGGED]) == {}


def test_the_cache_of_programs_drops_the_one_used_longest_ago():
    cache, made = Recent(2), []
    for key in "abacab":
        assert cache.get(key, lambda key=key: made.append(key) or key.upper()) == key.upper()
    assert made == list("abcb")


def test_the_docs_name_every_adapter_and_finding():
    wanted = [entry.name for entry in ENTRIES]
    wanted += [text for finding in FINDINGS for text in (finding.side, finding.case)]
    assert [text for text in wanted if f"`{text}`" not in DOCS] == []
