import json
import os
import re

import pytest
from typer.testing import CliRunner

from rnnparity.cases.errors import UsageError
from rnnparity.harness.cli.cudnn import app

PLAN = ["plan", "--cell", "lstm", "--input", "5", "--hidden", "7", "--lengths", "2,4,1"]
ON_GPU = ["cudnn", "torch-cudnn", "tf-cudnn", "jax-cudnn"]


def invoke(*arguments):
    """In this process, where a mistake of the user's is a `UsageError`."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def planned(tmp_path):
    def write(*options):
        invoke(*PLAN, *options, "--json", tmp_path / "plan.json")
        return tmp_path / "plan.json"

    return write


def test_the_plan_of_the_worked_example(planned):
    plan = json.loads(planned("--api", 7).read_text())
    assert (plan["format"], plan["weight_count"], plan["seqLength"], plan["order"]) == (1, 392, 4, [1, 0, 2])
    assert (plan["batch_sizes"], plan["x_offsets"]) == ([3, 2, 1, 1], [0, 15, 25, 30])
    steps = [(entry["dims"], entry["strides"]) for entry in plan["x"] for _ in range(entry["repeat"])]
    assert steps == [([size, 5, 1], [5, 1, 1]) for size in (3, 2, 1, 1)]


@pytest.mark.parametrize("options", ["--api 7 --dtype float16", "--layout batch-major", "--dtype float64"])
def test_check_accepts_what_plan_writes(planned, options):
    path = planned("--layers", 2, "--bidirectional", "--proj", 3, *options.split())
    assert json.loads(path.read_text())["weight_count"] == 1260
    done = invoke("check", path)
    assert (done.exit_code, done.output.split()[0], len(done.output.splitlines())) == (0, "ACCEPTED", 1)


def test_check_exits_0_for_a_warning_1_for_a_refusal_and_2_for_a_malformed_file(planned, cli):
    path = planned()
    text = path.read_text()
    for size, code, words in (
        ("9999", 0, "Warning: weightSpaceSize"),
        ("392", 1, "must be 1568"),
        ("4*392", 2, "line "),
    ):
        path.write_text(text.replace('"weightSpaceSize": 1568', f'"weightSpaceSize": {size}'))
        done = cli("cudnn", "check", path)
        assert done.returncode == code and words in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"hiddenSize": 7', '"hiddenSize": "7"', "$.rnn.hiddenSize"),
        ('"hiddenSize": 7,', "", "missing required field `hiddenSize`"),
        ('"hiddenSize"', '"hidden_size"', "unknown field `hidden_size`"),
        ('"numLayers": 1', '"numLayers": 2000000000', "$.rnn.numLayers"),
        ("CUDNN_LSTM", "LSTM", "cellMode is 'LSTM', but must be one of CUDNN_RNN_RELU"),
        ("[1, 3, 7]", "[1, 3, 7.5]", "$.h.dims[2]"),
        ('"api": 9', '"api": 8', "$.api"),
        ('"format": 1', '"format": 2', "Upgrade"),
    ],
)
def test_a_malformed_file_is_refused_with_the_place(planned, old, new, words):
    path = planned()
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(UsageError, match=re.escape(words)):
        invoke("check", path)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--cell lsmt", "Did you mean 'lstm'"),
        ("--lengths 5;3", "as in 5,3,2"),
        ("--lengths 5,-3", "as in 5,3,2"),
        ("--lengths ,", "as in 5,3,2"),
        ("--lengths 5,0", "Leave empty sequences out"),
        ("--lengths 65536", "limit of 65535"),
        ("--hidden 0", "--hidden 0 is out of range"),
        ("--hidden 100000", "Check the sizes"),
        ("--layers 1025", "1 to 1024"),
        ("--proj 7", "narrower than --hidden 7"),
        ("--cell gru --proj 3", "needs an LSTM"),
        ("--api 8", "Use 9"),
        ("--api 7 --layout batch-major", "has no --layout batch-major"),
        ("--api 7 --dtype bfloat16", "has no --dtype bfloat16"),
        ("--json no/such/folder.json", "there is no folder"),
    ],
)
def test_a_plan_that_makes_no_sense_is_refused(options, words):
    with pytest.raises(UsageError, match=re.escape(words)):
        invoke(*PLAN, *options.split())


def test_a_long_plan_is_cut_short_on_the_terminal_only(tmp_path):
    done = invoke(*PLAN, "--lengths", ",".join(map(str, range(1, 301))), "--api", 7, "--json", tmp_path / "plan.json")
    assert "260 more, which --json writes" in done.output and len(done.output.splitlines()) < 200
    assert len(json.loads((tmp_path / "plan.json").read_text())["x"]) == 300


def test_without_a_gpu_list_says_why_and_compare_exits_3(cli):
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": "-1"}
    listed = cli("list", env=hidden).stdout
    assert f"Cannot run here: {', '.join(ON_GPU)}." in listed and re.search("cudnn-model .*not cuDNN itself", listed)
    assert all("no NVIDIA GPU" in cli("list", name, env=hidden).stdout for name in ON_GPU)
    done = cli("compare", "tf-cudnn", env=hidden)
    assert done.returncode == 3 and "no NVIDIA GPU" in done.stdout
