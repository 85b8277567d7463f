"""The two controls, on the user's own model.

`same`: blame counts only if A agrees with a second call of itself.
`changed`: a pass counts only if a fault that is planted in A would have been caught.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from ....cases.case import EVERY_ID, GIVEN, MODEL, Case
from ....cases.thresholds import CLOSE_CALL, MOST_WORK_OF_A_TRIAL, PLANTED, PLANTED_IF_COARSE
from ....implementations.programs.calling import Calling, Planted, Request
from ....implementations.programs.planting import RecurrentWeights
from ....reports.result import PlantedIn, Resolution, Row
from ....reports.words import PLANTED_IN, counted, output, percent
from ...judging.diff import HUGE
from ...judging.ledger import CHANGED, question
from ...judging.models.sight import Sight
from ...judging.outcome import Outcome
from .calls import run_model
from .properties import EXPERIMENTS, against_itself, holds, reseeded
from .trial import ModelTrial

_HEAVY = 20_000_000  # bytes of weights; each planted fault costs a copy of them
_FIRST_IN_A_HEAVY_MODEL = 0.01
_LONG = 1000  # steps; each planted fault costs some twenty runs of its case
_LARGEST_CASES = 6
_USUAL_STEPS = 8
_GIVE_DATA = "Give inputs on which the model's answer varies, with --data FILE (data= in Python)."


def repeats_itself(trial: ModelTrial, side: int, cases: Sequence[Case] = ()) -> bool:
    """The control `same`: whether a second call, with the same seed and a fresh state, gives the same outputs."""
    return holds(against_itself(trial, side, "plain"), [*cases, EXPERIMENTS[0]]) is not False


def samples(trial: ModelTrial, side: int) -> bool:
    """Whether another seed gives other outputs."""
    return holds(reseeded(trial, side)) is False


@dataclass(frozen=True)
class Changed:
    """What the control `changed` has found."""

    rows: list[Row]
    resolution: Resolution | None = None

    @property
    def is_blind(self) -> bool:
        return any(row.status == "open" for row in self.rows)


def changed_control(trial: ModelTrial, agreeing: Sequence[Case], sight: Sight, weights_match: bool) -> Changed:
    """Plant faults on the cases that agreed. With `weights_match`, the weights were found equal by value."""
    control = _planted_faults(trial, agreeing, sight, weights_match)
    if control.is_blind and trial.judged.noisy is not None and weights_match:
        reason = "The noise that is allowed would hide a planted fault, so only the equal weights vouch for this pass"
        return Changed([Row(check=CHANGED, status="excused", reason=reason)])
    return control


def _planted_faults(trial: ModelTrial, agreeing: Sequence[Case], sight: Sight, weights_match: bool) -> Changed:
    if not sight.sees_anything:
        reason = f"No output varied by more than rounding, so a fault could not have shown. {_GIVE_DATA}"
        return Changed([question(reason, CHANGED)])
    recurrence = in_the_recurrence(trial.forward(), _with_a_cheap_start(trial, _telling(agreeing)))
    return replace(recurrence, rows=[*recurrence.rows, *blind_columns(sight, weights_match, trial.judged.precision)])


def add_other_examples(trial: ModelTrial, sight: Sight) -> None:
    """Each column is held against another example's. Where only one example has run, A alone is given some more."""
    if trial.recipe.rows is None or sum(run.count for run in trial.recipe.rows.runs) > 1:
        return
    alone = against_itself(trial, 0, "plain")
    for case in EXPERIMENTS:
        if (outcome := run_model(alone, alone.space.fit(case))).status == "agreed":
            sight.add(outcome)


def further_cases(trial: ModelTrial, control: Changed, agreeing: Sequence[Case], seed: int) -> list[Case]:
    """What a run tries if it is blind, or has seen no recurrence: that may lie along an axis that was never long."""
    cases = []
    if control.is_blind or (control.resolution and control.resolution.planted_in == "columns"):
        tried = set(map(_sizes, agreeing))
        cases += [case for case in trial.far if _sizes(trial.adapted(case)) not in tried]
    for regime in ("typical", "saturated", "tiny", "spiky") if control.is_blind else ():
        for steps, batch in ((2, 1024), (12, 256), (65, 32)):
            cases.append(trial.space.fit(Case(MODEL, steps, batch, regime=regime, seed=seed, resized=batch == 256)))
    return cases


