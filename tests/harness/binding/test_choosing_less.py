"""No verdict rests on which axis is time, on what lengths are called, or on an input that only B asks for."""

import numpy as np
import pytest
import torch
from loops import Net, X, causes, exported, loop
from torch import nn

from rnnparity import check, compare
from rnnparity.cases.case import parse_id

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("axis", range(4))
def test_a_fault_past_a_hundred_places_is_found_on_any_axis(axis):
    def summed(x):
        for each in range(x.ndim):
            x = np.tanh(x + 0.5 * np.roll(x, 1, each))
        return x

    def forgetful(x):
        return summed(x) * (x.shape[axis] < 100)

    data = np.random.RandomState(0).randn(2, 3, 4, 5).astype("f")
    result = compare(summed, forgetful, data=data)
    assert result.verdict == "different", result
    assert compare(summed, forgetful, data=data, case=result.smallest_case.id).verdict == "different"


def test_a_case_id_keeps_its_further_axis():
    assert parse_id("c1.model.float32.t3b2a1x129.s9").id == "c1.model.float32.t3b2a1x129.s9"


def test_a_cheap_model_meets_several_thousand_steps_and_a_quadratic_one_does_not():
    assert compare(loop, lambda x: loop(x) * (x.shape[1] < 2500), data=X).verdict == "different"
    lengths = []

    def attention(x):
        lengths.append(x.shape[1])
        return np.tanh(x[:, None, :, None] * x[:, :, None, :, None]).mean((2, 3))

    assert compare(attention, lambda x: attention(x), data=X, cases=50)
    assert 513 <= max(lengths) < 3000


def test_the_steps_may_come_after_the_channels():
    def decayed(x):
        return np.stack([(x[..., : t + 1] * 0.9 ** np.arange(t, -1, -1)).sum(-1) for t in range(x.shape[-1])], -1)

    result = compare(decayed, lambda x: decayed(x), data=X, cases=10)
    assert result.binding[0].shape == ["batch", "any", "steps"]


def _pooled(x, mask):
    return (loop(x) * mask[..., None]).sum(1)


def test_a_mask_is_also_tried_on_the_left():
    def as_lengths(x, mask):
        return _pooled(x, np.arange(x.shape[1]) < mask.sum(1, keepdims=True))

    data = {"x": X, "mask": np.arange(12) < np.array([12, 3, 7, 9, 1])[:, None]}
    result = compare(_pooled, as_lengths, data=data, cases=20)
    assert result.verdict == "different" and "on the left" in result.smallest_case.description, result
    right = compare(_pooled, lambda x, mask: _pooled(x, mask), data=data, cases=20)
    assert right and "padding on the left" not in right.sections[0].not_covered


class _Packed(Net):
    def forward(self, x, k):
        packed = nn.utils.rnn.pack_padded_sequence(x, k, batch_first=True, enforce_sorted=False)
        return self.head(self.gru(packed)[1][0])


