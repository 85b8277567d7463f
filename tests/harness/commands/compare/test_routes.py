"""Every planted fault, through every route that can carry it, gets the same verdict and cause; `allow` passes it."""

import json
from pathlib import Path

import numpy as np
import pytest
from planting import FAULTS
from ports import GATES, PortAdapter, port
from trained import GROUP, cause_ids

from rnnparity.cases.problem import Problem, Weights
from rnnparity.cases.space import Support
from rnnparity.harness import compare
from rnnparity.harness.commands.probes.answers import check_probes
from rnnparity.harness.commands.probes.folder import write_probes
from rnnparity.harness.settings import Settings
from rnnparity.implementations import registry
from rnnparity.implementations.adapter import Entry, Option

PLANTED = [(cause, FAULTS[cause][0][0]) for cause in FAULTS]
CASES = 12


def value_of(cause, cell):
    return {"bias-handling": (1, -1), "cell-clip": 1.5}.get(cause) or FAULTS[cause][1](cell, np.random.RandomState(1))


def state_dict(cell, proj=0, inputs=4, hidden=6):
    """One bidirectional layer."""
    stream, rows = np.random.RandomState(0), len(GATES[cell]) * hidden
    shapes = {"weight_ih": (rows, inputs), "weight_hh": (rows, proj or hidden), "bias_ih": (rows,), "bias_hh": (rows,)}
    shapes |= {"weight_hr": (proj, hidden)} if proj else {}
    return {
        f"{name}_l0{end}": stream.uniform(-0.6, 0.6, shape).astype(np.float32)
        for end in ("", "_reverse")
        for name, shape in shapes.items()
    }


def function(cell, faults, proj, options):
    return lambda allow: compare(
        port(cell, faults), cell=cell, pin={"proj": proj} if proj else {}, allow=allow, **options
    )


def adapter(cell, faults, proj, options):
    entry = Entry(
        "planted",
        "a port with a fault",
        "ports:PortAdapter",
        lambda _: {cell: Support(gradients=False, projection=True)},
        options={"cell": Option(cell, ""), "faults": Option(faults, "")},
        environment={"PYTHONPATH": str(Path(__file__).parents[3])},
    )

    def run(allow):
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(registry.BUILT_IN, entry.name, entry)
            return compare(entry.name, pin={"proj": proj}, allow=allow, **options)

    return run


def file_against_function(cell, faults, proj, options):
    np.savez("a.npz", **state_dict(cell, proj))
    return lambda allow: compare("a.npz", port(cell, faults), allow=allow, **options)


def live_layer(cell, faults, proj, options):
    """Against a callable that holds the same weights."""
    import torch

    weights, faulty = state_dict(cell, proj), port(cell, faults)
    layer = getattr(torch.nn, cell.upper())(4, 6, bidirectional=True, **({"proj_size": proj} if proj else {}))
    layer.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    if options["strict"]:  # torch refuses a length of 0, which is the other edge
        options = options | {"strict": False, "pin": {"padding": "nan"}}
    holders = {
        "lstm": lambda x, h0, c0, lengths: faulty(x, weights, h0, c0, lengths),
        "gru": lambda x, h0, lengths: faulty(x, weights, h0, lengths),
    }
    return lambda allow: compare(layer, holders[cell], allow=allow, **options)


def probes(cell, faults, proj, options):
    square = {"steps": 4, "batch": 4} if "axes-swapped" in faults else {}  # on any other shape, the program crashes
    settings = Settings(cell, cases=CASES, pins={"proj": proj} | square, strict=options["strict"])
    write_probes(folder := Path("probes"), settings, "torch", ["lengths", "stacked", "bidirectional"], [])
    program = PortAdapter(cell, faults)
    for path in sorted(folder.glob("*.in")):
        probe = path.read_bytes()
        outputs = program.run(read_probe(probe, cell))
        path.with_suffix(".out").write_bytes(probe[4:8] + b"".join(np.float32(a).tobytes() for a in outputs.values()))
    return lambda allow: check_probes(folder, allow)


def read_probe(probe, cell):
    steps, batch, inputs, hidden, layers, directions, proj = np.frombuffer(probe, "<i4", 7, 12).tolist()
    lengths, numbers = np.frombuffer(probe, "<i4", batch, 40), iter(np.frombuffer(probe, "<f4", offset=40 + 4 * batch))

    def take(*shape):
        return np.fromiter(numbers, np.float64, np.prod(shape)).reshape(shape)

    rows, width, stack = len(GATES[cell]) * hidden, proj or hidden, layers * directions
    x, h0 = take(steps, batch, inputs), take(stack, batch, width)
    c0 = take(stack, batch, hidden) if cell == "lstm" else None
    weights = []
    for index in range(stack):
        shapes = [(rows, inputs if index < directions else directions * width), (rows, width), (rows,), (rows,)]
        weights.append(Weights(*(take(*shape) for shape in shapes), take(proj, hidden) if proj else None))
    return Problem(cell, "float32", x, tuple(weights), directions, h0, c0, lengths)


def assert_named_and_allowed(run, cause):
    result = run([])
    assert (result.verdict, cause_ids(result)) == ("different", [cause])
    allowed = run([cause])
    assert (allowed.verdict, [one.id for one in allowed.allowed]) == ("equivalent", [cause])