def _sizes(case: Case) -> tuple[int, ...]:
    return case.steps, case.batch, case.along, case.extent


def blind_columns(sight: Sight, weights_match: bool, precision: str, advice: str = _GIVE_DATA) -> Iterator[Row]:
    for name, columns in sight.blind_outputs.items():
        blind = f"{counted(columns.blind, 'column')} of the {len(columns.seen):,} in {output(name)}"
        reason = f"{blind} never moved by more than rounding could move them"
        if weights_match:
            yield Row(check=CHANGED, status="excused", reason=f"{reason}, so only the equal weights vouch there")
        elif precision and columns.seen.any():
            yield Row(check=CHANGED, status="excused", reason=f"{reason} in {precision}, so they are unchecked")
        else:
            yield question(f"{reason}, so a fault there could not have shown. {advice}", CHANGED)


def _telling(agreeing: Sequence[Case]) -> list[Case]:
    """A short typical case first, since it is cheap and mostly enough. Then the largest of each kind."""
    cases = [replace(case, twice=False) for case in agreeing if case.regime != EVERY_ID]

    def unusualness(case: Case) -> tuple[bool, bool, int]:
        is_small = case.steps < 3 or case.batch < 2
        return is_small, case.regime != "typical", abs(case.steps - _USUAL_STEPS) + case.batch // 8 + case.extent

    largest = sorted(cases, key=lambda case: (case.steps < 2, case.steps > 128, -case.batch, -case.steps))
    of_each_kind = {(case.regime, case.along): case for case in reversed(largest)}
    along_axes = {case.along: case for case in sorted(cases, key=lambda case: case.extent) if case.extent < 1000}
    chosen = [*sorted(cases, key=unusualness)[:1], *largest[:_LARGEST_CASES], *of_each_kind.values()]
    return list(dict.fromkeys([*chosen, *along_axes.values()]))


def _with_a_cheap_start(trial: ModelTrial, cases: list[Case]) -> list[Case]:
    """Put the first example of a costly batch before the others. What shows in that row shows in its batch."""
    if not cases or cases[0].regime != GIVEN or trial.work_of(cases[0]) <= MOST_WORK_OF_A_TRIAL:
        return cases
    first_row = trial.space.fit(cases[0], batch=trial.limits.size("batch", 1))
    return list(dict.fromkeys([first_row, *cases]))


def in_the_recurrence(
    trial: ModelTrial,
    cases: list[Case],
    sides: Sequence[int] = (0, 1),
    judged: Callable[[Calling, Case], Outcome] | None = None,
    advice: str = _GIVE_DATA,
) -> Changed:
    """Plant faults in one of those sides. `judged` holds a changed call against a file, if the other side is one."""
    side, weights = _with_recurrent_weights(trial, sides)
    planter = _Planter(trial, side, weights.of_state, cases, judged)
    first: PlantedIn = "recurrent weights" if weights.of_state else "earlier steps"
    planters = {first: planter}
    if weights.of_state and trial.judged.precision:
        # A narrow type may hide a weak recurrence altogether. Its layers are then compared beneath the rounding.
        planters["recurrent layers"] = replace(planter, weights=weights.of_state | weights.of_input)
    for planted_in, chosen in planters.items():
        if share := chosen.smallest_seen():
            reason = f"a change of {percent(share)} in {PLANTED_IN[planted_in]} was seen"
            row = Row(check=CHANGED, status="agreed", reason=reason)
            return Changed([row], Resolution(planted_in=planted_in, share=share))
    if planter.has_any_effect() or (weights.of_state and _is_hidden(planter, weights)):
        widest = PLANTED_IN[list(planters)[-1]]
        change = f"A change of {percent(planter.shares[-1])} in {widest} of {trial.sides[side].label}"
        return Changed([question(f"{change} would not have been seen in any case. {advice}", CHANGED)])
    reason = f"no output depends on {PLANTED_IN[first]}, and each varying column was seen"
    return Changed([Row(check=CHANGED, status="agreed", reason=reason)], Resolution(planted_in="columns"))


