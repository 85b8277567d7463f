"""No failure turns into a pass, and none of A's turns into blame for B."""

import numpy as np
import pytest
import torch
from loops import Net, X, causes, exported, loop, rows

from rnnparity import compare

pytestmark = pytest.mark.filterwarnings("ignore")


class _WithBackward(torch.autograd.Function):
    """The identity, with any backward pass."""

    @staticmethod
    def forward(context, y, backward):
        context.change = backward
        return y.clone()

    @staticmethod
    def backward(context, gradient):
        return context.change(gradient), None


def with_backward(backward):
    return Net(lambda y: _WithBackward.apply(y, backward))


def _unwritten(gradient):
    raise NotImplementedError("no backward kernel yet")


@pytest.mark.parametrize("port", [with_backward(_unwritten), Net(torch.Tensor.detach)], ids=["raises", "detached"])
def test_a_port_without_gradients_differs_unless_that_is_allowed(port):
    result = compare(Net(), port, cases=10)
    assert (result.verdict, causes(result)) == ("different", ["backward-only"]), result
    assert compare(Net(), port, cases=10, allow=["backward-only"])


def test_the_error_of_a_backward_pass_is_shown():
    assert "no backward kernel yet" in str(compare(Net(), with_backward(_unwritten), cases=10))


def test_a_wrapper_that_computes_outside_torch_has_lost_no_gradient():
    result = compare(Net(), Net(lambda y: torch.from_numpy(y.detach().numpy())), cases=10)
    assert result and "gradients" in result.sections[0].not_covered, result


@pytest.mark.parametrize("wrong", [np.nan, 1.5])
def test_a_gradient_that_is_wrong_only_on_the_data_differs(wrong):
    class OnData(Net):
        def forward(self, x):
            factor = wrong if x.shape == X.shape and float(x[0, 0, 0]) == X[0, 0, 0] else 1.0
            return _WithBackward.apply(super().forward(x), lambda gradient: factor * gradient)

    result = compare(Net(), OnData(), data=X, cases=10)
    assert (result.verdict, causes(result)) == ("different", ["backward-only"]), result


def test_gradients_at_a_kink_are_excused_by_a_row_that_says_so():
    def clipped(x):
        return torch.relu(x).cumsum(1)

    def by_maximum(x):
        return torch.maximum(x, torch.zeros(())).cumsum(1)  # its slope at 0 is a half

    result = compare(clipped, by_maximum, data=torch.tensor(np.where(X > 1, 0, X)), cases=10)
    assert result and "excused" in rows(result, "gradients") and "kink" in str(result), result


def test_an_output_that_is_named_like_a_gradient_is_an_output():
    result = compare(lambda x: {"y": loop(x), "d_y": loop(x)}, lambda x: {"y": loop(x), "d_y": -loop(x)}, data=X)
    assert result.verdict == "different" and "backward-only" not in causes(result), result


def _in_a_buffer(x):
    buffer = np.empty((len(x), 12, 3), x.dtype)
    buffer[:, : x.shape[1]] = x
    return loop(buffer[:, : x.shape[1]])


def _in_chunks(x):
    return loop(x.reshape(len(x), -1, 4, 3).reshape(x.shape))


def _wrapping_its_error(x):
    try:
        return _in_a_buffer(x)
    except ValueError as error:
        raise ValueError("the kernel failed") from error


@pytest.mark.parametrize("port", [_in_a_buffer, _in_chunks, _wrapping_its_error])
def test_a_library_s_error_in_b_is_a_difference(port):
    result = compare(loop, port, data=X, cases=20)
    assert result.verdict == "different" and "ValueError" in str(result), result


def _asserting(x):
    assert x.shape[1] % 4 == 0
    return loop(x)


def _raising(x):
    if x.shape[1] > 12:
        raise RuntimeError("at most 12 steps")
    return loop(x)


@pytest.mark.parametrize(
    ("port", "limit"), [(_asserting, "steps other than a multiple of 4"), (_raising, "steps > 12")]
)
def test_b_s_own_source_declares_a_limit(port, limit):
    result = compare(loop, port, data=X, cases=30)
    assert result and limit in result.sections[0].not_covered, result


def test_cases_that_a_refuses_count_against_a_pass():
    def on_its_data_alone(x):
        assert np.isin(x, X).all()
        return loop(x)

    result = compare(on_its_data_alone, loop, data=X, cases=20)
    assert result.verdict == "inconclusive" and "Too few cases count" in str(result), result
    assert result.sections[0].unjudged == 20


def _softmax_average(x):
    return (np.exp(x) * x).cumsum(1) / np.exp(x).cumsum(1)


