"""The search for one or two departures with which the readable side gives the other side's outputs.

Every suspect first runs on a few steps, up to just past the first wrong one. That rules out nearly all of them.
Two faults are found by holding a promising suspect, and trying each other one beside it.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ....cases.dtypes import Array
from ....cases.thresholds import BITS_OF_A_NUMBER, EVIDENCE_BITS, NEARLY_ALL, NEARLY_RIGHT
from ....implementations.programs.departure import Departure, Departures, around_of
from . import lineup
from .approximations import fitted_curve, known_forms
from .bench import Bench, Window
from .numbers import numbers_of, refined, rescaled, rounded

_STEPS, _VALUES = 14, 24  # past the first wrong step, and in all, for the first look at a suspect
_FITTING_STEPS = 28  # for fitting its numbers
_MORE_STEPS, _MORE_VALUES = 64, 128  # for a second look
_MOST_STEPS, _MOST_VALUES = 1024, 512  # for the last look, before the judge's
_SHORTLIST = 4
_CLEARLY_BETTER = 0.5  # a score that is less by this
_COSTLY = ("gate-activation", "cell-activation")
_MOST_BITS = 12  # that one value counts for, where it is only asked whether a search is worth starting
_MOST_ALIKE = 40  # suspects that fit the first steps, and are followed further
_PREDICTED_PAIRS = 150
_FEWEST_STEPS = 4
_SCRAMBLED = 0.5  # the gap varies by this share of what the outputs do
_MOST_REARRANGED = 8192
_FEW_HELD = 2  # where there are only the suspects around the model
_MOST_HELD = 9
_MOST_WORK = 12_000  # suspects
_AT_ONCE = 2048
_MOST_OFFERS = 4  # to the judge


class Search:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._onsets: dict[Departures, float] = {}
        self._alone: dict[Departure, float] = {}  # each one's score
        self._in_pairs: dict[Departure, float] = {}  # the best score of a pair that it is in
        self._early: dict[Departure, float] = {}  # the scores of those that get the first wrong step right
        self._effects: dict[Departure, Array] = {}  # on the first window
        self._leads: list[Departure] = []  # those that are right for longer than the unchanged side is
        self._nearly: list[tuple[float, Departures, Window]] = []  # those that nearly fit, each after its largest gap

    def resets(self) -> list[Departures]:
        """Only a state that is lost, which is quick to try."""
        if np.isinf(onset := self._onset(())):
            return []
        return self._beside((), lineup.resets(self._bench, int(onset), of_all_layers=True))

    def explanations(self) -> Iterator[list[Departures]]:
        """All of one kind that fit, the plainest first. If the judge accepts none of them, the search goes on."""
        offered: set[Departures] = set()
        found_in_turn = (found or self._nearest() for found in self._stages()) if self._bench.wanted else ()
        for found in itertools.islice(filter(None, found_in_turn), _MOST_OFFERS):
            if new := [suspect for suspect in self._with_either_scale(found) if suspect not in offered]:
                offered.update(new)
                yield new

    def _stages(self) -> Iterator[list[Departures]]:
        bench = self._bench
        if np.isinf(self._onset(())):  # the gap is too small for any suspect but an approximation
            yield self._approximations((), with_curve=True)
            return
        last = self._window((), _MOST_STEPS, _MOST_VALUES)
        if np.log2(last.gaps(bench.values([()], last)).clip(1, 2**_MOST_BITS)).sum() < EVIDENCE_BITS:
            yield self._approximations((), with_curve=True)
            return
        general, local = lineup.everywhere(bench.sites), lineup.in_places(bench.sites)
        of_input, (evident, delays) = lineup.of_the_input(bench), lineup.delays(bench)
        yield self.resets()
        yield self._verified([(delay,) for delay in (*evident, *delays)])
        self._leads = list(evident)
        short_delays = [delay for delay in delays if abs(around_of((delay,)).late_by) <= 2]
        if bench.sites.in_rows and general:
            yield self._beside((), [*general, *of_input])
        else:  # each suspect costs calls of its own, and those around the model cost least
            yield self._beside((), of_input)
            self._score_alone(delays)
            yield from self._pairs([*of_input, *short_delays], [], _FEW_HELD)
            yield self._beside((), general)
        if general:
            yield self._beside((), local) if bench.work < _MOST_WORK else []
            # These need windows of their own.
            if unflipped := [(each,) for each in (*general, *local) if _needs_all_steps((each,))]:
                yield self._tried(unflipped, self._window(unflipped[0]))
            self._score_alone(delays)
            yield from self._pairs([*general, *of_input, *local, *short_delays], general, _MOST_HELD)
            yield self._rearranged([*general, *local])
        yield self._approximations((), with_curve=True)
        for held in sorted(self._alone, key=self._alone.__getitem__)[:1]:
            yield self._approximations((held,), with_curve=True)

    def _score_alone(self, delays: list[Departure]) -> None:
        for delay in (delay for delay in delays if delay not in self._alone):
            window = self._window((delay,))
            self._alone[delay] = float(window.scores(self._bench.values([(delay,)], window))[0])

    def _pairs(self, departures: list[Departure], general: list[Departure], most: int) -> Iterator[list[Departures]]:
        """So many suspects are held in turn. Beside one that is right for long, only the general ones are tried."""
        bench, onset = self._bench, self._onset(())
        # A suspect that changes nothing on its own is left out.
        others = [each for each in departures if self._effects.get(each, np.ones(1)).any()]
        yield [] if bench.is_spent else self._tried(self._predicted_pairs(), self._window(()))
        for count, held in enumerate(itertools.islice(self._promising(), most)):
            if bench.work > _MOST_WORK or bench.is_spent:
                break
            # One that is right for longer than the unchanged side has earned its cost.
            may_reset = held in self._leads or not bench.is_spent_on_resets
            if not may_reset and around_of((held,)).reset_every:
                continue
            if np.isfinite(later := self._onset((held,))):
                resets = lineup.resets(bench, int(later), of_all_layers=held in self._leads) if may_reset else []
                beside = general if later > onset + _MORE_STEPS else others
                # Each activation costs a run of its own, and all other suspects share a few.
                yield self._beside((held,), [*resets, *(each for each in beside if each.cause not in _COSTLY)])
                yield self._beside((held,), [each for each in beside if each.cause in _COSTLY])
            if count == 0 and general:
                yield self._approximations((), with_curve=False)

    def _nearest(self) -> list[Departures]:
        """The suspect that has come nearest without fitting, since this was last asked."""
        nearly, self._nearly = self._nearly, []
        for _, suspect, window in sorted(nearly, key=lambda entry: entry[0])[:1]:
            plain = rounded(self._bench, suspect, window)
            return [plain] if self._has_evidence(plain, window) else []
        return []

    def _with_either_scale(self, found: list[Departures]) -> list[Departures]:
        """A model that normalises its input, or is nearly linear, hands a gain on to its output.

        So a gain is also tried at the other end. If both fit, the one that fits better comes first.
        """
        moved = lineup.with_gain_at_the_other_end(found[0])
        window = self._window((), _FITTING_STEPS, 2 * _VALUES)
        if moved is None or window.gaps(self._bench.values([moved], window)).max(initial=0) > NEARLY_RIGHT:
            return found
        if not (rivals := self._verified([moved]) or self._verified(refined(self._bench, [moved], window))):
            return found
        first, other = window.scores(self._bench.values([found[0], rivals[0]], window))
        return [*rivals, *found] if other < first else [*found, *rivals]

    def _rearranged(self, departures: list[Departure]) -> list[Departures]:
        """Every pair of rearrangements. Beside one of those, putting the other right brings the outputs no nearer."""
        window = self._window((), _FEWEST_STEPS, _FEWEST_STEPS)
        wider = self._window(())
        gap = np.nan_to_num(wider.wanted - self._bench.values([()], wider)[0])
        if not self._bench.sites.in_rows or np.std(gap) < _SCRAMBLED * np.std(wider.wanted) or self._onset(()) > 1:
            return []
        chosen = [each for each in departures if lineup.rearranges(each)]
        pairs: list[Departures] = [pair for pair in itertools.combinations(chosen, 2) if not _clash(*pair)]
        pairs.sort(key=lambda pair: sum(each.direction is not None for each in pair))
        for start in range(0, min(len(pairs), _MOST_REARRANGED), _AT_ONCE):
            if not self._bench.is_spent and (found := self._tried(pairs[start : start + _AT_ONCE], window)):
                return found
        return []

    def _approximations(self, given: Departures, with_curve: bool) -> list[Departures]:
        onset = self._onset(given)
        for find in (known_forms, fitted_curve) if with_curve else (known_forms,):
            if not self._bench.is_spent and (found := find(self._bench, given, 0 if np.isinf(onset) else int(onset))):
                return found if not given or self._is_needed(given[0], found[0]) else []
        return []

    def _is_needed(self, departure: Departure, suspect: Departures) -> bool:
        """Whether leaving it out makes the gap many times larger."""
        window = self._bench.window(_MORE_STEPS, _MORE_VALUES)
        others = tuple(each for each in suspect if each != departure)
        with_it, without = np.linalg.norm(window.gaps(self._bench.values([suspect, others], window)), axis=-1)
        return bool(without > 10 * with_it)

    def _onset(self, suspect: Departures) -> float:
        """The first step that it gets wrong."""
        if suspect not in self._onsets:
            self._onsets[suspect] = np.inf
            steps = _MORE_STEPS // 8
            while np.isinf(self._onsets[suspect]) and steps < 8 * self._bench.problem.steps:
                window = self._bench.window(8 * steps, _MORE_VALUES)
                self._onsets[suspect] = float(window.onsets(self._bench.values([suspect], window))[0])
                steps *= 8
        return self._onsets[suspect]

    def _window(self, given: Departures, steps: int = _STEPS, values: int = _VALUES) -> Window:
        """It reaches past the first step that `given` gets wrong."""
        onset = self._bench.problem.steps if _needs_all_steps(given) else self._onset(given)
        return self._bench.window((0 if np.isinf(onset) else onset) + abs(around_of(given).late_by) + steps, values)

    def _beside(self, given: Departures, departures: Sequence[Departure]) -> list[Departures]:
        """Those of the departures that fit, each together with `given`."""
        suspects = [(*given, each) for each in departures if not any(_clash(each, held) for held in given)]
        found: list[Departures] = []
        for start in range(0, len(suspects), _AT_ONCE):
            if not found and not self._bench.is_spent:
                found = self._tried(suspects[start : start + _AT_ONCE], self._window(given), given)
        return found

    def _tried(self, tried: Sequence[Departures], window: Window, given: Departures = ()) -> list[Departures]:
        if not tried or not window.wanted.size:
            return []
        suspects = [given, *tried]
        values = self._bench.values(suspects, window)
        scores = window.scores(values)
        self._remember(suspects, values, scores)
        if len(suspects[-1]) == 1:
            onsets = window.onsets(values)
            self._early |= {suspects[place][0]: scores[place] for place in np.flatnonzero(onsets > onsets[0])}
        ranked = [place for place in np.argsort(scores, kind="stable") if place]
        fitting = [place for place in np.flatnonzero(np.isinf(window.onsets(values))) if place][:_MOST_ALIKE]
        nearly = [] if window.is_exact else ranked[:_SHORTLIST]
        if found := self._verified([suspects[place] for place in (*fitting, *nearly)], given):
            return found
        to_fit = self._worth_fitting(suspects, scores, given)
        if len(suspects[-1]) == 1:
            to_fit += _with_output_scales(suspects, values, window)
        elif len(given) == 1:
            to_fit += _with_output_scales([given], values[:1], window)
        if not to_fit:
            return []
        steps = self._bench.problem.steps if _needs_all_steps(suspects[1]) else _FITTING_STEPS
        fitting_on = self._window(given, steps, 2 * _VALUES)
        fitted = refined(self._bench, to_fit, fitting_on)
        values = self._bench.values([given, *fitted], window)
        scores = window.scores(values)
        self._remember([given, *fitted], values, scores)
        if not (window.is_exact or given):  # the steps that it cuts off may matter more than the fault does
            scores = fitting_on.scores(self._bench.values([given, *fitted], fitting_on))
        # Numbers that fit a few steps may not be exact enough for many.
        enough = scores[0] / 2 if window.is_exact else scores[0] - _CLEARLY_BETTER
        near = [fitted[place] for place in np.argsort(scores[1:])[:_SHORTLIST] if scores[1 + place] < enough]
        longer = self._window(given, max(steps, 2 * _MORE_STEPS), _MORE_VALUES)
        return self._verified(near, given) or self._verified(refined(self._bench, near[:2], longer), given)

    def _worth_fitting(self, suspects: list[Departures], scores: Array, given: Departures) -> list[Departures]:
        """The best of each kind that has numbers. Beside another departure, it must be among the best of all."""
        kinds: dict[tuple[object, ...], Departures] = {}
        for rank, place in enumerate(np.argsort(scores, kind="stable")):
            suspect = suspects[place]
            if place and any(each.fitted for each in suspect) and (len(suspect) == 1 or rank < 4 * _SHORTLIST):
                kind = tuple(
                    (each.fitted, each.layer, each.direction, each.cause, len(each.switches)) for each in suspect
                )
                kinds.setdefault(kind, suspect)
        chosen = list(kinds.values())[: _SHORTLIST * (3 if len(suspects[-1]) == 1 else 2)]
        if any(suspect[-1].cause == "input-scale" for suspect in suspects[1:]) and len(given) + 1 == len(suspects[-1]):
            chosen.append((*given, lineup.UNSCALED_INPUT))
        return chosen

    def _remember(self, suspects: list[Departures], values: Array, scores: Array) -> None:
        """The first suspect is what the others have in common."""
        for suspect, row, score in zip(suspects[1:], values[1:], scores[1:].tolist()):
            if len(suspect) == 1:
                self._alone[suspect[0]] = score
                self._effects[suspect[0]] = np.nan_to_num(row - values[0], posinf=1e15, neginf=1e15)
            for departure in suspect if len(suspect) > 1 else ():
                self._in_pairs[departure] = min(score, self._in_pairs.get(departure, np.inf))

    def _predicted_pairs(self) -> list[Departures]:
        """Those whose effects add up to the gap. Small faults do that, and so do faults in different directions."""
        window = self._window(())
        departures = [
            each for each, effect in self._effects.items() if effect.any() and effect.size == window.wanted.size
        ]
        if not departures:
            return []
        weights = 1 / window.margins / (1 + window.steps - window.steps.min())
        gap = np.nan_to_num(window.wanted - self._bench.values([()], window)[0]) * weights
        effects = np.array([self._effects[each] for each in departures]) * weights
        alone = (effects**2).sum(axis=1) - 2 * effects @ gap
        pairs: list[tuple[float, int, int]] = []
        for first, effect in enumerate(effects[:-1]):
            errors = alone[first] + alone[first + 1 :] + 2 * effects[first + 1 :] @ effect
            pairs += [(errors[place], first, first + 1 + place) for place in np.argsort(errors)[:3]]
        suspects: list[Departures] = [(departures[first], departures[second]) for _, first, second in sorted(pairs)]
        return [suspect for suspect in suspects if not _clash(*suspect)][:_PREDICTED_PAIRS]

    def _promising(self) -> Iterator[Departure]:
        """In turn: the best on its own, the best in any pair so far, and the best that is right at first."""
        held: set[object] = set()
        for scores in itertools.cycle((self._alone, self._in_pairs, self._early)):
            ranked = (
                *self._leads,
                *sorted(scores, key=scores.__getitem__),
                *sorted(self._alone, key=self._alone.__getitem__),
            )
            departure = next((each for each in ranked if _kind(each) not in held), None)
            if departure is None:
                return
            held.add(_kind(departure))
            yield departure

    def _verified(self, suspects: list[Departures], given: Departures = ()) -> list[Departures]:
        """Those that also fit many more steps and rows, with their numbers rounded, and for which there is evidence."""
        onset = self._onset(given)
        for steps, values in ((_MORE_STEPS, _MORE_VALUES), (_MOST_STEPS, _MOST_VALUES)):
            if not suspects:
                return []
            longest_delay = max(abs(around_of(suspect).late_by) for suspect in suspects)
            further = self._bench.problem.steps if any(map(_needs_all_steps, suspects)) else longest_delay
            window = self._window(given, steps + further, values)
            outputs = self._bench.values(suspects, window)
            onsets = window.onsets(outputs)
            for suspect, gaps in zip(suspects, window.gaps(outputs)):
                if 1 < gaps.max(initial=0) < NEARLY_RIGHT and (gaps <= 1).mean() > NEARLY_ALL:
                    self._nearly.append((gaps.max(), suspect, window))
            if len(suspects[0]) == 1 and onset + _STEPS < onsets.max() < np.inf:
                self._leads.append(suspects[int(onsets.argmax())][0])
            suspects = list(itertools.compress(suspects, np.isinf(onsets)))
        fewest = min(map(len, suspects), default=0)
        # Rounding costs many runs, and gives no suspect the evidence that it lacks.
        evident = [suspect for suspect in suspects if len(suspect) == fewest and self._has_evidence(suspect, window)]
        plain = [rounded(self._bench, suspect, window) for suspect in evident]
        return [
            suspect for suspect in dict.fromkeys(plain) if suspect in evident or self._has_evidence(suspect, window)
        ]

    def _has_evidence(self, suspect: Departures, window: Window) -> bool:
        """Each departure must put right more than could be chance. A value that repeats counts once."""
        without = [tuple(other for other in suspect if other is not departure) for departure in suspect]
        whole, *others = self._bench.values([suspect, *without], window)
        distinct = np.unique(window.wanted, return_index=True)[1]
        distinct = distinct[~np.isnan(whole[distinct])]
        # A gap counts only as far as the outputs themselves vary.
        most = np.maximum(np.std(window.wanted[distinct]) / window.margins[distinct], 1) if distinct.size else 1
        for departure, values in zip(suspect, others):
            bits = np.log2(np.clip(window.gaps(values)[distinct], 1, most)).sum()
            if bits < EVIDENCE_BITS + BITS_OF_A_NUMBER * len(numbers_of((departure,))):
                return False
        return True


def _kind(departure: Departure) -> object:
    """Two that differ only in their numbers are of one kind, since those are fitted again in each pair."""
    return departure.with_numbers([0.0] * len(departure.numbers))


def _with_output_scales(suspects: list[Departures], values: Array, window: Window) -> list[Departures]:
    """The suspects that fit much better with a gain and an offset of the output, with those."""
    scaled, scales = rescaled(values, window)
    scores, before = window.scores(scaled), window.scores(values).min()
    places = dict.fromkeys([0, *np.argsort(scores)[:_SHORTLIST]])
    return [(*suspects[place], scales[place]) for place in places if scores[place] < before - _CLEARLY_BETTER]


def _needs_all_steps(suspect: Departures) -> bool:
    """Outputs that are left in reversed order begin with the end of the sequence."""
    return any(each.cause == "reverse-not-flipped" for each in suspect)


def _clash(first: Departure, second: Departure) -> bool:
    """Whether the two set the same switch in the same place, so that one would only undo the other."""
    if dict(first.switches).keys().isdisjoint(dict(second.switches)):
        return False
    places = zip(
        (first.cell or None, first.layer, first.direction), (second.cell or None, second.layer, second.direction)
    )
    return all(None in pair or pair[0] == pair[1] for pair in places)
