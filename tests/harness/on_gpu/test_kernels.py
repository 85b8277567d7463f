"""Kernels of Triton and Pallas: in their interpreters, and Triton's on the pretended GPU."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from pretend_gpu.machine import TRITON, environment

from rnnparity.harness import compare
from rnnparity.harness.commands.gpu import typed

needs_triton = pytest.mark.skipif(not TRITON.is_dir(), reason="`make test` installs Triton")
IN_TF32 = "cuda:kernel.py:fused"


def with_triton(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TRITON), prepend=os.pathsep)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(Path("compiled").resolve()))


@pytest.fixture
def pretended(monkeypatch, tmp_path):
    """Commands find the pretended GPU, and each sample of `rnnparity gpu` imports it."""

    def copy(sample, target):
        module = "kernels" if "kernel" in sample.name else "as_cuda"
        Path(target).write_text(f"import pretend_gpu.{module}\n{sample.read_text()}")

    for name, value in environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    with_triton(monkeypatch)
    monkeypatch.setattr(typed.shutil, "copyfile", copy)
    copy(Path(typed.__file__).with_name("sample_kernel.py"), "kernel.py")
    np.savez("x.npz", x=np.random.RandomState(0).randn(2, 5, 16).astype("float32"))


def answer(command, rehearsal=False):
    return typed.answered(command, rehearsal, command.step(rehearsal), lambda *_: None)


@needs_triton
def test_the_tf32_of_a_triton_kernel_is_named(pretended, cli):
    options = "--data", "x.npz", "--cases", 10, "--pin", "steps=5", "--pin", "batch=2", "--json", "r.json"
    done = cli("compare", "kernel.py:loop", IN_TF32, *options)
    found = [(cause["id"], cause["value"]) for cause in json.loads(Path("r.json").read_text())["causes"]]
    assert (done.returncode, found) == (1, [("reduced-precision", "tf32")]), done.stdout


@needs_triton
@pytest.mark.parametrize("command", typed.COMMANDS, ids=lambda command: command.name)
def test_each_command_of_rnnparity_gpu_passes_on_the_pretended_one(pretended, command):
    step = answer(command)
    assert step.status == "passed" and "Pretend GPU" in step.detail, step.printed


def test_a_command_that_stays_on_the_cpu_fails_its_step(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    step = answer(typed.Command("a cell", "cudnn-model", "compare {} --cell gru --cases 10"))
    assert (step.status, step.result["verdict"]) == ("failed", "equivalent")


def test_pallas_in_its_interpreter():
    import jax
    import jax.numpy as jnp
    from jax.experimental import pallas

    def loop(x):
        return jnp.cumsum(jnp.tanh(x), 1)

    def in_pallas(memory):
        def kernel(x, out):
            def step(t, state):
                out[:, t] = state = memory * state + jnp.tanh(x[:, t])
                return state

            jax.lax.fori_loop(0, x.shape[1], step, jnp.zeros_like(x[:, 0]))

        return lambda x: pallas.pallas_call(kernel, jax.ShapeDtypeStruct(x.shape, x.dtype), interpret=True)(x)

    options = {"data": np.random.RandomState(0).randn(2, 5, 3).astype("float32"), "cases": 5}
    result = compare(loop, in_pallas(1.0), **options)
    assert result, str(result)
    assert compare(loop, in_pallas(0.999), **options).verdict == "different"
    broken = jax.custom_vjp(in_pallas(1.0))
    broken.defvjp(lambda x: (broken(x), None), lambda _, gradient: (gradient[0],))
    assert [cause.id for cause in compare(loop, lambda x: broken(x), **options).causes] == ["backward-only"]
