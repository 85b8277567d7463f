import json
import socket
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from portfile import write_port
from ports import port

from rnnparity.cases.errors import UsageError
from rnnparity.cases.traps import TRAPS, find_case
from rnnparity.harness import compare
from rnnparity.harness.commands.matrix.baseline import read_baseline
from rnnparity.harness.commands.matrix.config import Config, read_config
from rnnparity.harness.commands.matrix.run import run_matrix
from rnnparity.implementations import registry
from rnnparity.reports.stored import to_json

FORGET, PEEPHOLE = "f = f + 1", "o = o + 0.1 * c"
RAISES = "assert h.shape[1] < 60"
HALF = "g = g.astype('float16').astype(x.dtype)"
OVERFLOWS = "g = np.where(abs(g) > 9, np.nan, g)"
WIDE = "i[:, 32:] *= 1.01"


def square(folder, update=False, seed=0, **lines):
    config = Config(sides=[write_port(folder, **lines)], baseline=str(folder / "known.json"), seed=seed)
    return run_matrix(config, folder, quick=True, update=update).squares[0]


def test_the_grid_has_every_path_and_cell(cli, tmp_path):
    done = cli("matrix", "onnxruntime", "--cases", 10, "--json", "m.json", "--junit", "m.xml", "--html", "m.html")
    matrix = json.loads((tmp_path / "m.json").read_text())
    rows = ["onnxruntime", *(f"onnxruntime:{path}" for path in registry.find("onnxruntime").paths)]
    assert done.returncode == 0 and [side["name"] for side in matrix["sides"]] == rows
    assert len(matrix["squares"]) == 4 * len(rows) == len(ElementTree.parse(tmp_path / "m.xml").findall(".//testcase"))
    assert done.stdout.count("equivalent") == 4 * len(rows) + 1 and "onnxruntime" in (tmp_path / "m.html").read_text()


def test_a_side_that_was_asked_for_and_cannot_run_fails(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    matrix = run_matrix(Config(sides=["onnxruntime", "reference"], cells=["gru"], jobs=1), Path(), quick=True)
    assert (matrix.verdict, [s.status for s in matrix.squares]) == ("error", ["error", "equivalent"])


@pytest.mark.parametrize("known", [FORGET, PEEPHOLE, WIDE, RAISES, HALF, OVERFLOWS])
def test_a_known_discrepancy_passes_on_any_seed_until_it_goes_away(tmp_path, known):
    assert square(tmp_path, update=True, gates=known).status == "known"
    assert [square(tmp_path, seed=seed, gates=known).status for seed in (0, 1, 2)] == ["known"] * 3
    gone = square(tmp_path)
    assert gone.status == "gone" and "has gone away" in gone.message
    assert square(tmp_path, update=True).status == "equivalent" and not read_baseline(tmp_path / "known.json")


@pytest.mark.parametrize(
    ("known", "added"),
    [
        (FORGET, "i, o = o, i"),
        (FORGET, "f = f + 0.001"),
        (FORGET, WIDE),
        (HALF, "import ml_dtypes; g = g.astype(ml_dtypes.bfloat16).astype(x.dtype)"),
        (RAISES, "f = f + 0.001"),
        (RAISES, "assert len(x) < 200"),
        (PEEPHOLE, "f = f + 0.001"),
        (PEEPHOLE, WIDE),
        (WIDE, "f = f + 0.001"),
        (WIDE, "o[:, 40:] *= 1.01"),
    ],
)
def test_a_known_discrepancy_hides_no_new_one(tmp_path, known, added):
    square(tmp_path, update=True, gates=known)
    assert square(tmp_path, gates=f"{known}; {added}").status == "different"


def test_a_known_leak_between_calls_hides_no_new_fault(tmp_path):
    leak = {"first": "h0, c0 = vars(sigmoid).get(h0.shape, (h0, c0))", "last": "vars(sigmoid)[h.shape] = h, c"}
    assert square(tmp_path, update=True, gates=PEEPHOLE, **leak).status == "known"
    assert [square(tmp_path, gates=gates, **leak).status for gates in (PEEPHOLE, f"{PEEPHOLE}; {FORGET}")] == [
        "known",
        "different",
    ]


def test_noise_that_drowns_everything_cannot_be_listed(tmp_path):
    result = square(tmp_path, update=True, gates="g = g * np.random.randint(2, size=g.shape)")
    assert result.status == "different" and "cannot list" in result.message


def test_one_of_two_known_causes_going_away_is_named(tmp_path):
    square(tmp_path, update=True, gates=f"i, o = o, i; {FORGET}")
    result = square(tmp_path, gates=FORGET)
    assert result.status == "gone" and "gate-order has gone away" in result.message


ENTRY = {
    "side": "port.py:my_lstm",
    "cell": "lstm",
    "dtype": "float32",
    "causes": [{"id": "forget-bias", "value": 1.0, "switches": {"forget_bias": 1.0}}],
    "smallest_case": "c1.lstm.float32.t1b1i1h1.nobias.s52889",
    "reason": "trained with TF1",
}


def test_an_update_keeps_reasons_and_the_entries_of_other_sides(tmp_path):
    (tmp_path / "known.json").write_text(json.dumps({"format": 1, "known": [ENTRY, ENTRY | {"side": "torch"}]}))
    square(tmp_path, update=True, gates="f = f + 2")
    ours, other = json.loads((tmp_path / "known.json").read_text())["known"]
    assert (ours["causes"][0]["value"], ours["reason"], other) == (2, ENTRY["reason"], ENTRY | {"side": "torch"})


def test_config_and_baseline_work_with_a_bom_and_crlf_from_a_subfolder(cli, tmp_path):
    config = f'[tool.rnnparity]\nsides = ["{write_port(tmp_path, gates=FORGET)}"]\ncases = 8\nbaseline = "known.json"\n'
    for name, text in (
        ("pyproject.toml", config),
        ("known.json", json.dumps({"format": 1, "known": [ENTRY]}, indent=1)),
    ):
        (tmp_path / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "sub").mkdir()
    done = cli("matrix", cwd=tmp_path / "sub")
    assert done.returncode == 0 and "1 known" in done.stdout
    write_port(tmp_path, gates=f"{FORGET}; {WIDE}")
    done = cli("matrix")
    assert done.returncode == 1 and "A new discrepancy" in done.stdout and "hidden > 32" in done.stdout


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("side = []", "'side'. Did you mean 'sides'"),
        ('cases = "9"', "cases"),
        ("cases = 0", "cases=0"),
        ("x = [", "TOML"),
    ],
)
def test_a_bad_config_names_the_file_and_the_key(tmp_path, line, words):
    (path := tmp_path / "pyproject.toml").write_text(f"[tool.rnnparity]\n{line}\n")
    with pytest.raises(UsageError, match=f"pyproject.toml.*{words}"):
        read_config(path)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"format": 1, "known": [', "not valid JSON"),
        ({"format": 3, "known": []}, "Upgrade"),
        ({"format": 1, "known": [ENTRY | {"resaon": ""}]}, "resaon"),
        ({"format": 1, "known": [ENTRY, ENTRY]}, "twice"),
        ({"format": 1, "known": [ENTRY | {"cell": "gru"}]}, "not a gru"),
        ({"format": 1, "known": [ENTRY | {"causes": []}]}, "no causes"),
        (
            {"format": 1, "known": [ENTRY | {"causes": [ENTRY["causes"][0] | {"switches": {"forget_bias": "1"}}]}]},
            "'1'",
        ),
    ],
)
def test_a_bad_baseline_is_refused_and_left_as_it_is(tmp_path, content, words):
    text = content if isinstance(content, str) else json.dumps(content)
    (tmp_path / "known.json").write_text(text)
    with pytest.raises(UsageError, match=f"known.json.*{words}"):
        square(tmp_path, update=True)
    assert (tmp_path / "known.json").read_text() == text


