"""Another package adds a runtime: the one that the docs show, with the CPU's provider in place of TensorRT's."""

import json
import os
from pathlib import Path

import onnx
import pytest
from trained import GROUP, onnx_model

pytestmark = GROUP
DOCS = Path(__file__).parents[2] / "docs"
POINT = 'tensorrt = "my_runtime:RUNTIME"'


@pytest.fixture
def installed(cli, tmp_path):
    assert f'[project.entry-points."rnnparity.runtimes"]\n{POINT}' in (DOCS / "contributing.md").read_text()
    (info := tmp_path / "site" / "my_runtime-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: my-runtime\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[rnnparity.runtimes]\n" + POINT.replace('"', ""))
    onnx.save(onnx_model("GRU"), tmp_path / "m.onnx")
    paths = os.pathsep.join([str(info.parent), os.environ.get("PYTHONPATH", "")])

    def run(source, *arguments):
        (info.parent / "my_runtime.py").write_text(source)
        return cli(
            "compare", *arguments, "--cases", 10, env=os.environ | {"PYTHONPATH": paths, "PYTHONDONTWRITEBYTECODE": "1"}
        )

    return run


EXAMPLE = (DOCS / "examples" / "my_runtime.py").read_text()
ON_CPU = EXAMPLE.replace("TensorrtExecutionProvider", "CPUExecutionProvider")


def test_a_plug_in_runs_a_file_whole(installed, tmp_path):
    assert installed(ON_CPU, "m.onnx", "tensorrt:m.onnx", "--json", "r.json").returncode == 0
    result = json.loads((tmp_path / "r.json").read_text())
    assert (result["scope"], result["sides"][1]["device"]) == ("whole", "CPUExecutionProvider")


def test_a_fault_in_the_runtime_is_a_difference_and_its_layers_never_run_elsewhere(installed):
    faulty = ON_CPU.replace("self.session.run(names, inputs)", "[1.01 * y for y in self.session.run(names, inputs)]")
    assert installed(faulty, "m.onnx", "tensorrt:m.onnx").returncode == 1
    assert installed(faulty, "m.onnx", "tensorrt:m.onnx", "--scope", "layers").returncode == 2


@pytest.mark.parametrize(
    ("source", "message"),
    [("import not_there", "failed to load"), ("RUNTIME = 1", "a ProgramFormat"), (EXAMPLE, "has no Tensorrt")],
    ids=["broken", "no record", "no TensorRT"],
)
def test_a_plug_in_that_cannot_run_says_why_and_harms_no_other(installed, source, message):
    done = installed(source, "m.onnx", "tensorrt:m.onnx")
    assert done.returncode == 3 and message in done.stdout
    assert installed(source, "m.onnx", "m.onnx").returncode == 0