class _PackedLstm(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.lstm = nn.LSTM(3, 5, batch_first=True)

    def forward(self, x, k):
        return self.lstm(nn.utils.rnn.pack_padded_sequence(x, k, batch_first=True, enforce_sorted=False))[1][0][0]


@pytest.mark.parametrize("model", [_Packed, _PackedLstm])
@pytest.mark.parametrize("lengths", [[12] * 5, [4, 9, 2, 7, 5]])
def test_a_packed_model_is_given_only_what_fits(model, lengths):
    result = compare(model(), model(), data={"x": X, "k": np.array(lengths)}, cases=20)
    assert result and [link.role for link in result.binding[:2]] == ["values", "lengths"], result
    assert result.binding[0].shape == ["batch", "steps", 3]
    assert "lstm" not in vars(torch._VF)


def test_check_finds_lengths_under_any_name_though_the_model_reads_past_them():
    def backwards(x, n):
        return _pooled(x[:, ::-1] + 1, (np.arange(x.shape[1]) < n[:, None])[:, ::-1])

    result = check(backwards, data={"x": X, "n": np.array([10, 3, 7, 9, 1])}, cases=10)
    assert causes(result) == ["lengths-ignored"], result


class _WithState(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.lstm = nn.LSTM(3, 5, batch_first=True)

    def forward(self, x, state=None):
        return self.lstm(x, state)[0]


@pytest.mark.parametrize(("order", "verdict"), [(1, "equivalent"), (-1, "different")])
def test_a_state_that_only_b_asks_for_is_varied_if_a_takes_one(order, verdict):
    class Port(_WithState):
        def forward(self, x, c0, h0):
            return super().forward(x, (h0, c0)[::order])

    inputs = {"x": torch.tensor(X), "c0": torch.zeros(1, 5, 5), "h0": torch.zeros(1, 5, 5)}
    free = {"x": {0: "batch", 1: "steps"}, "h0": {1: "batch"}, "c0": {1: "batch"}}
    result = compare(_WithState(), exported(Port().eval(), "m.onnx", inputs, free), cases=10)
    assert result.verdict == verdict, result


def test_outputs_are_paired_by_value_where_names_do_not_tell_and_may_repeat():
    def named(x):
        return {"states": loop(x), "squares": loop(x) ** 2, "again": loop(x)}

    assert compare(named, lambda x: (loop(x) ** 2, loop(x)), data=X, cases=10)
    exchanged = compare(lambda x: (loop(x), loop(x) ** 2), lambda x: (loop(x) ** 2, loop(x)), data=X, cases=10)
    assert exchanged.verdict == "different"


def test_a_final_state_as_wide_as_the_fixed_steps_is_paired():
    torch.manual_seed(0)
    layer, x = nn.GRU(6, 6).eval(), torch.randn(6, 6)
    torch.onnx.export(layer, (x,), "m.onnx", dynamo=False)
    assert compare(layer, "m.onnx", data=x, cases=10)


def test_a_report_of_a_difference_says_what_was_guessed():
    result = compare(loop, lambda x: -loop(x), data=X, cases=10)
    assert "Axis 1 of x was guessed to be its steps" in str(result)
    assert "guessed" not in str(compare(loop, lambda x: -loop(x), data=X, cases=10, layout="batch-major"))


def test_a_quantised_input_is_given_only_values_that_it_can_hold():
    from onnxruntime.quantization import CalibrationDataReader, quantize_static

    class Reader(CalibrationDataReader):
        batches = iter([{"x": np.random.RandomState(0).rand(64, 12, 3).astype("f")}])

        def get_next(self):
            return next(self.batches, None)

    torch.manual_seed(0)
    exported(nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 4)).eval(), "float.onnx")
    quantize_static("float.onnx", "int8.onnx", Reader(), reduce_range=True)
    assert compare("float.onnx", "int8.onnx", allow=["reduced-precision"], cases=10)


def test_a_cell_and_its_export_without_names_are_fed_back_alike():
    class Cell(nn.Module):
        def __init__(self):
            super().__init__()
            torch.manual_seed(0)
            self.mix = nn.Linear(12, 4)

        def forward(self, x, parent_h, sibling_state):
            mixed = self.mix(torch.cat([x, parent_h, sibling_state], 1))
            return mixed.sigmoid(), mixed.tanh()

    inputs = tuple(torch.rand(3, 4, 4))
    torch.onnx.export(Cell().eval(), inputs, "m.onnx", dynamo=False)
    assert compare(Cell(), "m.onnx", data=inputs, cases=10)


class _Positionwise(nn.Module):
    """A cell that works on every place of its input alike."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.w, self.u = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x, hidden):
        return self.w(x.relu()).tanh() + self.u(hidden)


def test_an_input_with_free_steps_is_no_state_beside_an_export_of_fixed_size():
    inputs = tuple(torch.rand(2, 4, 4, 4))
    torch.onnx.export(_Positionwise().eval(), inputs, "m.onnx", input_names=["x", "hidden"], dynamo=False)
    assert compare(_Positionwise(), "m.onnx", data=inputs, cases=10)


def test_names_that_the_exporter_made_up_pair_nothing():
    inputs = tuple(torch.rand(2, 4, 4, 4))
    torch.onnx.export(_Positionwise().eval(), inputs, "m.onnx", input_names=["x.1", "x"], dynamo=False)
    assert compare(_Positionwise(), "m.onnx", data=inputs, cases=10)


def test_ids_that_the_model_makes_of_fractions_are_taken():
    class Bucketed(Net):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(9, 3)

        def forward(self, x):
            return super().forward(self.table(x.long()))

    inputs = {"x": 9 * torch.rand(4, 6)}
    assert compare(Bucketed(), exported(Bucketed().eval(), "m.onnx", inputs), data=inputs, cases=10)


def test_rows_that_must_be_as_many_as_another_axis_keep_their_number():
    def crossed(x):
        return x * x[:, 0, 0][None, :, None] + x.transpose(1, 0, 2)

    assert compare(crossed, lambda x: crossed(x), data=X[:4, :4], cases=10)


def test_a_cell_that_returns_its_state_twice_is_fed_back_as_its_export_is():
    class Cell(nn.Module):
        def __init__(self):
            super().__init__()
            torch.manual_seed(0)
            self.cell = nn.LSTMCell(4, 4)

        def forward(self, x, hidden):
            h, c = self.cell(x, hidden)
            return h, (h, c)

    x, h, c = torch.rand(3, 4, 4)
    torch.onnx.export(Cell().eval(), (x, (h, c)), "m.onnx", dynamo=False)
    assert compare(Cell(), "m.onnx", data=(x, (h, c)), cases=10)
