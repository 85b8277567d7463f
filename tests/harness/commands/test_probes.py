import hashlib
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from ports import port

from rnnparity.cases.errors import UsageError
from rnnparity.harness.commands.probes.answers import check_probes
from rnnparity.harness.commands.probes.folder import write_probes
from rnnparity.harness.settings import Settings

RELEASED = 115  # probes in the first folders of format 1; later ones add theirs at the end
SOURCE = Path(__file__).parents[3] / "docs" / "examples" / "lstm.c"


def run_c(folder, *flags):
    program = folder.parent / "lstm"
    subprocess.run(["cc", "-O2", "-Wall", "-Werror", *flags, SOURCE, "-o", program, "-lm"], check=True)
    subprocess.run([program, folder], check=True)


@pytest.fixture
def answered(tmp_path):
    write_probes(folder := tmp_path / "probes", Settings(cases=12), "torch", [], [])
    run_c(folder)
    return folder


def test_the_c_example_passes_and_its_fault_is_named(cli, tmp_path):
    assert cli("probes", "write", "probes").returncode == 0
    run_c(tmp_path / "probes")
    assert cli("probes", "check", "probes").returncode == 0
    run_c(tmp_path / "probes", "-DFORGET_BIAS=1")
    assert cli("probes", "check", "probes", "--json", "r.json").returncode == 1
    result = json.loads((tmp_path / "r.json").read_text())
    assert [(cause["id"], cause["value"]) for cause in result["causes"]] == [("forget-bias", 1)]
    assert (tmp_path / result["smallest_case"]["replay"].split()[-1]).is_file()
    assert cli("probes", "check", "probes", "--allow", "forget-bias").returncode == 0


def rewritten(write):
    return lambda path: path.write_bytes(write(path.read_bytes()[:4], np.fromfile(path, "<f4", offset=4)))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path: path.unlink(), "0007.out is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-4]), "0007.out is too short"),
        (lambda path: path.write_bytes(b""), "0007.out is too short"),
        (lambda path: path.write_bytes(path.read_bytes() + b"\0"), "0007.out is too long"),
        (lambda path: path.write_bytes(path.with_stem("0000").read_bytes()), "0007.out is stale"),
        (rewritten(lambda tag, y: tag[::-1] + y.byteswap().tobytes()), "0007.out is big-endian"),
        (rewritten(lambda tag, y: tag + y.astype("<f8").tobytes()), "0007.out holds float64; write float32"),
        (rewritten(lambda tag, y: y.astype("<f8").tobytes()), "0007.out holds float64"),
        (rewritten(lambda tag, y: y.tobytes()), "0007.out has no tag"),
        (rewritten(lambda tag, y: tag + bytes(4) + y.tobytes()), "0007.out has its tag in 8 bytes"),
        (rewritten(lambda tag, y: "\r\n".join(map(str, y)).encode()), "0007.out is text"),
        (rewritten(lambda tag, y: tag + ", ".join(map(str, y)).encode()), "0007.out is text"),
    ],
)
def test_a_spoilt_answer_is_named_and_never_passes(answered, spoil, words):
    spoil(answered / "0007.out")
    result = check_probes(answered, [])
    assert result.verdict == "error" and result.error.startswith(words)


def test_answers_to_an_earlier_set_are_stale(answered):
    write_probes(answered, Settings(cases=12, seed=1), "torch", [], [])
    assert "0000.out is stale" in check_probes(answered, []).error


def test_a_changed_probe_is_refused(answered):
    (answered / "0003.in").write_bytes(b"")
    with pytest.raises(UsageError, match="0003"):
        check_probes(answered, [])


def answer_in_python(folder, function):
    """A second reader, written from the docs, for everything that the C example leaves out."""
    for path in sorted(folder.glob("*.in")):
        data = path.read_bytes()
        _, _, _, T, B, I, H, L, D, P = np.frombuffer(data, "<i4", 10).tolist()
        lengths, numbers = np.frombuffer(data, "<i4", B, 40), iter(np.frombuffer(data, "<f4", offset=40 + 4 * B))

        def take(*shape, numbers=numbers):
            return np.fromiter(numbers, "f4", np.prod(shape)).reshape(shape)

        W, weights = P or H, {}
        x, h0, c0 = take(T, B, I), take(L * D, B, W), take(L * D, B, H)
        for layer, suffix in ((layer, suffix) for layer in range(L) for suffix in ("", "_reverse")[:D]):
            shapes = {"weight_ih": (4 * H, D * W if layer else I), "weight_hh": (4 * H, W), "bias_ih": (4 * H,)}
            shapes |= {"bias_hh": (4 * H,)} | ({"weight_hr": (P, H)} if P else {})
            weights |= {f"{name}_l{layer}{suffix}": take(*shape) for name, shape in shapes.items()}
        outputs = function(x, weights, h0, c0, lengths)
        path.with_suffix(".out").write_bytes(data[4:8] + b"".join(a.astype("<f4").tobytes() for a in outputs))


@pytest.mark.parametrize(
    "faults",
    [
        {},
        {"gate-order": "iofg", "reverse-over-padding": True, "cell-clip": 3},
        {"reduced-precision": np.float16},
        {"state-leaks-between-calls": True},
        {"nondeterministic": 1e-4},
        {"batch-leak": 0.1},
        {"gate-order": "igfo", "approximate-activation": "rational"},
    ],
    ids=lambda faults: "+".join(faults),
)
def test_the_whole_diagnosis_works_from_files(tmp_path, faults):
    write_probes(tmp_path, Settings(cases=12), "torch", ["lengths", "stacked", "bidirectional", "projection"], [])
    answer_in_python(tmp_path, port("lstm", faults))
    result = check_probes(tmp_path, [])
    assert (result.equivalent, {cause.id for cause in result.causes}) == (not faults, set(faults))


def test_a_folder_of_the_first_release_is_still_diagnosed(answered):
    """Folders outlive releases. If these probes change, keep a copy of them for this test."""
    data = b"".join(path.read_bytes() for path in sorted(answered.glob("*.in"))[:RELEASED])
    assert hashlib.sha256(data).hexdigest()[:12] == "c0b76d109422"
    for path in answered.glob("[0-9]*"):
        if int(path.stem) >= RELEASED:
            path.unlink()
    manifest = json.loads((answered / "probes.json").read_text())
    (answered / "probes.json").write_text(json.dumps(manifest | {"checksums": manifest["checksums"][:RELEASED]}))
    run_c(answered, "-DFORGET_BIAS=1")
    assert [(cause.id, cause.value) for cause in check_probes(answered, []).causes] == [("forget-bias", 1)]
