"""A pass counts if a planted fault would have been caught. Blame counts if A agrees with itself."""

import itertools
import json

import numpy as np
import pytest
import torch
from loops import Net, X, causes, exported, loop, rows
from torch import nn

from rnnparity import check, compare
from rnnparity.cases.case import MODEL, Case
from rnnparity.harness.binding.binding import bind
from rnnparity.harness.opening.programs import open_program
from rnnparity.harness.running.models.controls import Changed, further_cases
from rnnparity.harness.settings import Settings
from rnnparity.reports.result import Resolution

pytestmark = pytest.mark.filterwarnings("ignore")


def test_a_pass_states_a_resolution_that_is_true(cli, tmp_path):
    port = exported(Net().eval(), "m.onnx")
    result = compare(Net(), port, cases=20)
    assert result.resolution.planted_in == "recurrent weights" and result.resolution.share < 1e-3
    assert rows(result, "control: same") == rows(result, "control: changed") == rows(result, "weights") == {"agreed"}

    class Off(Net):
        """The change is in its code, so that only its outputs can show it."""

        def forward(self, x):
            signs = torch.tensor(np.random.RandomState(1).choice([-1.0, 1.0], (21, 7)), dtype=x.dtype)
            weights = {"weight_hh_l0": self.gru.weight_hh_l0 * (1 + result.resolution.share * signs)}
            return self.head(torch.func.functional_call(self.gru, weights, x)[0])

    assert compare(Off(), port, cases=20).verdict == "different"
    done = cli("compare", port, port, "--cases", 10, "--json", "r.json", "--html", "r.html")
    (line,) = (line.strip() for line in done.stdout.splitlines() if "would have been seen" in line)
    assert line in (tmp_path / "r.html").read_text()
    assert json.loads((tmp_path / "r.json").read_text())["resolution"]["share"] > 0


def test_cells_and_check_state_a_resolution_too():
    assert 0 < compare("torch", cell="gru", cases=10).resolution.share < 1e-3
    assert 0 < check(Net(), data=X, cases=10).resolution.share < 1e-3


def test_code_without_weights_is_planted_in_its_earlier_steps():
    assert compare(loop, lambda x: loop(x), data=X, cases=10).resolution.planted_in == "earlier steps"


