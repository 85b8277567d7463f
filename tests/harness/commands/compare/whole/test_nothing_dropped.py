"""Whatever the user gave is run and compared, or the verdict is no pass."""

import importlib
import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import zoo
from onnx import TensorProto, helper
from torch import nn
from trained import GROUP, cause_ids
from zoo import export, made

from rnnparity.harness import UsageError, check, compare

pytestmark = [GROUP, pytest.mark.filterwarnings("ignore")]
X = torch.randn(3, 5, 7, generator=torch.Generator().manual_seed(0))


def gru(wiring=None):
    return made("gru", wiring).model


@pytest.mark.parametrize("options", [{}, {"dtype": "float32"}, {"cell": "gru"}, {"pin": {"hidden": 20}}])
def test_two_modules_run_whole_without_data_whatever_the_options(options):
    result = compare(gru(), gru(lambda n, x: -zoo.every(n, x)), cases=10, **options)
    assert (result.verdict, result.scope) == ("different", "whole")


def test_models_that_cannot_run_whole_are_inconclusive_with_their_layers_shown():
    def picky(n, x):
        return zoo.every(n, x.reshape(11, 13, 7))

    result = compare(gru(picky), gru(picky), cases=10)
    assert (result.verdict, [section.verdict for section in result.sections]) == ("inconclusive", ["equivalent"])
    assert all(text in result.partial for text in ("It is not known how to call", "guessed inputs", "--data"))
    assert compare(gru(picky), gru(picky), cases=10, scope="layers").headline == "layers equivalent"
    assert compare(gru(picky), gru(picky), cases=10, data=torch.randn(11, 13, 7)).headline == "equivalent"


def test_a_class_that_needs_arguments_is_to_be_built_in_a_function():
    with pytest.raises(UsageError, match=r"constructor needs wiring.*in a function"):
        compare(zoo.Net, export(made("gru"), "b.onnx"), data=X)


def test_an_output_that_one_side_lacks_is_inconclusive_until_an_option_settles_it():
    both = gru(lambda n, x: (zoo.every(n, x), n.rnn(x)[1]))
    for sides in ((both, gru()), (gru(), both)):
        result = compare(*sides, data=X, cases=10)
        assert (result.verdict, "--bind output.1=ignored" in str(result)) == ("inconclusive", True)
    assert compare(both, gru(), data=X, cases=10, bind={"output.1": "ignored"}).equivalent


def with_a_sequence(operator):
    model = onnx.load(export(made("gru"), "m.onnx"))
    name = model.graph.output.pop().name
    model.graph.node.append(helper.make_node("SplitToSequence", [name], ["steps"], axis=1))
    model.graph.node.append(helper.make_node("Constant", [], ["end"], value_int=-1))
    model.graph.node.append(helper.make_node("SequenceAt", ["steps", "end"], ["last"]))
    model.graph.node.append(helper.make_node(operator, ["last"], ["more"]))
    model.graph.node.append(helper.make_node("SequenceInsert", ["steps", "more"], ["all"]))
    model.graph.output.append(helper.make_tensor_sequence_value_info("all", TensorProto.FLOAT, None))
    return model


def test_every_element_of_an_onnx_sequence_is_compared():
    assert compare(with_a_sequence("Identity"), with_a_sequence("Identity"), cases=10).equivalent
    longer = {"cases": 10, "pin": {"steps": 30}}
    assert compare(with_a_sequence("Identity"), with_a_sequence("Neg"), **longer).verdict == "different"


def test_a_nan_in_the_data_is_run_as_it_is():
    x = X.clone()
    x[1, 3, 2] = torch.nan
    assert compare(gru(), gru(), data=x, cases=10).equivalent
    assert compare(gru(), gru(lambda n, x: zoo.every(n, x.nan_to_num())), data=x, cases=10).verdict == "different"


class ByHand(nn.Module):
    """A GRU whose weights lie gate by gate, and transposed."""

    def __init__(self, layer, halved):
        super().__init__()
        self.halved = halved
        self.w, self.r, self.b, self.c = (
            nn.ParameterList(part.detach().t().clone() for part in weight.chunk(3)) for weight in layer.parameters()
        )

    def forward(self, x):
        h, steps = x.new_zeros(len(x), 20), []
        r = [(one + one.detach()) / 2 if self.halved else one for one in self.r]
        for t in range(x.shape[1]):
            reset, keep = ((x[:, t] @ self.w[k] + self.b[k] + h @ r[k] + self.c[k]).sigmoid() for k in (0, 1))
            new = (x[:, t] @ self.w[2] + self.b[2] + reset * (h @ r[2] + self.c[2])).tanh()
            steps.append(h := torch.lerp(new, h, keep))
        return torch.stack(steps, 1)


