"""How much runs, and what is said meanwhile: the news of the example, heavy models, --only-data and --budget."""

import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from rnnparity import UsageError, compare
from rnnparity.cases import choosing
from rnnparity.cases.models.inputs import Axes
from rnnparity.cases.thresholds import FEWEST_GUESSES
from rnnparity.harness.binding import rejections
from rnnparity.harness.binding.abilities import usual_problem
from rnnparity.harness.binding.binding import bind
from rnnparity.harness.commands.compare.run import run_comparison
from rnnparity.harness.examining.so_far import SoFar
from rnnparity.harness.opening.programs import open_program
from rnnparity.harness.opening.workers import deadline
from rnnparity.harness.settings import Settings
from rnnparity.implementations.frameworks.onnx.program import open_file
from rnnparity.implementations.frameworks.torch.program import TorchProgram
from rnnparity.implementations.programs.calling import Request, Variant
from rnnparity.implementations.programs.departure import Departure
from rnnparity.implementations.programs.driver import Driver
from rnnparity.implementations.programs.precision import Shake

X = np.random.RandomState(0).randn(3, 7, 2).astype("float32")


def scan(x):
    states, state = [], np.zeros_like(x[:, 0])
    for step in x.swapaxes(0, 1):
        states.append(state := np.tanh(0.9 * state + step))
    return np.stack(states, axis=1)


def wrong_if(condition):
    return lambda x: scan(x) + np.float32(0.01 * condition(x))


def news_of(b, data=X):
    """What is said, in order, with "verdict" for the early verdict and "call" for each call of B."""
    told = []

    def watched(x):
        told.append("call")
        return b(x)

    so_far = SoFar(lambda record: told.append("verdict"), on_news=told.append)
    run_comparison(scan, watched, Settings(data=data, cases=10), so_far=so_far)
    return told


def test_an_example_that_agrees_is_told_once_after_the_first_calls():
    told = news_of(scan)
    (news,) = [line for line in told if line != "call"]
    assert news.startswith("At first look, your example agrees") and told.index(news) <= 3


def test_an_example_that_differs_is_told_with_the_verdict_before_any_other_case():
    told = news_of(wrong_if(lambda x: True))
    place = told.index("On your data, output differs by up to 0.01. Looking closer.")
    assert told[place + 1] == "verdict" and not any("agrees" in line for line in told)


def test_the_judge_corrects_a_first_look():
    news = [line for line in news_of(lambda x: scan(x) * np.float32(1.00005)) if line != "call"]
    assert "example agrees" in news[0] and "differs by up to" in news[1]


def test_a_log_gets_the_news_on_stderr_and_the_report_on_stdout(cli, tmp_path):
    (tmp_path / "forms.py").write_text("def loop(x):\n    return x.cumsum(axis=1)\n")
    np.savez(tmp_path / "x.npz", x=X)
    done = cli("compare", "forms.py:loop", "forms.py:loop", "--data", "x.npz", "--only-data", "--budget", 600)
    assert done.stderr == "At first look, your example agrees: B returns exactly what A does. Looking closer.\n"
    assert done.returncode == 0 and done.stdout.startswith("EQUIVALENT") and "1 of 1 case agrees" in done.stdout


class Net(nn.Module):
    def __init__(self, fault=lambda x: False):
        super().__init__()
        torch.manual_seed(0)
        self.gru, self.fault = nn.GRU(2, 4, batch_first=True), fault

    def forward(self, x):
        return self.gru(x)[0] + 0.01 * self.fault(x)


@pytest.fixture
def every_model_is_heavy(monkeypatch):
    monkeypatch.setattr(choosing, "MOST_WORK", 0)


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x.shape[1] > 512,
        lambda x: x.shape[1] % 64 == 0,
        lambda x: x.shape[1] % 64 == 63,
        lambda x: x.shape[1] == 1,
        lambda x: len(x) > 32,
        lambda x: len(x) == 1,
        lambda x: len(x) == x.shape[1] > 1,
        lambda x: bool(x.abs().max() > 50),
        lambda x: bool(0 < x.abs().max() < 1e-3),
        lambda x: bool((x == 0).all(dim=2).any()),
    ],
)
def test_the_few_cases_of_a_heavy_model_still_show_faults_of_size_and_value(every_model_is_heavy, fault):
    def stop(record):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_comparison(Net(), Net(fault), Settings(spends_by_cost=True), so_far=SoFar(stop))