ROUTES = [
    pytest.param(route, cause, cell, marks=[GROUP] if route is live_layer else [], id=f"{route.__name__}-{cause}")
    for route in (function, adapter, file_against_function, live_layer, probes)
    for cause, cell in PLANTED
    # An activation is measured with weights of our own.
    if (route, cause) != (live_layer, "approximate-activation")
    # One layer has no wiring.
    if cause != "stack-wiring" or route not in (file_against_function, live_layer)
]


@pytest.mark.parametrize(("route", "cause", "cell"), ROUTES)
def test_a_fault_in_code(route, cause, cell, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    proj = 3 if cause == "projection-not-fed-back" else 0
    options = {"cases": CASES, "strict": cause == "nan-from-padding"}
    assert_named_and_allowed(route(cell, {cause: value_of(cause, cell)}, proj, options), cause.partition(":")[0])


def blocks(array, edit):
    return np.concatenate(edit(*np.split(array, len(array) // 6)))


def in_weights(edit, *kinds):
    return lambda weights: {name: edit(a) if name.startswith(kinds or "") else a for name, a in weights.items()}


def moved_candidate_bias(weights):
    for end in ("_l0", "_l0_reverse"):
        weights[f"bias_ih{end}"][12:] += weights[f"bias_hh{end}"][12:]
        weights[f"bias_hh{end}"][12:] = 0
    return weights


def split_the_other_way(weights):
    for end in ("_l0", "_l0_reverse"):
        joined = np.hstack([weights[f"weight_ih{end}"], weights[f"weight_hh{end}"]])
        weights[f"weight_hh{end}"], weights[f"weight_ih{end}"] = np.split(joined, [6], axis=1)
    return weights


def declared(cell, **conventions):
    plain = {"gate": "sigmoid", "slope": 0.2, "candidate": "", "output": "", "cell_clip": 0, "reset_before": False}
    stored = json.dumps([{"cell": cell, "merge": ""} | plain | conventions])
    return lambda weights: weights | {"rnnparity_conventions": np.array(stored)}


IN_FILES = [
    ("gate-order", "lstm", in_weights(lambda a: blocks(a, lambda i, f, g, o: (i, g, f, o)))),
    ("weights-transposed", "lstm", in_weights(lambda a: blocks(a, lambda *gates: [g.T for g in gates]), "weight_hh")),
    ("concat-order", "gru", split_the_other_way),
    ("direction-merge", "lstm", declared("lstm", merge="sum")),
    ("bias-handling", "lstm", in_weights(np.negative, "bias_hh")),
    ("bias-handling", "gru", in_weights(np.negative, "bias")),
    ("bias-handling", "gru", in_weights(np.zeros_like, "bias_ih")),
    ("forget-bias", "lstm", in_weights(lambda a: blocks(a, lambda i, f, g, o: (i, f + 1, g, o)), "bias_ih")),
    ("gate-activation", "lstm", declared("lstm", gate="hard_sigmoid")),
    ("cell-activation", "gru", declared("gru", candidate="softsign")),
    ("cell-clip", "lstm", declared("lstm", cell_clip=1.5)),
    ("gru-reset-placement", "gru", declared("gru", reset_before=True)),
    ("gru-candidate-bias", "gru", moved_candidate_bias),
    ("gru-update-flipped", "gru", in_weights(lambda a: blocks(a, lambda r, z, n: (r, -z, n)))),
]


@pytest.mark.parametrize(("cause", "cell", "edit"), IN_FILES, ids=[f"{cause}-{cell}" for cause, cell, _ in IN_FILES])
def test_a_fault_in_a_file(cause, cell, edit, tmp_path):
    np.savez(tmp_path / "a.npz", **state_dict(cell))
    np.savez(tmp_path / "b.npz", **edit(state_dict(cell)))
    assert_named_and_allowed(
        lambda allow: compare(tmp_path / "a.npz", tmp_path / "b.npz", cases=CASES, allow=allow), cause
    )


@pytest.mark.parametrize("seed", range(4))
def test_trained_weights_meet_the_sustained_input_that_shows_a_clip(seed, tmp_path):
    weights = {name: a for name, a in state_dict("lstm", hidden=16).items() if "reverse" not in name}
    weights["bias_ih_l0"][16:32] += 3
    np.savez(tmp_path / "a.npz", **weights)
    clipping = port("lstm", {"cell-clip": 5})

    def only_y(x, weights):
        zeros = np.zeros((1, x.shape[1], len(weights["bias_ih_l0"]) // 4), x.dtype)
        return clipping(x, weights, zeros, zeros, np.full(x.shape[1], len(x)))[0]

    result = compare(tmp_path / "a.npz", only_y, cases=10, seed=seed, pin={"layers": 1, "directions": 1})
    assert [(cause.id, cause.value) for cause in result.causes] == [("cell-clip", 5)]


def test_allowing_a_leak_does_not_hide_a_fault_beside_it():
    run = live_layer("lstm", {"state-leaks-between-calls": True, "scaled": 1.001}, 0, {"cases": CASES, "strict": False})
    assert run(["state-leaks-between-calls"]).verdict == "different"