class _OneStep(nn.Module):
    """Its cell starts from zeros, so its recurrent weights have no effect. Its other layer never runs."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.cell, self.spare = nn.GRUCell(3, 4), nn.LSTM(4, 4)

    def forward(self, x):
        return self.cell(x)


@pytest.mark.parametrize(("model", "data"), [(_OneStep, X[:, 0]), (lambda: lambda x: np.tanh(x), X)])
def test_a_program_without_a_recurrence_needs_only_its_columns(model, data):
    result = compare(model(), model(), data=data, cases=10)
    assert result and result.resolution.planted_in == "columns", result


BLIND = {
    "a constant class": lambda y: (y + torch.tensor([50.0, 0, 0, 0])).argmax(-1),
    "a dead ReLU": lambda y: (y - 40).relu(),
}


@pytest.mark.parametrize("tail", BLIND.values(), ids=BLIND)
def test_a_model_whose_answer_never_varies_is_inconclusive(tail):
    for result in (compare(Net(tail), Net(tail), cases=10), check(Net(tail), data=X, cases=10)):
        assert result.verdict == "inconclusive" and "--data" in result.open_questions[0], result
        assert result.resolution is None


def test_a_recurrence_that_is_drowned_is_inconclusive():
    class Drowned(Net):
        def forward(self, x):
            return (1e-7 * super().forward(x) + x[..., :1] + 3).float()

    result = compare(Drowned().eval(), exported(Drowned().eval(), "m.onnx"), cases=10)
    assert result.verdict == "inconclusive" and "would not have been seen" in str(result), result


def test_a_blind_run_tries_larger_batches_before_it_gives_up():
    def label(y):
        return y[:, -1, 0] > y[:, -1, 0].new_tensor(median)

    median = float(Net()(torch.rand(200, 12, 3) * 3 - 1.5)[:, -1, 0].median())
    result = compare(Net(label), Net(label), cases=10)
    assert result and result.cases_run > 10 and result.resolution.share == 0.05, result


def test_weights_that_no_case_shows_are_compared_by_value():
    def off(y):
        return y[..., :3]

    port = Net(off)
    port.head.weight.data[3] += 1
    result = compare(Net(off), port, cases=10)
    assert (result.verdict, causes(result)) == ("different", ["different-weights"]), result
    assert compare(Net(off), port, cases=10, allow=["different-weights"])


def test_an_original_that_disagrees_with_itself_blames_nobody():
    stream = np.random.default_rng(0)

    def noisy(x):
        return loop(x) + 0.01 * stream.standard_normal((*x.shape[:2], 6), "f")

    result = compare(noisy, loop, data=X, cases=10)
    assert (result.verdict, result.causes) == ("inconclusive", []), result
    assert "noisy does not agree with a second call of itself" in result.open_questions[0]
    assert causes(compare(loop, noisy, data=X, cases=10)) == ["nondeterministic"]


def _sampled(scale):
    return Net(lambda y: y + scale * torch.randn_like(y))


def test_a_model_that_samples_is_compared_under_one_seed():
    a, b, faulty = _sampled(1.0), _sampled(1.0), _sampled(1.01)
    np.random.seed(1)
    before = torch.get_rng_state(), np.random.get_state()[1].copy()
    assert compare(a, b, cases=10)
    assert torch.equal(before[0], torch.get_rng_state()) and np.array_equal(before[1], np.random.get_state()[1])
    result = compare(a, faulty, cases=10)
    assert (result.verdict, result.causes) == ("different", []), result
    assert causes(check(a, data=X, cases=10)) == ["nondeterministic"]


def test_samplers_that_no_seed_makes_alike_are_a_question():
    result = compare(_sampled(1.0), exported(_sampled(1.0).eval(), "m.onnx"), cases=10)
    assert result.verdict == "inconclusive" and "both draw random numbers" in str(result), result


def test_an_object_is_reset_where_it_has_a_way():
    class Streamer:
        def __init__(self, level):
            self.level = level

        def reset_state(self):
            self.level = 0.0

        def __call__(self, x):
            self.level = 0.5 * self.level + x.mean()
            return loop(x) + self.level

    used = Streamer(3.0)
    assert compare(Streamer(0.0), used, data=X, cases=10)
    assert used.level == 3.0


class _Columns:
    """A random recurrence whose output has columns of very different sizes, constants and saturation."""

    FAULTS = ("negated", "a hundredth more", "another column", "one step late", "its first value", "shifted")

    def __init__(self, seed):
        stream = self.stream = np.random.RandomState(seed)
        features, units, width = stream.randint(2, 6), stream.randint(4, 9), stream.randint(3, 8)
        self.w, self.u = stream.randn(features, units).astype("f"), (stream.randn(units, units) / 4).astype("f")
        self.head = stream.randn(units, width).astype("f")
        self.scales = (10.0 ** stream.uniform(-6, 6, width)).astype("f")
        self.kinds = stream.choice(["plain", "plain", "offset", "constant", "sigmoid", "saturated"], width)
        self.column = stream.randint(width)
        if self.kinds[self.column] == "constant":
            self.kinds[self.column] = "plain"
        self.order, self.out_order = (list(itertools.permutations(range(3)))[k] for k in stream.randint(6, size=2))
        self.data = stream.randn(stream.randint(2, 6), stream.randint(4, 10), features).transpose(self.order)

    def form(self, other_order_of_sums=False, fault=None):
        def run(x):
            x = x.transpose(np.argsort(self.order))
            state, states = np.zeros((len(x), len(self.u)), x.dtype), []
            for step in range(x.shape[1]):
                if other_order_of_sums:
                    state = np.tanh(np.hstack([state, x[:, step]]) @ np.vstack([self.u, self.w]))
                else:
                    state = np.tanh(x[:, step] @ self.w + state @ self.u)
                states.append(state)
            y = np.stack(states, axis=1) @ self.head
            if fault:
                y[..., self.column] = self._faulty(y, fault)
            columns = [self._finished(y[..., k], kind, self.scales[k]) for k, kind in enumerate(self.kinds)]
            return np.stack(columns, axis=-1).transpose(self.out_order)

        return run

    def _faulty(self, y, fault):
        column = y[..., self.column]
        return {
            "negated": -column,
            "a hundredth more": 1.01 * column,
            "another column": y[..., self.column - 1],
            "one step late": np.roll(column, 1, axis=1),
            "its first value": column[:, :1] + 0 * column,
            "shifted": column + 0.02,
        }[fault]

    @staticmethod
    def _finished(column, kind, scale):
        return {
            "plain": scale * column,
            "offset": scale * (column + 30),
            "constant": np.full_like(column, -1e9),
            "sigmoid": scale / (1 + np.exp(-column)),
            "saturated": scale / (1 + np.exp(18 - column)),
        }[kind]


@pytest.mark.parametrize("seed", range(40))
def test_one_changed_column_never_passes_and_a_right_program_is_never_blamed(seed):
    program = _Columns(seed)
    right = compare(program.form(), program.form(other_order_of_sums=True), data=program.data, cases=10)
    assert right.verdict == "equivalent", str(right)
    fault = program.stream.choice(program.FAULTS)
    faulty = compare(program.form(), program.form(True, fault), data=program.data, cases=10)
    assert faulty.verdict in ("different", "inconclusive"), (fault, program.kinds, program.scales, str(faulty))


def test_a_recurrence_along_an_axis_that_the_example_keeps_at_one_is_found_in_a_short_run():
    class AlongTheLastAxis(Net):
        chunk = 10_000

        def forward(self, x):
            frames = x.flatten(0, 1)[..., None].expand(-1, -1, 3)
            return torch.cat([self.gru(part)[0] for part in frames.split(self.chunk, 1)], 1).mean((1, 2))

    class Forgetful(AlongTheLastAxis):
        chunk = 16

    data = X[..., :1]
    assert compare(AlongTheLastAxis(), AlongTheLastAxis(), data=data, cases=10).resolution.share
    assert compare(AlongTheLastAxis(), Forgetful(), data=data, cases=10).verdict == "different"


def test_a_small_column_of_a_flattened_output_is_judged_by_its_own_size():
    def flattened(x, factor=1):
        return (loop(x)[..., :3] * np.array([1e6, 1e6, 1e-6 * factor], x.dtype)).reshape(-1, 3)

    assert compare(flattened, lambda x: flattened(x), data=X, cases=10)
    assert compare(flattened, lambda x: flattened(x, 1.01), data=X, cases=10).verdict == "different"


def test_a_planted_fault_is_not_taken_for_the_noise_of_a_narrow_type():
    from onnxruntime.quantization import QuantType, quantize_dynamic

    class Unrolled(nn.Module):
        """No reader finds a recurrent layer in its export."""

        def __init__(self):
            super().__init__()
            torch.manual_seed(0)
            self.mix = nn.Linear(3 + 16, 16)

        def forward(self, x):
            state = torch.zeros(len(x), 16)
            for step in x.unbind(1):
                state = (2 * self.mix(torch.cat([step, state], 1))).tanh()
            return state

    exported(Unrolled().eval(), "float.onnx", free={"x": {0: "batch"}})
    quantize_dynamic("float.onnx", "int8.onnx", weight_type=QuantType.QUInt8)
    result = compare("float.onnx", "int8.onnx", allow=["reduced-precision"], cases=10)
    assert result and result.resolution.planted_in == "earlier steps", result


def test_weights_that_are_allowed_to_differ_vouch_for_no_blind_column():
    def with_a_blind_output(y):
        return y[..., :3], 100 + 0.1 * y[..., 3:]

    options = {"data": X, "cases": 10, "allow": ["reduced-precision", "different-weights"]}
    port = Net(with_a_blind_output).half()
    result = compare(Net(with_a_blind_output), port, **options)
    assert result and "only the equal weights" in str(result), str(result)
    port.head.weight.data[3] += 0.05
    result = compare(Net(with_a_blind_output), port, **options)
    assert result.verdict == "inconclusive" and "only the equal weights" not in str(result), str(result)


def test_a_blind_run_goes_on_to_the_far_lengths_and_batches_that_it_has_not_tried():
    side = open_program(Net().eval(), Settings())
    trial = bind([side, side], Settings()).trial
    tried, *others = trial.far
    control = Changed([], Resolution(planted_in="columns"))
    assert others and further_cases(trial, control, [Case(MODEL, 4, 2), tried], 0) == others


def test_the_control_names_the_weights_that_it_found_to_have_no_effect():
    class Unused(nn.Module):
        def __init__(self):
            super().__init__()
            torch.manual_seed(0)
            self.head, self.spare = nn.Linear(3, 4), nn.GRU(4, 4)

        def forward(self, x):
            return self.head(x)

    result = compare(Unused(), Unused().half(), data=X, cases=10, allow=["reduced-precision"])
    (reason,) = (row.reason for row in result.sections[0].ledger if row.check == "control: changed")
    assert reason.startswith("no output depends on the recurrent weights"), result