def test_a_heavy_model_says_how_many_cases_it_got_and_an_explicit_number_wins(every_model_is_heavy):
    result = compare(Net(), Net())
    assert result.equivalent and result.resolution and 10 <= result.cases_run <= 30
    assert f"{result.cases_run} of the usual 100 were chosen" in str(result)
    (left_out,) = [row for row in result.sections[0].ledger if row.reason == "left out for its cost"]
    assert left_out.count == 100 - result.cases_run
    assert compare(Net(), Net(), cases=35).cases_run == 35


def test_a_light_model_gets_every_case():
    result = compare(lambda x: x.cumsum(axis=1), lambda x: x.cumsum(axis=1), data=X)
    assert result.cases_run == 101 and "costly" not in str(result)


def test_multiplications_are_counted_alike_in_torch_and_onnx(tmp_path):
    class Strided(nn.Module):
        def __init__(self):
            super().__init__()
            self.down, self.lstm = nn.Conv1d(2, 6, 4, stride=4), nn.LSTM(6, 5, batch_first=True)
            self.mix, self.up = nn.Linear(5, 3), nn.ConvTranspose1d(3, 1, 8, stride=4)

        def forward(self, x):
            return self.up(self.mix(self.lstm(self.down(x).transpose(1, 2))[0]).transpose(1, 2))

    model, x = Strided().eval(), np.ones((1, 2, 40), "float32")
    torch.onnx.export(model, torch.tensor(x), tmp_path / "m.onnx", input_names=["x"], dynamo=False)
    in_a_frame = 2 * 6 * 4 + 4 * 5 * (6 + 5) + 5 * 3 + 3 * 8
    for program in (TorchProgram(model), open_file(tmp_path / "m.onnx", "")):
        with program.fresh():
            assert program.products({"x": x}) == 10 * in_a_frame


def test_only_data_passes_with_its_controls_and_says_what_it_does_not_cover():
    result = compare(scan, wrong_if(lambda x: x.shape[1] > 64), data=X, only_data=True)
    assert (result.verdict, result.cases_run) == ("equivalent", 1) and result.resolution
    assert "Not covered: any input that is not in your data" in str(result)


def test_only_data_finds_a_gap_and_keeps_its_smallest_case_in_the_data():
    result = compare(scan, wrong_if(lambda x: True), data=X, only_data=True)
    assert (result.verdict, result.cases_run) == ("different", 1) and "your data" in result.smallest_case.description


def test_only_data_can_pass_on_one_example_of_a_classifier():
    def last(x):
        return scan(x)[:, -1]

    assert compare(last, last, data=X[:1], only_data=True, layout="batch-major").equivalent


def test_only_data_is_inconclusive_where_the_data_could_show_nothing():
    result = compare(scan, scan, data=100 + np.abs(X), only_data=True)
    assert result.verdict == "inconclusive"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"only_data": True}, "--data FILE"), *(({"budget": bad}, "out of range") for bad in (0, float("nan"), "5"))],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        compare(scan, scan, **options)


class Clock:
    """A second passes each time that it is read, so a budget ends at the same call on every machine."""

    now = 0

    def monotonic(self):
        self.now += 1
        return self.now


def under_every_budget(monkeypatch, a, b, **options):
    """The results of runs that were cut short at several places from the start to the very end."""
    monkeypatch.setattr(deadline, "time", clock := Clock())
    whole = compare(a, b, data=X, cases=10, budget=86_400, **options)
    needed = clock.now - 1
    budgets = np.linspace(1, needed, 6).astype(int).tolist()
    return whole, [compare(a, b, data=X, cases=10, budget=budget, **options) for budget in budgets]


def test_a_run_that_is_cut_short_never_passes_and_says_what_it_left_out(monkeypatch):
    def loop(x):
        return x.cumsum(axis=1)

    whole, cut = under_every_budget(monkeypatch, loop, loop)
    assert whole.equivalent and {result.verdict for result in cut} == {"inconclusive"}
    said = [str(result) for result in cut]
    assert all(text.count("ran out") == 1 for text in said)
    assert "Left out: all cases, and the controls." in said[0]
    assert any("generated cases and the controls" in text for text in said)
    assert "Left out: of whole model, the controls." in said[-1]


def test_a_difference_that_was_found_within_the_budget_stands(monkeypatch):
    _, cut = under_every_budget(monkeypatch, scan, wrong_if(lambda x: True))
    assert (cut[0].verdict, cut[-1].verdict) == ("inconclusive", "different")
    assert "the search for a cause" in str(cut[-1])


def test_a_budget_never_blames_b_for_the_noise_of_a(monkeypatch):
    stream = np.random.default_rng(0)
    _, cut = under_every_budget(monkeypatch, lambda x: scan(x) + stream.normal(0, 0.1, x.shape).astype("f"), scan)
    assert {result.verdict for result in cut} == {"inconclusive"}


