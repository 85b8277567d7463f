"""The rules that pair inputs, fill arguments and pair outputs, without running anything."""

import numpy as np
import pytest

from rnnparity.cases.models.inputs import Axes, ModelInput
from rnnparity.harness.binding.arguments import fillings
from rnnparity.harness.binding.outputs import Output, find_state, output_axes, pair_outputs
from rnnparity.harness.binding.parameters import counterparts
from rnnparity.harness.binding.placement import fixed_sizes, order_for
from rnnparity.harness.binding.slots import pair_inputs, with_data
from rnnparity.implementations.programs.program import Description, TensorSpec


def code(*names):
    return Description(tuple(TensorSpec(name.rstrip("?"), optional=name.endswith("?")) for name in names))


def file(ordered=True, **shapes):
    specs = (TensorSpec(name, "int64" if len(shape) == 1 else "float32", shape) for name, shape in shapes.items())
    return Description(tuple(specs), ordered=ordered)


def names(slots):
    return [tuple(spec and spec.name for spec in slot.specs) for slot in slots]


X, H, N = ("", "", 6), (1, "", 8), ("",)


@pytest.mark.parametrize(
    ("a", "b", "told", "pairs"),
    [
        (code("x", "h"), file(h=H, x=X), [], [("x", "x"), ("h", "h")]),
        (code("x", "h"), file(h=H, x=X), [("x", "h")], [("x", "h"), ("h", "x")]),
        (code("target", "memory", "n"), file(i=X, j=X, k=N), [], [("target", "i"), ("memory", "j"), ("n", "k")]),
        (code("x", "lengths?"), file(audio=X, seq_len=N), [], [("x", "audio"), ("lengths", "seq_len")]),
        (code("x", "hx?"), file(audio=X, h0=H), [], [("x", "audio"), ("hx", None), (None, "h0")]),
        (file(x=X, s=("", 2)), file(False, a=("", 2), b=X), [], [("x", "b"), ("s", "a")]),
        (file(x=X), file(frame=(1, 6), state=H), [], [("x", "frame"), (None, "state")]),
        (code("x", "lengths"), code("x", "mask"), [], [("x", "x"), ("lengths", None), (None, "mask")]),
    ],
)
def test_inputs_are_paired(a, b, told, pairs):
    assert names(pair_inputs([a, b], told)) == pairs


def test_data_goes_by_name_then_by_order_and_never_fills_an_optional_input_unasked():
    arrays = {name: np.zeros(1) for name in ("labels", "audio", "gain", "spare")}
    slots, unused = with_data(pair_inputs([code("x", "gain", "hx?")], []), arrays)
    assert ([slot.source for slot in slots], unused) == (["audio", "gain"], ["labels", "spare"])


@pytest.mark.parametrize(
    ("arguments", "arrays", "paths"),
    [
        (("x", "state"), ["x", "state.0", "state.1"], [("x",), ("state", 0), ("state", 1)]),
        (("x", "state"), ["#0", "#1.h"], [("x",), ("state", "h")]),
        (("x", "hx?"), ["x", "h", "c"], [("x",), ("hx", 0), ("hx", 1)]),
        (("obs", "state"), ["see", "hear", "h", "c"], [("obs", "see"), ("obs", "hear"), ("state", 0), ("state", 1)]),
        (("batch",), ["batch_x"], [("batch", "x")]),
    ],
)
def test_arrays_fill_the_trees_of_arguments_among_the_first_ways_tried(arguments, arrays, paths):
    ways = list(fillings(code(*arguments).inputs, arrays, False))[:5]
    assert paths in [[spec.path or (spec.name,) for spec in way] for way in ways]


@pytest.mark.parametrize(
    ("declared", "order", "fixed"),
    [
        (("", "", 6), (0, 1, 2), {}),
        ((1, 1, 6), (0, 1, 2), {"batch": 1, "steps": 1}),
        ((1, 6), (0, 2), {"batch": 1, "steps": 1}),
        ((1, 6, 9), (0, 2, 1), {"batch": 1, "steps": 9}),
        ((9, 4, 6), (1, 0, 2), {"batch": 4, "steps": 9}),
        (("", "", 7), (0, 1, 2), None),
    ],
)
def test_b_has_the_axes_as_a_does_unless_its_sizes_say_otherwise(declared, order, fixed):
    one = ModelInput("x", "values", ("batch", "steps", 6))
    found = order_for(declared, one, {"batch": 4, "steps": 9})
    if fixed is None:
        assert found != order
    else:
        assert (found, fixed_sizes(declared, one, found)) == (order, fixed)


def outputs(**values):
    return [Output(name, Axes(), np.full(3, value)) for name, value in values.items()]


@pytest.mark.parametrize(
    ("a", "b", "ordered", "partners"),
    [
        ({"mean": 1, "spread": 2}, {"spread": 1, "mean": 2}, (True, False), ["mean", "spread"]),
        ({"dense_1": 1, "dense_2": 2}, {"dense_2": 1, "dense_3": 2}, (True, True), ["dense_2", "dense_3"]),
        ({"h": 1, "c": 2}, {"output_0": 2, "output_1": 1}, (True, True), ["output_0", "output_1"]),
        ({"h": 1, "c": 2}, {"output_0": 2, "output_1": 1}, (True, False), ["output_1", "output_0"]),
    ],
)
def test_values_pair_outputs_only_where_neither_names_nor_order_can(a, b, ordered, partners):
    assert [one.name for _, one in pair_outputs([outputs(**a), outputs(**b)], [], ordered)] == partners


def test_an_output_that_fits_a_further_input_is_its_state():
    h = np.zeros((1, 2, 8))
    returned = {"y": np.zeros((2, 5, 3)), "c_next": h, "h_next": h}
    assert find_state({"h": h, "c": h, "gain": np.zeros(2)}, returned, []) == {"h": "h_next", "c": "c_next"}


def test_an_axis_that_follows_both_sizes_has_no_role():
    def returned(steps, batch):
        return {"y": np.zeros((steps, batch, 4)), "flat": np.zeros((steps * batch, 4))}

    resized = {"batch": returned(4, 5), "time": returned(8, 4)}
    found = output_axes(returned(4, 4), resized, {"batch": 4, "time": 4}, Axes(1, 0))
    assert found == {"y": Axes(0, 1), "flat": Axes()}


def test_weights_are_matched_by_value_through_transposes_splits_and_other_orders():
    stream = np.random.RandomState(0)
    w, r, b = (stream.randn(*shape).astype("f") for shape in ((6, 4), (9, 3), (6,)))
    a = {"w": w, "r": r, "b": b, "ones": np.ones(4, "f")}
    other = {"kernel": w.T.copy(), "top": r[3:][::-1], "rest": r[:3], "bias": b + 1, "gamma": np.ones(4, "f")}
    found = counterparts(a, other)
    for own, its in zip(*found.picks):
        assert np.array_equal(a[own.name].ravel()[own.places], other[its.name].ravel()[its.places])
    assert (sum(len(pick.places) for pick in found.picks[0]), found.missing) == (24 + 27, (["b"], ["bias"]))
