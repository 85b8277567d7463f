"""A recording as a side: of a whole model, or of cells."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs
from threadpoolctl import threadpool_limits

from ....cases.case import GIVEN, parse_id
from ....cases.errors import UsageError
from ....cases.space import Space, Support
from ....implementations.programs.calling import Request
from ....reports.result import Comparison
from ...binding.binding import Binding
from ...binding.recorded import bind_to_recording, recorded_pieces
from ...examining.examination import Progress
from ...examining.recorded import Recorded, examine_recorded
from ...judging.verdict import summarise
from ...opening.opening import open_side
from ...opening.recording import Recording, split_recording
from ...opening.replaying import ReplayedCells, ReplayedModel
from ...opening.side import Side, told_apart
from ...opening.workers.runner import InProcess
from ...running.models.recorded import Piece
from ...running.models.trial import ModelTrial
from ...settings import Settings
from .plan import Plan, trial_between, whole_replay_line
from .printed import open_whole, refuse_options


@dataclass(frozen=True)
class WithRecording:
    """Two whole models, of which one or both are recordings."""

    binding: Binding
    replayed: Sequence[ReplayedModel | None]

    def check_the_data(self) -> None:
        """A recording holds its own inputs. Any that the user gives beside it must be among them."""
        trial = self.binding.trial
        for case in trial.leading if trial.recipe.rows else ():
            for side, calling, adapter in zip(trial.sides, trial.callings, self.replayed):
                if (
                    adapter
                    and case.regime == GIVEN
                    and side.run(Request("run", calling, trial.recipe.build(case))).failure
                ):
                    raise UsageError(f"{side.label} was not recorded on this data. Record it with the same --data.")

    def compared(self, settings: Settings, progress: Progress) -> Comparison:
        trial = replace(self.binding.trial, replay=whole_replay_line(self.binding.trial.sides, settings))
        side = 0 if self.replayed[0] else 1
        adapter = self.replayed[side]
        assert adapter is not None

        def pieces(granted: ModelTrial) -> Iterator[Piece]:
            for piece in recorded_pieces(adapter, side, granted):
                if settings.case in (None, piece.case.id) and (piece.case.regime == GIVEN or not settings.only_data):
                    yield piece

        live = None if all(self.replayed) else 1 - side
        with threadpool_limits(1), np.errstate(all="ignore"):
            section = examine_recorded(
                Recorded(trial, pieces, live, resolution=adapter.model.resolution), settings, progress
            )
        if not section.cases_run:
            raise UsageError(
                f"{trial.sides[side].label} holds no such case, or none of the sizes that the other side takes. "
                f"Record it with --pin steps={trial.limits.example['steps']}."
            )
        result = summarise([each.info() for each in trial.sides], [section], settings.seed, [])
        return structs.replace(result, scope="whole", binding=self.binding.links)


def open_recordings(specs: Sequence[object], opened: ExitStack) -> list[Recording | None]:
    """For each side, its recording if it is one."""
    recordings = [Recording(*named) if (named := split_recording(spec)) else None for spec in specs]
    for recording in filter(None, recordings):
        opened.callback(recording.close)
    return recordings


def with_recording(
    specs: Sequence[object], recordings: Sequence[Recording | None], settings: Settings, opened: ExitStack
) -> WithRecording:
    sides = []
    replayed: list[ReplayedModel | None] = []
    for index, (spec, recording) in enumerate(zip(specs, recordings)):
        if recording is None:
            sides.append(open_whole(spec, settings.for_side(index), opened))
            replayed.append(None)
        elif recording.model is None:
            raise UsageError(f"{spec} is a recording of cells, and no whole model. Compare it with a cell.")
        else:
            replayed.append(adapter := ReplayedModel(recording, recording.model))
            sides.append(Side(str(spec), InProcess(adapter), {}, str(spec), own_weights=True))
    return WithRecording(bind_to_recording(told_apart(sides), replayed, settings), replayed)


def compare_with_recording(
    specs: Sequence[object],
    settings: Settings,
    opened: ExitStack,
    run: Callable[[Plan, Settings], Comparison],
    progress: Progress,
) -> Comparison:
    recordings = open_recordings(specs, opened)
    spec = next(str(spec) for spec, recording in zip(specs, recordings) if recording)
    if not any(recording and recording.model for recording in recordings):
        return run(_plan_of_cells(specs, recordings, settings, opened), settings)
    refuse_options(replace(settings, case=None), spec)
    bound = with_recording(specs, recordings, settings, opened)
    bound.check_the_data()
    return bound.compared(settings, progress)


def _plan_of_cells(
    specs: Sequence[object], recordings: Sequence[Recording | None], settings: Settings, opened: ExitStack
) -> Plan:
    cases = [parse_id(case) for case in next(filter(None, recordings)).cases if settings.case in (None, case)]
    sides = []
    for index, (spec, recording) in enumerate(zip(specs, recordings)):
        if recording is None:
            sides.append(opened.enter_context(open_side(spec, settings.for_side(index))))
            continue
        names = {name for case in recording.cases[:1] for name in recording.arrays(case)}
        support = Support(gradients="d_x" in names, weight_gradients="d_weight_ih_l0" in names, projection=True)
        cells = dict.fromkeys((parse_id(case).cell for case in recording.cases), support)
        sides.append(Side(str(spec), InProcess(ReplayedCells(recording)), cells, str(spec)))
    sides, trials = told_apart(sides), []
    for cell, dtype in dict.fromkeys((case.cell, case.dtype) for case in cases):
        if settings.cell in (None, cell) and all(cell in side.support for side in sides):
            support = sides[0].support[cell] & sides[1].support[cell]
            chosen = [case for case in cases if (case.cell, case.dtype) == (cell, dtype) and not support.lacks(case)]
            trial = trial_between(cell, Space(cell, dtype, support), sides, settings)
            trials += [replace(trial, cases=tuple(chosen))] if chosen else []
    if not trials:
        raise UsageError(f"{sides[0].label} and {sides[1].label} have no case in common. Record one that both support.")
    return Plan(sides, trials)