def test_a_budget_ends_a_call_that_would_take_long(tmp_path):
    Path(tmp_path, "slow.py").write_text("import time\ndef loop(x):\n    time.sleep(1000)\n")
    side, start = f"{tmp_path}/slow.py:loop", time.monotonic()
    result = compare(side, side, data=X, budget=1, timeout=1000)
    assert result.verdict == "inconclusive" and time.monotonic() - start < 500


def test_the_search_for_a_call_ends_and_quotes_no_error_about_a_guess(monkeypatch, tmp_path):
    monkeypatch.setattr(rejections, "MOST_WORK_OF_GUESSING", 0)

    class Fussy(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = nn.Linear(3, 3)

        def forward(self, x):
            return self.mix(x.view(1, 977, 3))

    traced = torch.jit.trace(Fussy(), torch.ones(1, 977, 3))
    with pytest.raises(UsageError, match=f"it rejected {FEWEST_GUESSES} guessed inputs. Give an example") as refusal:
        compare(traced, traced)
    assert "raised" not in str(refusal.value)


def test_an_error_that_every_guess_meets_is_quoted():
    class Broken(nn.Linear):
        def forward(self, x):
            return self.missing(x)

    with pytest.raises(UsageError, match=r"always raised AttributeError.*missing"):
        compare(Broken(3, 3), Broken(3, 3))


class Listener(nn.Module):
    """It has enough weights to make a long example costly."""

    def __init__(self, prepare=lambda x: x, fault=0.0):
        super().__init__()
        torch.manual_seed(0)
        self.spare = nn.Parameter(torch.randn(500, 1000))
        self.gru, self.prepare, self.fault = nn.GRU(2, 4, batch_first=True), prepare, fault

    def forward(self, x):
        return self.gru(self.prepare(x))[0] + self.fault * (x.shape[1] == 600)


LONG_EXAMPLE = np.random.RandomState(0).randn(5, 600, 2).astype("float32")


def bound(model):
    settings = Settings(data=LONG_EXAMPLE)
    return bind([open_program(model, settings), open_program(model, settings)], settings).trial


def test_the_axes_of_a_costly_example_are_learnt_on_short_inputs():
    calls = []
    trial = bound(Listener(lambda x: calls.append(x.shape) or x))
    assert (trial.limits.example, trial.limits.usual) == ({"steps": 600, "batch": 5}, {"steps": 32, "batch": 3})
    assert trial.callings[0].readings[0].axes == Axes(time=1, batch=0)
    # Each side settles on the example, and then runs it. A is also given one more row, and one more step.
    assert sum(shape[1] >= 600 and shape[2] == 2 for shape in calls) <= 8


@pytest.mark.parametrize(
    "prepare",
    [
        lambda x: nn.functional.pad(x, (0, 0, 0, max(0, 100 - x.shape[1]))),
        lambda x: x[:, ::100],
        lambda x: x.unfold(1, 50, 50).mean(-1),
    ],
    ids=["pads", "strides", "refuses"],
)
def test_a_model_that_treats_short_inputs_otherwise_is_tried_at_its_own_length(prepare):
    trial = bound(Listener(prepare))
    assert trial.limits.usual["steps"] == 600
    assert trial.callings[0].readings[0].axes == Axes(time=1, batch=0)


def test_a_costly_example_is_still_compared_whole():
    right = compare(Listener(), Listener(), data=LONG_EXAMPLE, only_data=True)
    assert right.equivalent and right.resolution.planted_in == "recurrent weights"
    assert compare(Listener(), Listener(fault=0.01), data=LONG_EXAMPLE, only_data=True).verdict == "different"


def test_each_value_of_a_large_matrix_is_shaken_and_no_two_rows_alike():
    matrix = np.full((512, 1024), 0.5, "float32")
    noise = Shake(0)(matrix, np.random.default_rng(0)) / matrix - 1
    assert (matrix == 0.5).all() and (noise != 0).mean() > 0.99
    assert np.abs(np.corrcoef(noise) - np.eye(512)).max() < 0.25


def test_a_large_twin_with_a_planted_cause_is_made_once():
    model = Listener()
    model.spare = nn.Parameter(torch.randn(5000, 1000))
    trial, driver = bound(model), Driver(TorchProgram(model))
    calling = replace(trial.callings[0], variant=Variant(departures=(Departure.of("", input_gain=0.5),)))
    request = Request("run", calling, usual_problem(trial), shake=Shake(0))
    driver.run(request)
    tracemalloc.start()
    for _ in range(3):
        driver.run(request)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < model.spare.nbytes
