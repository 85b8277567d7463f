"""ExecuTorch, ncnn and MNN, on models from their own converters. Run with `make test-phones`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import zoo
from trained import cause_ids
from zoo import export, made

from rnnparity.harness import UsageError, check, compare

pytestmark = [pytest.mark.phones, pytest.mark.filterwarnings("ignore")]


def one_row(entry):
    return {name: value[:, :1] if name in ("h", "c") else value[:1] for name, value in entry.inputs.items()}


def executorch(entry, delegated=False, **options):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    exported = torch.export.export(entry.model, tuple(entry.inputs.values()), **options)
    lowered = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()] if delegated else None)
    Path("m.pte").write_bytes(lowered.to_executorch().buffer)
    return "m.pte"


def ncnn(entry, *options, half=False):
    import pnnx

    inputs = tuple(one_row(entry).values())
    torch.jit.trace(entry.model, inputs).save("m.pt")
    shapes = ",".join(f"{list(x.shape)}{'' if x.is_floating_point() else 'i64'}".replace(" ", "") for x in inputs)
    converter = Path(pnnx.__file__).with_name("pnnx")
    options = f"inputshape={shapes}", f"fp16={int(half)}", *options
    subprocess.run([converter, "m.pt", *options], check=True, capture_output=True)
    return "m.ncnn.param"


def mnn(entry, *options):
    """With the converter itself. Its usual command, `mnnconvert`, installs a logger and reports each use."""
    import _tools

    _tools.mnnconvert(["", "-f", "ONNX", "--modelFile", export(entry, "m.onnx"), "--MNNModel", "m.mnn", *options])
    return "m.mnn"


def streaming_gru(wiring=None):
    class Streaming(zoo.Net):
        def forward(self, x, h):
            return self.wiring(self, x, h)

    def right(net, x, h):
        y, h = net.rnn(x, h)
        return net.head(y), h

    torch.manual_seed(0)
    model = Streaming(wiring or right, rnn=zoo.gru(5, 12), head=zoo.L(12, 3)).eval()
    return zoo.Entry(model, {"x": torch.randn(4, 9, 5), "h": torch.zeros(1, 4, 12)})


def frame_by_frame(entry):
    return zoo.Entry(entry.model, one_row(entry) | {"x": entry.inputs["x"][:1, :1]})


MODELS = {name: lambda name=name: made(name) for name in ("classifier", "gru", "bidirectional", "language model")}
MODELS["streaming lstm"] = lambda: frame_by_frame(made("streaming"))
MODELS["streaming gru"] = lambda: frame_by_frame(streaming_gru())
RUNTIMES = pytest.mark.parametrize("convert", [executorch, ncnn, mnn])


def compared(entry, path, **options):
    data = {name: value.numpy() for name, value in entry.inputs.items()}
    return compare(entry.model, path, data=data, cases=10, **options)


@RUNTIMES
@pytest.mark.parametrize("name", MODELS)
def test_a_right_export_is_equivalent(convert, name):
    entry = MODELS[name]()
    result = compared(entry, convert(entry))
    assert result.headline == "equivalent", result
    assert ("state" in [link.role for link in result.binding]) == name.startswith("streaming")


@RUNTIMES
def test_it_needs_no_data_and_a_faint_fault_shows(convert):
    assert compare(made("gru").model, convert(made("gru")), cases=10).headline == "equivalent"
    faint = made("gru")
    faint.model.head.weight.data *= 1.001
    assert cause_ids(compare(made("gru").model, convert(faint), cases=10)) == ["different-weights"]


@RUNTIMES
def test_a_state_that_is_not_passed_on_is_named(convert):
    def forgetful(net, x, h):
        y, new = net.rnn(x, 0 * h)
        return net.head(y), new

    result = compared(frame_by_frame(streaming_gru()), convert(frame_by_frame(streaming_gru(forgetful))))
    assert cause_ids(result) == ["initial-state-ignored"], result


@RUNTIMES
def test_a_missing_batch_first_is_named(convert):
    faulty = made("gru")
    faulty.model.rnn.batch_first = False
    result = compared(made("gru"), ncnn(faulty, "inputshape2=[2,5,7]") if convert is ncnn else convert(faulty))
    assert cause_ids(result) == ["axes-swapped"], result


@pytest.mark.parametrize(("name", "order"), [("classifier", (0, 2, 1, 3)), ("gru", (1, 0, 2))])
def test_ncnn_s_layers_are_read(name, order):
    faulty = made(name)
    for weight in faulty.model.rnn.parameters():
        weight.data = torch.cat([weight.data.chunk(len(order))[k] for k in order])
    result = compared(made(name), ncnn(faulty))
    assert cause_ids(result) == ["gate-order"], result


@pytest.mark.parametrize(
    ("convert", "value", "option"),
    [
        (lambda entry: ncnn(entry, half=True), "float16", "fp16=0"),
        (lambda entry: mnn(entry, "--fp16"), "float16", "--fp16"),
        (lambda entry: mnn(entry, "--weightQuantBits", "8"), "int8", "--weightQuantBits"),
    ],
)
def test_narrow_weights_are_named_with_the_converter_s_option(convert, value, option):
    entry = made("classifier")
    (cause,) = compared(entry, path := convert(entry)).causes
    assert (cause.id, cause.value) == ("reduced-precision", value) and option in cause.fix
    assert compared(entry, path, allow=["reduced-precision"])


@pytest.mark.parametrize("name", ["classifier", "gru", "bidirectional"])
def test_mnn_s_own_recurrent_operators(name):
    result = compared(made(name), mnn(made(name), "--useOriginRNNImpl"))
    assert result.headline == "equivalent", result


def test_executorch_with_xnnpack():
    assert compared(made("classifier"), executorch(made("classifier"), delegated=True)).headline == "equivalent"


def test_executorch_s_free_axes_are_varied():
    def looping(net, x):
        h = x.new_zeros(x.shape[0], 8)
        for step in range(3):
            h = torch.tanh(net.enter(x[:, step]) + net.again(h))
        return h

    entry = zoo.Entry(zoo.Net(looping, enter=zoo.L(5, 8), again=zoo.L(8, 8)).eval(), {"x": torch.randn(4, 3, 5)})
    free = ({0: torch.export.Dim("batch", max=16)},)
    result = compared(entry, executorch(entry, dynamic_shapes=free))
    assert result.headline == "equivalent" and "batch" in result.binding[0].shape, result
    # to_edge fixes the batch of nn.GRU, and still marks the input as free.
    assert cause_ids(compared(made("gru"), executorch(made("gru"), dynamic_shapes=free))) == ["fixed-size"]


def test_executorch_s_buffers_are_reset():
    def remembering(net, x):
        y, h = net.rnn(x, net.h)
        net.h.copy_(h)
        return y

    model = zoo.Net(remembering, rnn=zoo.gru(5, 8)).eval().requires_grad_(False)
    model.register_buffer("h", torch.zeros(1, 1, 8))
    entry = zoo.Entry(model, {"x": torch.randn(1, 1, 5)})
    assert compared(entry, executorch(entry)).headline == "equivalent"


@RUNTIMES
def test_a_file_can_be_checked_alone_and_a_damaged_one_is_refused(convert):
    entry = made("gru")
    path = convert(entry)
    assert check(path, data=entry.inputs["x"].numpy(), layout="batch-major", cases=10)
    stored = Path(path.replace(".param", ".bin"))
    stored.write_bytes(stored.read_bytes()[:900])
    result = compared(entry, path)
    assert result.verdict == "error" and "Copy" in result.error, result


def test_ncnn_without_its_other_files():
    entry = frame_by_frame(made("streaming"))
    path = ncnn(entry)
    Path("m_ncnn.py").unlink()
    assert compared(entry, path).headline == "equivalent"
    with pytest.raises(UsageError, match=r"Name the \.ncnn\.param"):
        compared(entry, "m.pnnx.param")
    Path("m.ncnn.bin").unlink()
    with pytest.raises(UsageError, match=r"keeps its weights in m\.ncnn\.bin"):
        compared(entry, path)


@RUNTIMES
def test_nothing_is_sent(convert):
    """Python's own record of connections and child processes, in a process that runs the file."""
    entry = made("gru")
    np.save("x.npy", entry.inputs["x"].numpy()[: 4 if convert is executorch else 1])
    code = (
        "import sys, pathlib, numpy; seen = []\n"
        "watched = 'socket.connect', 'socket.getaddrinfo', 'socket.sendto', 'os.system', 'urllib.Request'\n"
        "sys.addaudithook(lambda event, _: event in watched and seen.append(event))\n"
        f"from rnnparity.implementations.frameworks.{convert.__name__}.program import open_file\n"
        f"program = open_file(pathlib.Path({convert(entry)!r}), '')\n"
        "program.run({program.describe().inputs[0].name: numpy.load('x.npy')})\n"
        "assert not seen and 'MNN.tools' not in sys.modules, seen"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
