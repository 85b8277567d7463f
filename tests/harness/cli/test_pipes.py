"""Pipes that close, disks that are full, runs that are interrupted, and systems without Unix's modules."""

import os
import subprocess
from xml.etree import ElementTree

import pytest
from portfile import write_port

from rnnparity.harness import UsageError
from rnnparity.harness.commands.probes import folder as probes
from rnnparity.harness.commands.probes.answers import check_probes
from rnnparity.harness.settings import Settings

QUICK = ("--cell", "lstm", "--cases", 10)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (("compare", "cudnn-model", *QUICK), 0),
        (("compare", "cudnn-model:feed=batch-major", *QUICK), 1),
        (("compare", "cudnn-model", *QUICK, "--json", "/dev/stdout"), 0),
        (("list",), 0),
    ],
)
def test_a_closed_pipe_changes_no_status(arguments, status, cli):
    reading, writing = os.pipe()
    os.close(reading)
    done = cli(*arguments, capture_output=False, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (status, "")


def test_a_full_disk_gets_a_message(cli):
    with open("/dev/full", "w") as full:
        done = cli("compare", "cudnn-model", *QUICK, capture_output=False, stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr.count("\n"), "No space left" in done.stderr) == (3, 1, True)
    assert "No space left" in cli("compare", "cudnn-model", *QUICK, "--json", "/dev/full").stderr


def test_interrupted_probes_can_be_written_again(tmp_path, monkeypatch):
    script, arguments = probes._script, (tmp_path, Settings(cases=10), "torch", [], [])

    def interrupted(*given):
        yield next(script(*given))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(probes, "_script", interrupted)
        probes.write_probes(*arguments)
    with pytest.raises(UsageError, match="was interrupted"):
        check_probes(tmp_path, [])
    assert probes.write_probes(*arguments) == len(list(tmp_path.iterdir())) - 1


def test_junit_has_the_reason_in_the_text_too(cli, tmp_path):
    cli("compare", write_port(tmp_path, first="raise ValueError('why')"), *QUICK, "--junit", "r.xml")
    cli("compare", "cudnn", "--junit", "gpu.xml", env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    for name in ("r.xml", "gpu.xml"):
        (error,) = ElementTree.parse(tmp_path / name).iter("error")
        assert error.get("message") and error.get("message") in error.text


def test_it_runs_without_what_windows_lacks(cli, tmp_path):
    blocking = "import os, signal, sys\nsys.modules.update(fcntl=None, resource=None)\ndel os.killpg\n"
    (tmp_path / "sitecustomize.py").write_text(blocking)
    assert cli("compare", "cudnn-model", *QUICK, env=os.environ | {"PYTHONPATH": str(tmp_path)}).returncode == 0


def test_a_worker_is_replaced_after_an_error_of_cuda(cli, tmp_path):
    spoilt = "os.spoilt = getattr(os, 'spoilt', 0) or len(x) > 200; assert not os.spoilt, 'CUDA error'"
    assert "1 of 10 cases failed to run" in cli("compare", write_port(tmp_path, first=spoilt), *QUICK).stdout


def test_an_error_that_only_mentions_cuda_costs_no_worker(cli, tmp_path):
    refusing = "open(f'{os.getpid()}.pid', 'w').close(); assert len(x) < 5, 'wrong size for a tensor on cuda:0'"
    assert "failed to run" in cli("compare", write_port(tmp_path, first=refusing), *QUICK).stdout
    assert len(list(tmp_path.glob("*.pid"))) == 1