def test_a_corpus_finds_again_what_a_short_run_misses(tmp_path):
    side = f"{tmp_path}/{write_port(tmp_path, gates='o = o + (h.shape[1] == 23)')}"
    assert compare(side, cases=10).verdict == "equivalent"
    found = compare(side, cases=10, pin={"hidden": 23}, corpus=tmp_path / "corpus")
    (saved,) = (tmp_path / "corpus").iterdir()
    assert json.loads(saved.read_text())["case"] == found.smallest_case.id
    assert compare(side, cases=10, corpus=tmp_path / "corpus").verdict == "different"


@pytest.mark.parametrize(
    ("trap", "fault"),
    list(
        zip(
            TRAPS,
            ["axes-swapped", "lengths-ignored", "projection-not-fed-back", "gru-reset-placement", "gru-candidate-bias"],
        )
    ),
)
def test_each_named_case_catches_its_trap(trap, fault):
    cell = find_case(trap).cell
    assert [compare(port(cell, faults), case=trap).verdict for faults in ({}, {fault: True})] == [
        "equivalent",
        "different",
    ]


def test_jobs_and_a_cluster_that_loses_a_worker_give_identical_results(tmp_path):
    from distributed import LocalCluster

    # The first time that it runs on the cluster, this side kills the Dask worker that started it.
    killer = "if os.path.exists(flag := __file__ + '.kill'): os.remove(flag); os.kill(os.getppid(), 9)"
    sides = [write_port(tmp_path, gates=FORGET), write_port(tmp_path, first=killer, name="killer.py"), "cudnn-model"]
    config = Config(sides=sides, cells=["lstm"], cases=10)
    local = [to_json(run_matrix(Config(sides=sides, cells=["lstm"], cases=10, jobs=n), tmp_path)) for n in (1, 2)]
    (flag := tmp_path / "killer.py.kill").touch()
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        remote = to_json(run_matrix(config, tmp_path, scheduler=cluster.scheduler_address))
    assert not flag.exists() and local[0] == local[1] == remote


def test_a_scheduler_that_is_not_there_gets_one_message(cli):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # bound but not listening, so it refuses
        for address, code in (("nonsense", 2), (f"tcp://127.0.0.1:{ours.getsockname()[1]}", 3)):
            done = cli("matrix", "reference", "--scheduler", address)
            assert (done.returncode, len(done.stderr.splitlines())) == (code, 1) and address in done.stderr


def test_gpu_sides_go_to_workers_that_have_one():
    from distributed import LocalCluster, Worker

    config = Config(sides=["torch-cudnn"], cells=["gru"], dtypes=["float32"])
    options = {"threads_per_worker": 1, "processes": False, "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, host="127.0.0.1", **options) as cluster:
        address = cluster.scheduler_address
        (refused,) = run_matrix(config, Path(), quick=True, scheduler=address).squares
        assert refused.status == "error" and "--resources GPU=1" in refused.message

        async def start():
            return await Worker(
                address, nthreads=1, resources={"GPU": 1}, host="127.0.0.1", dashboard_address="127.0.0.1:0"
            )

        with_gpu = cluster.sync(start)
        run_matrix(config, Path(), quick=True, scheduler=address)
        assert [worker.state.executed_count for worker in (with_gpu, *cluster.workers.values())] == [1, 0]
        cluster.sync(with_gpu.close)
