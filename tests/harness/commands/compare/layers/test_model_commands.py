"""`inspect`, `convert` and `compare` on files, through the installed command."""

import json
import subprocess
import sys

import onnx
import pytest
from trained import GROUP, onnx_model

pytestmark = GROUP


def test_inspect_convert_and_compare(cli, tmp_path):
    model = onnx_model("GRU", direction="bidirectional")
    model.graph.node[0].name = "[bold]odd\x1b"
    onnx.save(model, "a.onnx")
    done = cli("inspect", "a.onnx", "--json", "a.json")
    assert "[bold]odd\\x1b  gru 3→5, bidirectional, float32" in done.stdout
    record = json.loads((tmp_path / "a.json").read_text())
    (layer,) = record["layers"]
    assert (record["format"], layer["conventions"]["reset"]) == (1, "before")
    assert [layer[key] for key in ("cell", "input_size", "hidden_size", "directions")] == ["gru", 3, 5, 2]

    assert cli("convert", "a.onnx", "b", "--to", "npz").stdout.startswith("Done")
    done = cli("compare", "a.onnx", "b", "--cases", 10)
    assert (done.returncode, done.stdout.split()[0]) == (0, "EQUIVALENT")


@pytest.mark.parametrize("arguments", [("inspect",), ("compare",)])
def test_a_missing_file_exits_with_2(cli, arguments):
    done = cli(*arguments, "missing.h5")
    assert (done.returncode, "There is no file 'missing.h5'" in done.stderr) == (2, True)


def test_telling_a_model_from_a_name_imports_no_framework():
    program = (
        "import sys; from rnnparity.harness.opening.detection import is_model\n"
        "sides = 'a.onnx', 'runs/model', 'a.h5:lstm', 'tf1-cell:forget_bias=1.0', 'port.py:f', 'torhc', len\n"
        "print([is_model(side) for side in sides], sys.modules.keys() & {'torch', 'onnx', 'keras', 'h5py'})"
    )
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert printed == f"{[True] * 3 + [False] * 4} set()\n"


def test_a_name_stays_on_its_line(cli):
    model = onnx_model("GRU")
    model.graph.node[0].name = "rnn\nEQUIVALENT\u2028EQUIVALENT"
    onnx.save(model, "m.onnx")
    for done in (cli("inspect", "m.onnx"), cli("inspect", "m.onnx:other")):
        said = done.stdout + done.stderr
        assert not any(line.startswith("EQUIVALENT") for line in said.splitlines())
        assert r"rnn\nEQUIVALENT\u2028" in said
