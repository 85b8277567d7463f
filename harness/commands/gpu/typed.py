"""The steps that run a command as a user types it, on sample code, and say what it has to answer."""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from ....reports.gpu import Step
from ....reports.result import Verdict
from ...examining.examination import Progress
from ...opening.naming import ON_GPU

_SAMPLES = {"sample_code.py": "model.py", "sample_kernel.py": "kernel.py", "sample_training.py": "train.py"}
_REHEARSAL = {"RNNPARITY_REHEARSAL": "1", "TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": "-1"}
_DATA = "--data x.npz --layout batch-major --cases 10"
_IN_TF32 = f"{_DATA} --allow reduced-precision"


@dataclass(frozen=True)
class Command:
    name: str
    side: str  # the one that has to run on the GPU
    line: str  # with {} in that side's place
    expected: Verdict = "equivalent"
    needs: str = "torch"

    def step(self, rehearsal: bool) -> Step:
        side = self.side.removeprefix(ON_GPU).replace("--device cuda", "--device cpu") if rehearsal else self.side
        return Step(name=self.name, side=side, command="rnnparity " + self.line.format(shlex.quote(side)))


# A fault that is caught shows that the GPU ran at all, so it comes before its right twin.
COMMANDS = (
    Command("a wrong cell", "model.py:wrong_lstm", "compare {} --cases 10", "different"),
    Command("a user's cell", "model.py:lstm", "compare {} --cases 10"),
    Command("training", "train.py --device cuda", "training train.py {}"),
    Command("a Triton kernel", "kernel.py:fused", f"compare kernel.py:loop {{}} {_DATA}", needs="triton"),
    Command("check", "cuda:model.py:net", f"check {{}} {_IN_TF32}"),
    Command("Triton's TF32", "cuda:kernel.py:fused", f"compare kernel.py:loop {{}} {_IN_TF32}", needs="triton"),
    Command("a wrong training", "train.py --device cuda --lr 0.2", "training train.py {}", "different"),
)


def answered(command: Command, rehearsal: bool, step: Step, progress: Progress) -> Step:
    """It passes if the verdict is the expected one, and the report names a GPU."""
    with tempfile.TemporaryDirectory(prefix="rnnparity-gpu-") as name:
        folder = Path(name)
        for sample, copy in _SAMPLES.items():
            shutil.copyfile(Path(__file__).with_name(sample), folder / copy)
        np.savez(folder / "x.npz", x=np.random.RandomState(0).randn(4, 12, 16).astype(np.float32))
        printed = _run(step, folder, _REHEARSAL if rehearsal else {}, progress)
        if not (folder / "result.json").exists():
            return replace(step, status="failed", detail="it gave no result", printed=printed)
        result = json.loads((folder / "result.json").read_bytes())
    devices = [side["device"] for side in result["sides"] if side["device"] not in ("", "cpu")]
    is_right = result["verdict"] == command.expected and (rehearsal or bool(devices))
    detail = ", ".join([f"{result['verdict']} on {next(iter(devices), 'cpu')}", *(c["id"] for c in result["causes"])])
    return replace(step, status="passed" if is_right else "failed", detail=detail, printed=printed, result=result)


def _run(step: Step, folder: Path, variables: dict[str, str], progress: Progress) -> str:
    """Returns what it printed. `progress` raises when the time is up."""
    words = [sys.executable, "-m", *shlex.split(step.command), "--json", "result.json"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "errors": "replace"}
    with subprocess.Popen(words, cwd=folder, env=os.environ | variables, **output) as child:  # type: ignore[call-overload]
        try:
            while True:
                progress(step.name, 0, 0)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    return str(child.communicate(timeout=1)[0])
        finally:
            child.terminate()