def _with_recurrent_weights(trial: ModelTrial, among: Sequence[int]) -> tuple[int, RecurrentWeights]:
    """A, unless only B shows its recurrent weights. A narrow side is the last choice.

    Where noise is allowed, the envelope comes from the noisy side, so the fault is planted there.
    """
    sides = sorted(among, key=lambda side: bool(trial.precision_of(side)))
    if trial.judged.noisy is not None:
        sides = [trial.judged.noisy]
    for side in sides:
        if trial.sides[side].description.weight_bytes:
            found = trial.sides[side].run(Request("recurrent-weights", trial.callings[side])).found
            if isinstance(found, RecurrentWeights) and found.of_state:
                return side, found
    return sides[0], RecurrentWeights()


def _is_hidden(planter: "_Planter", weights: RecurrentWeights) -> bool:
    """Whether something hides weights that have no effect. Their layer may just take one step from zeros, or none."""
    if replace(planter, weights=weights.of_input).is_seen(planter.shares[-1]):
        return False
    trial = planter.trial
    problem = trial.recipe.build(trial.adapted(planter.cases[0]))
    taps = trial.sides[planter.side].run(Request("tap", trial.callings[planter.side], problem)).found
    return not isinstance(taps, list) or any(tap.kind == "recurrent-output" for tap in taps)


@dataclass(frozen=True)
class _Planter:
    """Holds one side against a changed copy of itself, under the judge that A and B were held to."""

    trial: ModelTrial
    side: int
    weights: frozenset[str]  # those that are changed; without any, it is the earlier steps of the input
    cases: list[Case]
    judged: Callable[[Calling, Case], Outcome] | None = None

    @property
    def shares(self) -> list[float]:
        """The changes to try, smallest first."""
        shares = list(PLANTED)
        if self._is_heavy:
            shares[0] = _FIRST_IN_A_HEAVY_MODEL
        # Few of a text's characters may matter to its last token.
        in_text = not self.weights and any(one.is_text for one in self.trial.recipe.inputs)
        if self.trial.judged.precision or self.trial.judged.noisy is not None or in_text:
            shares = list(PLANTED_IF_COARSE)
        return shares

    @property
    def _is_heavy(self) -> bool:
        return self.trial.sides[self.side].description.weight_bytes > _HEAVY

    def smallest_seen(self) -> float | None:
        *small, largest = self.shares
        for share in small:
            if (outcome := self._planted(share, self.cases[0])).status == "differed":
                return self._refined(share, outcome)
        return largest if self.is_seen(largest) else None

    def is_seen(self, share: float) -> bool:
        return any(self._planted(share, case).status == "differed" for case in self.cases)

    def has_any_effect(self) -> bool:
        return any(self._planted(1.0, case).gap > 0 for case in self.cases)

    def _refined(self, share: float, seen: Outcome) -> float:
        """A smaller change, as far as the gap promises. It counts only if it is planted and seen too."""
        is_costly = self._is_heavy or seen.case.steps > _LONG
        if is_costly or self.judged or seen.gap >= HUGE or not self._moves_in_proportion:
            return share
        smaller = rounded_up(share * CLOSE_CALL / seen.gap)
        while smaller < share and self._planted(smaller, seen.case).status != "differed":
            smaller = rounded_up(10 * smaller)
        return min(smaller, share)

    @property
    def _moves_in_proportion(self) -> bool:
        """Token ids cannot be changed by a share."""
        return bool(self.weights) or any(one.is_drawn for one in self.trial.recipe.inputs)

    def _planted(self, share: float, case: Case) -> Outcome:
        trial, calling = self.trial, self.trial.callings[self.side]
        calling = replace(calling, experiment="plain")
        changed = replace(calling, variant=replace(calling.variant, planted=Planted(share, self.weights)))
        if not self.weights:
            changed = replace(changed, experiment="earlier-steps")
        if self.judged:
            return self.judged(changed, case)
        noisy = None if trial.judged.noisy is None else 0
        pair = replace(trial, sides=(trial.sides[self.side],) * 2, callings=(calling, changed), whose=None)
        return run_model(pair.judging(noisy=noisy, misordered={}, same_weights=True), case)


def rounded_up(share: float) -> float:
    """To one digit."""
    unit = 10 ** math.floor(math.log10(share))
    return float(f"{math.ceil(share / unit - 1e-9) * unit:.1g}")
