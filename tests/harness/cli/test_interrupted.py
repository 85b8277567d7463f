"""After Ctrl-C, no report of an earlier run is left to pass for this one's."""

import subprocess
import sys
from pathlib import Path

import pytest

# The interruption comes when that module is imported.
INTERRUPTED = """
import sys
from rnnparity.harness.cli import main
module = sys.argv.pop(1)
def interrupt(event, arguments):
    if event == "import" and arguments[0] == module:
        raise KeyboardInterrupt
sys.addaudithook(interrupt)
main()
"""
EARLIER = ("gpu.html", "gpu.json", "gpu.npz", "r.html", "r.json")


@pytest.mark.parametrize(
    ("module", "line", "removed"),
    [
        ("typer", "compare torch --json r.json --html=r.html", "r.html r.json"),
        ("numpy", "check model.py:net --json r.json", "r.json"),
        ("typer", "gpu", "gpu.html gpu.json gpu.npz"),
        ("numpy", "gpu --json r.json", "gpu.html gpu.npz r.json"),
        ("jinja2", "gpu --rehearse", "gpu.html gpu.npz"),  # gpu.json is this run's by then
        ("typer", "report ./r.json --html r.json", ""),
        ("typer", "compare a.onnx b.onnx --data x=gpu.npz:x --json gpu.npz", ""),
    ],
)
def test_an_early_interruption_removes_them_but_no_input(module, line, removed):
    for name in EARLIER:
        Path(name).write_text("earlier")
    done = subprocess.run([sys.executable, "-c", INTERRUPTED, module, *line.split()], capture_output=True, text=True)
    assert done.returncode == 130 and "Traceback" not in done.stderr
    assert [name for name in EARLIER if not Path(name).exists()] == removed.split()
    assert done.stderr.count("from an earlier run") == len(removed.split())
