"""The causes of a gap where one side cannot be called again, so that no fresh case can confirm them."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ....cases.dtypes import Array
from ....cases.models.inputs import BATCH
from ....cases.problem import Gradient, Outputs
from ....cases.thresholds import STAND_IN_GAP
from ....implementations.programs.calling import Request
from ....implementations.programs.departure import Departures
from ....implementations.programs.precision import half_type_of
from ...judging.outcome import Outcome
from ...running.models.properties import EXPERIMENTS
from ...running.models.recorded import Piece, Printed, judged_piece
from ...running.models.trial import ModelTrial
from ..outputs.bench import Bench
from ..outputs.search import Search
from .planted import fine_approximation, suspects_for
from .suspect import Suspect, cause_of

_CONFIRMING_STEPS = 4096  # past the first wrong one; the reference takes about a second for them
_MOST_CONFIRMED = 8
_DRAWN = (("typical", 48), ("saturated", 48), ("typical", 512))


@dataclass(frozen=True)
class Findings:
    suspects: list[Suspect] = field(default_factory=list)  # with which the outputs agree
    rivals: list[list[Suspect]] = field(default_factory=list)  # that fit as well, and are not the same in effect
    deciding: Array | None = None  # a main input on which those differ
    if_allowed: list[Suspect] = field(default_factory=list)  # what nothing has shown, and the user may know to be so
    was_cut_short: bool = False  # the model is too large for every suspect to be tried


def granting(trial: ModelTrial, suspects: Sequence[Suspect]) -> ModelTrial:
    return functools.reduce(lambda granted, suspect: suspect.granted(granted), suspects, trial)


def explain_recorded(trial: ModelTrial, side: int, failed: Sequence[tuple[Piece, Outcome]]) -> Findings:
    """Suspects are planted in `side`. They are found on one of the failed pieces, and must fit them all."""
    piece, outcome = max(failed, key=_how_telling)
    pieces = [_cut(*pair) for pair in failed if pair[0] is piece or not pair[0].start]
    if all(isinstance(name, Gradient) for _, each in failed for name in each.differing):
        return Findings([Suspect(cause_of(trial, 1, "backward-only"), ModelTrial.forward)])
    trial = trial.forward()
    outcome = outcome if piece.printed else judged_piece(trial, piece)
    if outcome.status != "differed":
        return Findings()
    narrow = list(_narrow_types(trial, side, outcome))
    declared = [suspect for suspect in narrow if suspect.declared and _fits(granting(trial, [suspect]), pieces)]
    if declared and not piece.printed:
        return Findings(declared[:1])
    if piece.printed:
        piece, outcome = _as_one_batch(piece, outcome, failed)
    if piece.printed:
        unknown = {name: np.ma.getmaskarray(array) for name, array in piece.printed.outputs.items()}
        wanted: Outputs = {name: np.ma.MaskedArray(outcome.wanted[name], mask) for name, mask in unknown.items()}
        outcome = replace(outcome, wanted=wanted)
    bench = Bench(
        trial.calling(side, carried=piece.carried, start=piece.start),
        side,
        outcome,
        piece.printed.steps if piece.printed else {},
    )
    if bench.wanted:
        bench.find_sites()
    fitting: list[Departures] = []
    for found in Search(bench).explanations():
        for departures in _unlike(bench, found)[:_MOST_CONFIRMED]:
            if _fits(granting(trial, suspects_for(bench, departures)), pieces):
                fitting.append(departures)
        if fitting:
            break
    if declared and not fitting:
        return Findings(declared[:1])
    if not fitting:
        can_approximate = (bench.sites.layers and not bench.sites.only_weights) or bench.sites.has_activations
        if_allowed = [*narrow, *([fine_approximation(trial, side)] if can_approximate else [])]
        return Findings(if_allowed=if_allowed, was_cut_short=bench.is_spent)
    first, *rivals = [suspects_for(bench, departures) for departures in fitting]
    return Findings(first, rivals, _deciding(bench, fitting) if rivals else None)


def _how_telling(failure: tuple[Piece, Outcome]) -> tuple[bool, int, int]:
    """The search needs enough values, and enough steps for a recurrence to show."""
    piece, outcome = failure
    values = sum(outcome.got[name].size for name in outcome.differing if not isinstance(name, Gradient))
    return not piece.start, min(values, 64) * min(piece.problem.steps, 4), min(piece.problem.steps, 64)


def _as_one_batch(piece: Piece, outcome: Outcome, failed: Sequence[tuple[Piece, Outcome]]) -> tuple[Piece, Outcome]:
    """With the rows of the other pieces of its shape, since one example may hold too few numbers to name a cause."""
    problem = piece.problem
    alike = [pair for pair in failed if _shapes(pair[0]) == _shapes(piece) and not pair[0].start]
    if len(alike) < 2 or piece.start or piece.carried is not None or BATCH not in problem.inputs[0].shape:
        return piece, outcome
    assert piece.printed and outcome.expectation

    def joined(parts: Sequence[Outputs]) -> Outputs:
        arrays = {
            name: [np.broadcast_to(part[name], outcome.got[name].shape) for part in parts] for name in outcome.gaps
        }
        return {name: np.concatenate(each, axis=1) for name, each in arrays.items()}

    values = dict(problem.values)
    for given in (given for given in problem.inputs if BATCH in given.shape):
        values[given.name] = np.concatenate([each.problem.values[given.name] for each, _ in alike], given.axes.batch)
    problem = replace(problem, values=values, lengths=np.concatenate([each.problem.lengths for each, _ in alike]))
    printed = [each.printed for each, _ in alike if each.printed]
    masks = joined([{name: np.ma.getmaskarray(array) for name, array in each.outputs.items()} for each in printed])
    outputs: Outputs = {
        name: np.ma.MaskedArray(a, masks[name]) for name, a in joined([p.outputs for p in printed]).items()
    }
    envelopes = joined([each.expectation.envelopes for _, each in alike if each.expectation])
    together = replace(
        outcome,
        problem=problem,
        got=joined([each.got for _, each in alike]),
        wanted=joined([each.wanted for _, each in alike]),
        expectation=replace(outcome.expectation, envelopes=envelopes),
    )
    return replace(piece, problem=problem, printed=Printed(outputs, joined([each.steps for each in printed]))), together


def _shapes(piece: Piece) -> list[tuple[int, ...]]:
    return [array.shape for array in piece.problem.values.values()]


def _narrow_types(trial: ModelTrial, side: int, outcome: Outcome) -> Iterator[Suspect]:
    """The type that a side declares, or that its outputs show. Any other has to be allowed before it is tried."""
    hidden = 1 - side
    declared = {trial.precision_of(index): index for index in (0, 1)}
    outputs = (outcome.got, outcome.wanted)
    shown = [half_type_of(each[outcome.differing[0]]) for each in outputs]
    declared |= {} if shown[side] else {shown[hidden]: hidden}
    for precision in dict.fromkeys((*declared, "float16", "int8")):
        if precision and precision != trial.judged.precision:
            summary = f"differs by as much as {precision} rounds"
            cause = cause_of(
                trial, declared.get(precision, hidden), "reduced-precision", value=precision, summary=summary
            )
            granted = functools.partial(ModelTrial.judging, precision=precision, gradients=False)
            yield Suspect(cause, granted, declared=precision in declared)


def _cut(piece: Piece, outcome: Outcome) -> Piece:
    """Without the outputs that A gave as it is; and without the steps that lie far past the first wrong one."""
    piece = replace(piece, own_outputs={})
    printed, steps = piece.printed, piece.problem.steps
    if printed is None or any(len(array) != steps for array in printed.outputs.values()):
        return piece
    kept = first_wrong(outcome)[1] + _CONFIRMING_STEPS
    if steps <= 2 * kept:
        return piece
    # The last steps are run and not compared, since later ones might have changed them.
    outputs = {name: array[: 2 * kept].copy() for name, array in printed.outputs.items()}
    for array in outputs.values():
        array[kept:] = np.ma.masked
    printed = replace(printed, outputs=outputs, steps={name: step[: 2 * kept] for name, step in printed.steps.items()})
    return replace(piece, problem=piece.problem.part(np.arange(2 * kept)), printed=printed)


def first_wrong(outcome: Outcome) -> tuple[str, int, int]:
    """The output, the step and the row at which a gap begins. Of two outputs, the one that has steps is taken."""
    name = max(outcome.differing, key=lambda name: (type(name) is str, len(outcome.got[name])))
    is_wrong = np.asarray(outcome.is_wrong(name).any(axis=-1))
    step = int(is_wrong.any(axis=1).argmax())
    return name, step, int(is_wrong[step].argmax())


def _fits(trial: ModelTrial, pieces: Sequence[Piece]) -> bool:
    statuses = set()
    for piece in pieces:
        statuses.add(judged_piece(trial, piece).status)
        if statuses & {"differed", "faulted"}:
            return False
    return "agreed" in statuses


def _on_drawn(bench: Bench, departures: Departures) -> Iterator[tuple[Array, Array]]:
    """Some inputs that the other side was never given, each with the outputs of the suspect."""
    trial = bench.trial
    calling = replace(
        bench.calling, carried=None, start=0, variant=replace(bench.calling.variant, departures=departures)
    )
    for regime, steps in _DRAWN:
        problem = trial.recipe.build(
            trial.adapted(trial.space.fit(EXPERIMENTS[0], regime=regime, steps=steps, batch=1))
        )
        outputs = trial.sides[bench.side].run(Request("run", calling, problem)).outputs.values()
        yield (
            problem.values[problem.inputs[0].name],
            np.concatenate([[0.0], *(np.ma.filled(a, 0).ravel() for a in outputs)]),
        )


def _are_alike(first: Array, second: Array) -> bool:
    return first.shape == second.shape and np.allclose(first, second, 0, STAND_IN_GAP * np.abs(first).max(), True)


def _unlike(bench: Bench, explanations: list[Departures]) -> list[Departures]:
    """The first of those that name the same causes in the same places, or that are the same in effect."""
    named: dict[frozenset[object], Departures] = {}
    for departures in explanations:
        named.setdefault(frozenset((each.cause, each.layer, each.direction) for each in departures), departures)
    if len(named) < 2:
        return list(named.values())
    # A fault that they share may hide how they differ, as a state that is always lost hides what is done with it.
    shared = set.intersection(*map(set, named.values()))
    kept: dict[Departures, list[Array]] = {}
    for departures in named.values():
        own = tuple(each for each in departures if each not in shared)
        outputs = [values for _, values in itertools.islice(_on_drawn(bench, own), 2)]
        if not any(all(map(_are_alike, outputs, other)) for other in kept.values()):
            kept[departures] = outputs
    return list(kept)


def _deciding(bench: Bench, fitting: list[Departures]) -> Array | None:
    """Of the drawn inputs, the first on which the most suspects differ from each other. Nothing if none differ."""
    inputs: list[Array] = []
    counts = []
    for results in zip(*(_on_drawn(bench, departures) for departures in fitting)):
        inputs.append(results[0][0])
        counts.append(sum(not _are_alike(a, b) for (_, a), (_, b) in itertools.combinations(results, 2)))
    return inputs[int(np.argmax(counts))] if any(counts) else None