def _softmax_average_in_float64(x):
    return _softmax_average(x.astype(np.float64)).astype(x.dtype)


def test_a_case_on_which_a_overflows_is_no_case_and_one_on_which_b_does_is():
    result = compare(_softmax_average, _softmax_average_in_float64, data=X, cases=20)
    assert result and "unjudged" in rows(result, "outputs"), result
    result = compare(_softmax_average_in_float64, _softmax_average, data=X, cases=20)
    (cause,) = result.causes
    assert cause.side == result.sides[1].name and "overflows in its own precision" in cause.summary


def _chaotic(x, joined=False):
    stream = np.random.RandomState(0)
    w, u = (0.1 * stream.randn(3, 40)).astype("f"), (0.6 * stream.randn(40, 40)).astype("f")
    state = np.zeros((len(x), 40), x.dtype)
    for step in range(x.shape[1]):
        summed = np.hstack([x[:, step], state]) @ np.vstack([w, u]) if joined else x[:, step] @ w + state @ u
        state = np.tanh(summed)
    return state


def test_chaotic_data_is_judged_in_pieces():
    data = np.random.RandomState(1).randn(4, 150, 3).astype("f")
    result = compare(_chaotic, lambda x: _chaotic(x, joined=True), data=data, cases=20)
    assert result and "in pieces of" in str(result), result
    data[:, 140] = 7  # no generated case has this value, and the data's beginning does not

    def blind_to_sevens(x):
        return _chaotic(np.where(x == 7, 0, x), joined=True)

    assert compare(_chaotic, blind_to_sevens, data=data, cases=20).verdict == "different"


def test_chaos_does_not_hide_a_port_that_stops_answering():
    data = np.random.RandomState(1).randn(4, 150, 3).astype("f")
    result = compare(_chaotic, lambda x: _chaotic(x) * (x.shape[1] != 150), data=data, cases=10)
    assert result.verdict == "different", result


def test_values_that_rounding_decides_are_reported_and_may_not_be_nan():
    def partly(x, joined=False):
        return np.concatenate([np.tile(loop(x)[:, -1], 10), _chaotic(x, joined)], axis=1)

    def with_nan(x):
        return np.where((np.arange(100) > 60) & (x.shape[1] > 200), np.nan, partly(x, joined=True))

    assert "rounding decides some values" in str(compare(partly, lambda x: partly(x, joined=True), data=X, cases=10))
    assert compare(partly, with_nan, data=X, cases=10).verdict == "different"


def test_a_softmax_does_not_make_a_chaotic_state_tame():
    model = Net(lambda y: (6 * y[:, -1]).softmax(-1))
    model.gru = torch.nn.GRU(3, 48, batch_first=True)
    model.head = torch.nn.Linear(48, 12)
    model.gru.weight_hh_l0.data *= 30
    result = compare(model.eval(), exported(model, "m.onnx"), cases=50)
    assert result.verdict != "different" and result.sections[0].chaotic, result


def test_a_wrong_shape_is_given_as_the_models_return_it():
    result = compare(lambda x: loop(x).reshape(len(x), -1, 2, 3), lambda x: loop(x)[..., :4], data=X, cases=10)
    assert "with the shape [1, 1, 4], not [1, 1, 2, 3]" in result.smallest_case.finding, result


def test_a_long_list_of_outputs_takes_a_few_lines():
    def listed(x):
        return [loop(x)[:, -1] + shift for shift in range(64)]

    text = str(compare(listed, lambda x: listed(x), data=X, cases=10))
    assert "62 more like it" in text and len(text.splitlines()) < 15


def test_a_chunk_boundary_is_the_smallest_size_whose_multiples_agree():
    def ragged(x):
        # The fault of a last chunk that is not full grows with the length, so it is faint at first.
        fault = 1e-7 * (x.shape[1] / 9) ** 4 * bool(x.shape[1] % 8)
        return loop(x) * x.dtype.type(1 + min(fault, 0.1))

    result = compare(loop, ragged, data=X)
    assert [(cause.id, cause.value) for cause in result.causes] == [("chunk-boundary", 8)], result


@pytest.mark.parametrize("blank", [-1.0, 0.25])
def test_padding_that_a_model_knows_by_its_value_is_not_taken_for_chaos(blank):
    class Masking(Net):
        def forward(self, x):
            return super().forward(torch.where(x == blank, 0, x))

    data = np.where(np.arange(12)[:, None] < 8, X, np.float32(blank))
    assert compare(Masking(), Net(), data=data, cases=10).verdict == "different"