@pytest.mark.parametrize(
    "original", [lambda: gru(lambda n, x: n.rnn(x)[0]), lambda: gru().rnn], ids=["module", "layer"]
)
def test_the_gradients_of_the_weights_are_compared_wherever_they_lie(original):
    options = {"cases": 10, "pin": {"steps": 4}}
    assert compare(original(), ByHand(gru().rnn, False), **options).equivalent
    (cause,) = compare(original(), ByHand(gru().rnn, True), **options).causes
    assert (cause.id, "weight_hh_l0" in cause.summary) == ("backward-only", True)


def reader(lost=None):
    torch.manual_seed(0)
    net = zoo.Net(
        lambda n, x: zoo.last(n, n.words(x)), words=nn.Embedding(20_000, 4), rnn=zoo.gru(4, 5), head=nn.Linear(5, 2)
    )
    if lost:
        net.words.weight.data[lost] = 0
    return zoo.Entry(net.eval(), {"x": torch.ones(2, 3, dtype=torch.int64)})


def test_every_row_of_an_embedding_is_reached():
    (cause,) = compare(reader().model, export(reader(lost=12_345), "b.onnx"), cases=10).causes
    assert (cause.id, "row 12345" in cause.summary) == ("different-weights", True)
    hidden = reader(lost=17_001).model.__call__
    assert (
        compare(reader().model, lambda x: hidden(torch.as_tensor(x)).detach().numpy(), cases=10).verdict == "different"
    )


def test_a_gap_beside_a_named_cause_stays_until_the_cause_accounts_for_it():
    for tail, stays in ((nn.Identity(), False), (torch.sin, True)):
        model = onnx.load(export(made("gru", lambda n, x, tail=tail: tail(zoo.every(n, x))), "b.onnx"))
        next(a for node in model.graph.node for a in node.attribute if a.name == "linear_before_reset").i = 0
        onnx.save(model, "b.onnx")
        result = compare(gru(), "b.onnx", cases=10)
        assert (cause_ids(result), bool(result.sections[0].unexplained)) == (["gru-reset-placement"], stays)
        assert compare(gru(), "b.onnx", cases=10, allow=cause_ids(result)).equivalent != stays


def test_a_reverse_layer_that_is_not_flipped_back():
    def unflipped(net, x):
        y = net.rnn(x)[0]
        return net.head(torch.cat([y[..., :20], y[..., 20:].flip(1)], -1)[:, -1])

    result = compare(made("bidirectional gru").model, export(made("bidirectional gru", unflipped), "b.onnx"), cases=10)
    assert (cause_ids(result), result.location.where, result.location.layer) == (
        ["reverse-not-flipped"],
        "after",
        "rnn",
    )


def test_a_pair_without_a_recurrent_layer_is_located():
    def stack(activation):
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(7, 9), nn.Tanh(), nn.Linear(9, 9), activation, nn.Linear(9, 2))

    location = compare(stack(nn.ReLU()), stack(nn.GELU()), data=X, cases=10).location
    assert (location.layer, location.recurrent) == ("3", False)


def test_a_function_on_numpy_is_not_described_as_torch():
    result = compare(lambda x: np.tanh(x).cumsum(1), lambda x: np.cumsum(np.tanh(x), 1), data=X, cases=10)
    assert result.equivalent and [list(side.versions) for side in result.sides] == [["numpy"]] * 2


def test_a_prefix_chooses_the_runtime_of_the_layers_too_and_stays_in_errors():
    path = export(made("gru"), "m.onnx")
    result = compare(path, f"openvino:{path}", scope="layers", cases=10)
    assert result.equivalent and "openvino" in result.sides[1].versions
    model = onnx.load(path)
    model.graph.node[-1].op_type = "Homemade"
    onnx.save(model, "odd.onnx")
    assert compare(path, "openvino:odd.onnx").error.startswith("openvino:odd.onnx cannot run")


def test_openvinos_bounded_axes_are_kept_to():
    from rnnparity.implementations.frameworks.openvino.program import openvino

    model = openvino.Core().read_model(export(made("gru"), "m.onnx"))
    model.reshape({"x": openvino.PartialShape([(1, 4), (2, 10), 7])})
    openvino.save_model(model, "m.xml", compress_to_fp16=False)
    section = compare("m.onnx", "m.xml", cases=10).sections[0]
    assert section.verdict == "equivalent" and {"steps > 10", "batch > 4", "steps < 2"} <= set(section.not_covered)


