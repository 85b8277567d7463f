"""What makes large sizes quick must change no answer."""

import io

import numpy as np
import pytest
from hypothesis import given
from ports import port

from rnnparity import check, compare
from rnnparity.cases.case import Case
from rnnparity.cases.thresholds import THRESHOLD
from rnnparity.cases.values import build
from rnnparity.harness.commands.compare.run import run_comparison
from rnnparity.harness.judging.cells.expectation import expect
from rnnparity.harness.opening.workers.pipes import TaskWriter, read_tasks
from rnnparity.harness.settings import Settings
from rnnparity.strategies import assert_matches, problems

LARGE = {"hidden": 320, "layers": 1, "directions": 1, "steps": 6}


@pytest.mark.parametrize(("faults", "verdict"), [({}, "equivalent"), ({"scaled": 1.00002}, "different")])
def test_one_noisy_run_passes_a_right_cell_and_no_faint_fault(faults, verdict):
    assert compare(port("lstm", faults), pin=LARGE, cases=10).verdict == verdict


@pytest.mark.parametrize(
    "faults",
    [{"gate-order": "igfo", "forget-bias": 1.0}, {"direction-merge": True}, {"concat-order": True}],
    ids="+".join,
)
def test_causes_are_found_without_a_call_at_another_size(faults):
    run, sizes = port("lstm", faults), set()

    def lstm(x, weights, h0, c0, lengths):
        sizes.add(h0.shape[2])
        return run(x, weights, h0, c0, lengths)

    result = compare(lstm, pin={"hidden": 130, "layers": 1}, cases=10)
    assert ({cause.id for cause in result.causes}, sizes) == (faults.keys(), {130})


def test_large_weights_cross_a_pipe_once():
    first, other = (build(Case(input=200, hidden=200, seed=seed)) for seed in (0, 1))
    tasks = [first, build(Case(input=200, hidden=200, seed=2), trained=first.weights), other, first]
    writer, sizes = TaskWriter(pipe := io.BytesIO()), [0]
    for task in tasks:
        writer.write(task)
        sizes.append(pipe.tell())
    assert [size > 10**6 for size in np.diff(sizes)] == [True, False, True, True]
    for got, task in zip(read_tasks(io.BufferedReader(io.BytesIO(pipe.getvalue()))), tasks, strict=True):
        np.testing.assert_equal(dict(got.arrays()), dict(task.arrays()))


def test_several_workers_give_the_result_of_one(monkeypatch):
    from dataclasses import replace

    from rnnparity.implementations import registry

    alone = compare("cudnn-model:feed=batch-major", cell="gru")
    monkeypatch.setitem(registry.BUILT_IN, "cudnn-model", replace(registry.BUILT_IN["cudnn-model"], slow=True))
    monkeypatch.setattr("os.cpu_count", lambda: 3)
    assert compare("cudnn-model:feed=batch-major", cell="gru") == alone


def test_progress_follows_the_work_and_tells_the_verdict_before_the_cause():
    told = []
    run_comparison(
        port("gru", {"gru-update-flipped": True}), "reference", Settings(cases=10), lambda *a: told.append(a)
    )
    shares = [done / total for _, done, total in told if total]
    assert shares == sorted(shares) and shares[-1] == 1 and np.diff(shares).argmax() == 3  # the case of 260 steps
    searches = [
        doing.partition("of 10 cases differ; ")[2] for doing, _, total in told if not total and "differ" in doing
    ]
    assert searches == ["looking for the smallest", "looking for the cause"]


def run_on(problem, **faults):
    weights = {f"{name}_l0": np.float32(a) for name, a in zip(NAMES, problem.weights[0].arrays().values())}
    return port("gru", faults)(np.float32(problem.x), weights, np.float32(problem.states()[0]), problem.full_lengths)


NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


@given(problem=problems("gru", features=["lengths", "state"]))
def test_the_public_strategy_passes_a_right_kernel(problem):
    y, h = run_on(problem)
    assert_matches(problem, y=y, h=h[0])


def test_the_public_strategy_finds_a_fault_that_needs_a_size():
    @given(problem=problems("gru", pin={"hidden": 33}))
    def kernel_matches(problem):
        assert_matches(problem, y=run_on(problem, **{"past-32": True})[0])

    with pytest.raises(AssertionError, match="y is off by"):
        kernel_matches()


@pytest.mark.parametrize("cell", ["lstm", "gru", "rnn-tanh", "rnn-relu"])
@pytest.mark.parametrize("regime", ["typical", "spiky", "memory"])
def test_a_rough_run_is_near_enough_to_the_exact_ones_to_pass_no_gap_that_they_would_fail(cell, regime):
    problem = build(Case(cell, steps=4, batch=3, input=460, hidden=460, regime=regime), gradients=True)
    rough, exact = expect(problem, runs=1), expect(problem)
    for name, envelope in exact.envelopes.items():
        own_error = np.abs(rough.values[name] - exact.values[name])
        assert (own_error + 2 * rough.envelopes[name] < THRESHOLD * envelope).all(), name
        assert (rough.envelopes[name] > envelope / 4).all(), name


def test_a_costly_layer_that_differs_stops_after_a_fixed_number_of_cases():
    result = compare("cudnn-model:feed=batch-major", cell="rnn-tanh", pin={"hidden": 256, "layers": 1, "steps": 3})
    assert (result.verdict, result.cases_run) == ("different", 20)


def test_a_fault_that_needs_several_frames_is_drawn_from_a_small_case():
    def frames(wav, decay=0.5):
        if wav.shape[1] < 100:
            raise ValueError("too short")
        energy = np.square(wav[:, : wav.shape[1] // 100 * 100]).reshape(len(wav), -1, 100).mean(axis=2)
        return energy + decay * np.pad(energy, ((0, 0), (1, 0)))[:, :-1]

    clips = np.random.default_rng(0).standard_normal((30, 5000)).astype("float32")
    result = compare(lambda wav: frames(wav), lambda wav: frames(wav, 0.6), data=clips, layout="batch-major")
    assert result.verdict == "different" and np.shape(result.sections[0].picture.gaps) == (8, 4)


def test_a_leak_into_the_last_row_of_a_large_batch_is_found():
    def model(x):
        y = x.cumsum(axis=1)
        y[32:] += x[0]
        return y

    result = check(model, data=np.ones((2, 5, 3), "float32"), layout="batch-major")
    assert [cause.id for cause in result.causes] == ["batch-leak"]
