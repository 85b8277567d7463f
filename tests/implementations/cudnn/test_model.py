from dataclasses import replace

import numpy as np
import pytest

from rnnparity.cases.case import CELLS, Case
from rnnparity.cases.dtypes import DTYPES
from rnnparity.cases.values import build
from rnnparity.harness.commands.compare.cells import plan_cells
from rnnparity.harness.commands.compare.run import carry_out
from rnnparity.harness.opening.opening import open_side
from rnnparity.harness.settings import Settings
from rnnparity.implementations.conventions.switches import Conventions
from rnnparity.implementations.cudnn.call import run_as_call
from rnnparity.implementations.cudnn.enums import LAYOUTS
from rnnparity.implementations.cudnn.model import CudnnModel, execute
from rnnparity.implementations.cudnn.sample import CHECKSUMS, TOLERANCE, checksums
from rnnparity.implementations.reference import evaluate

RAGGED = Case(steps=6, batch=4, input=3, hidden=5, layers=2, directions=2, lengths=(2, 5, 1, 5), padding="nan")


def test_cudnn_is_given_no_cotangent_for_the_padding_that_is_zeroed_after_it():
    problem, calls = build(RAGGED, True), []
    run_as_call(problem, lambda call: calls.append(call) or execute(call), "time-major")
    real = np.arange(6)[:, None] < problem.lengths
    assert problem.cotangents["y"][~real].any()
    assert np.array_equal(calls[0].cotangents[0], problem.cotangents["y"] * real[..., None])


@pytest.mark.parametrize("cell", CELLS)
def test_the_checksums_of_a_real_gpu(cell):
    wanted = pytest.approx(CHECKSUMS[cell], rel=TOLERANCE)
    assert checksums(evaluate, cell, batch=2) == wanted
    assert checksums(CudnnModel().run, cell) == wanted


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("cell", CELLS)
def test_every_layout_gives_the_reference(cell, layout, departures):
    for case in (RAGGED, replace(RAGGED, lengths=None, bias=False, state=False)):
        problem = build(replace(case, cell=cell, proj=3 * (cell == "lstm")), True)
        outputs = CudnnModel(layout).run(problem)
        assert departures(outputs, problem) == []
        assert outputs.keys() == evaluate(problem).keys()


@pytest.mark.parametrize("dtype", DTYPES)
def test_results_are_in_the_dtype_of_the_case(dtype, departures):
    problem = build(Case(steps=3, batch=2, input=2, hidden=3, lengths=(1, 3), dtype=dtype), True)
    for layout in LAYOUTS:
        outputs = CudnnModel(layout).run(problem)
        assert {array.dtype for array in outputs.values()} == {DTYPES[dtype]}
        assert departures(outputs, problem) == []


def test_whole_sequences_end_to_end_are_not_packed_data(departures):
    def end_to_end(call):
        sequence = np.concatenate([np.arange(size) for size in (4, 3, 2, 2, 2)])
        return execute(replace(call, x=call.x[np.argsort(sequence, kind="stable")]))

    problem = build(RAGGED)
    assert "y" in departures(run_as_call(problem, end_to_end, "packed"), problem)


def test_only_padded_data_holds_an_empty_sequence(departures):
    problem = build(replace(RAGGED, lengths=(2, 0, 1, 5)), True)
    assert departures(CudnnModel("time-major").run(problem), problem) == []
    with pytest.raises(ValueError, match="length 0"):
        CudnnModel("packed").run(problem)


@pytest.mark.parametrize("gradients", [False, True])
@pytest.mark.parametrize("cell", CELLS)
def test_batch_major_feed_is_the_reference_with_swapped_axes(cell, gradients, departures):
    problem = build(replace(RAGGED, cell=cell, state=False, padding="garbage"), gradients)
    if gradients:
        problem = replace(problem, cotangents={name: d * (name == "y") for name, d in problem.cotangents.items()})
    outputs = CudnnModel(feed="batch-major").run(problem)
    assert departures(outputs, problem, Conventions(axes="swapped-masked"), without=("h", "c")) == []
    assert "y" in departures(outputs, problem)


def test_a_tf1_cell_is_the_model_until_the_feed_is_batch_major():
    with (
        open_side("tf1-cell") as tf1,
        open_side("cudnn-model") as fed,
        open_side("cudnn-model:feed=batch-major") as misfed,
    ):
        settings = Settings(cell="lstm", cases=10)
        right, wrong = (carry_out(plan_cells([tf1, side], settings), settings) for side in (fed, misfed))
    assert (right.verdict, right.sides[1].device, "cudnn" in right.sides[1].versions) == ("equivalent", "cpu", False)
    assert (wrong.verdict, [cause.id for cause in wrong.causes]) == ("different", ["axes-swapped"])