def backend_cases():
    names = ("gru", "lstm", "rnn")
    from onnx.backend.test.case import node

    for name in names:
        importlib.import_module(f"{node.__name__}.{name}")
    return [case for case in node._NodeTestCases if case.model.graph.node[0].op_type.lower() in names]


@pytest.mark.parametrize("index", range(18))
def test_onnxs_own_cases_run_as_they_are_shipped(index):
    case = backend_cases()[index]
    onnx.save(case.model, "m.onnx")
    data = dict(zip((one.name for one in case.model.graph.input), case.data_sets[0][0]))
    is_batch_first = any(one.name == "layout" and one.i for one in case.model.graph.node[0].attribute)
    # Every input within this case's ranges pins its tanh at 1. That would hide a fault, so it earns no pass.
    is_saturated = case.name == "test_simple_rnn_bidirectional"
    on_its_data = "inconclusive" if is_saturated else "equivalent"
    for given, headline in ((data, on_its_data), (None, "equivalent")):
        alone = compare("onnx-reference:m.onnx", "onnx-reference:m.onnx", data=given, cases=10)
        assert (alone.headline, "layout=1" in str(alone)) == (headline, is_batch_first)
        assert "P" not in [link.names[0][-1] for link in alone.binding if link.role == "state"]
    across = compare("m.onnx", "onnx-reference:m.onnx", data=data, cases=20)
    if is_batch_first:
        assert across.verdict == "error"  # ONNX Runtime has no such layout
    else:
        assert across.headline == on_its_data, across


def test_nested_keras_inputs_and_a_masking_layers_own_value():
    import keras

    def built(mask):
        keras.utils.set_random_seed(0)
        inputs = {"past": {"x": keras.Input((None, 3))}, "static": keras.Input((2,))}
        x = keras.layers.Masking(-1.0)(inputs["past"]["x"]) if mask else inputs["past"]["x"]
        y = keras.layers.GRU(4, return_sequences=True)(x, initial_state=keras.layers.Dense(4)(inputs["static"]))
        return keras.Model(inputs, y)

    assert compare(built(True), built(True), cases=10).equivalent and check(built(True), cases=10)
    result = compare(built(True), built(False), cases=10)
    assert (cause_ids(result), result.sections[0].unexplained) == (["lengths-ignored"], None)


def test_every_signature_runs_and_tflites_order_is_told():
    import tensorflow as tf

    def saved(name, sign, keys=("decode", "encode")):
        module, specs = tf.Module(), [tf.TensorSpec((1, 4, 3), name=one) for one in ("z", "a")]
        module.encode = tf.function(lambda z, a: {"y": tf.cumsum(z, 1) - a}, input_signature=specs)
        module.decode = tf.function(lambda z, a: {"y": sign * tf.tanh(z) * a}, input_signature=specs)
        tf.saved_model.save(module, name, signatures={key: getattr(module, key) for key in keys})
        Path(f"{name}.tflite").write_bytes(tf.lite.TFLiteConverter.from_saved_model(name, keys).convert())
        return f"{name}.tflite"

    right, options = saved("right", 1.0), {"cases": 10, "trust": True}
    assert [one.verdict for one in compare("right", right, **options).sections] == ["equivalent"] * 2
    assert [one.verdict for one in compare(right, saved("off", -1.0), **options).sections] == [
        "different",
        "equivalent",
    ]
    assert compare(right, saved("half", 1.0, ("encode",)), **options).verdict == "inconclusive"
    functions = lambda first, second: first.cumsum(1) - second, lambda first, second: second.cumsum(1) - first
    results = [compare(function, "half.tflite", **options) for function in functions]
    assert all(results) and sorted("call it by name" in str(result) for result in results) == [False, True]


def test_keras_runs_on_the_backend_of_its_own_settings(cli, monkeypatch):
    import keras

    keras.Sequential([keras.Input((None, 3)), keras.layers.GRU(2)]).save("m.keras")
    Path("keras.json").write_text(json.dumps({"backend": "torch"}))
    monkeypatch.setenv("KERAS_HOME", str(Path.cwd()))
    monkeypatch.delenv("KERAS_BACKEND", raising=False)
    assert "torch" in check("m.keras", cases=10).sides[0].versions


def test_lengths_that_one_runtime_refuses_of_a_file_are_not_covered():
    def pooling(net, x):
        return zoo.every(net, nn.functional.max_pool1d(x.transpose(1, 2), 6).transpose(1, 2))

    path = export(made("gru", pooling), "m.onnx")
    (section,) = compare(path, f"openvino:{path}", cases=10).sections
    assert (section.verdict, "steps < 6" in section.not_covered) == ("equivalent", True)
