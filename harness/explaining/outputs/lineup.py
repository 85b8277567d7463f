"""The suspects. Those inside a layer come from the searches of the convention records."""

import functools
import itertools
from dataclasses import replace

import numpy as np

from ....cases.dtypes import Array
from ....implementations.conventions.catalogue import CAUSES, NUMBERS, SEARCHES, split
from ....implementations.conventions.lengths import FLIPS
from ....implementations.conventions.switches import Allowance, Switches
from ....implementations.programs.departure import Departure, Departures, Site, Sites, around_of
from .bench import Bench

# These change a shape, or have a cause around the model that does the same.
_LEFT_OUT = {"axes", "swaps_final_state", "direction_major_state", "padding_side", "feedback", *vars(Allowance())}
_LEFT_OUT_VALUES = {"hc", "given", "first-input", "swapped-last", "sum", "mean", "sum-every-layer", "mean-every-layer"}
_NEEDS = {"ignores_state": "state", "swaps_initial_state": "state", "ignores_peepholes": "peepholes"}
_NEEDS |= dict.fromkeys(("merge", "wiring", "reverse_unflipped"), "directions")
_NEEDS |= dict.fromkeys(("ignores_lengths", "final_state", "reverse_over_padding", "reverse_mask_unflipped"), "padding")
_OF_BOTH_DIRECTIONS = ("direction-merge", "stack-wiring", "reverse-not-flipped")
_USUAL_SLOPES: list[Switches] = [{"gate": "hard_sigmoid", "slope": slope} for slope in (0.2, 1 / 6)]
_GAINS = (32768, 255, 128, 2, 4, 10, 16, 100, 1000, 4096, 2**23, 2**31, 1.25)
_INPUT_NUMBERS = ("input_gain", "input_offset")
UNSCALED_INPUT = Departure.of("input-scale", _INPUT_NUMBERS, input_gain=1.0, input_offset=0.0)
_LONGEST_DELAY = 4096
_NEAR_RESETS = 3  # a lost state may take so many steps to show


def everywhere(sites: Sites) -> list[Departure]:
    """Each convention, in all the layers of a cell at once."""
    departures: dict[Departure, None] = {}
    for site in sites.layers:
        departures |= dict.fromkeys(_in(site, sites.only_weights))
    return list(departures)


def in_places(sites: Sites) -> list[Departure]:
    """Each convention in one layer, in one direction, and in one direction of one layer."""
    departures: dict[Departure, None] = {}
    for number, site in enumerate(sites.layers):
        is_one_of_several = sum(other.cell == site.cell for other in sites.layers) > 1
        layers = [None, number] if is_one_of_several else [None]
        directions = [None, 0, 1] if site.directions == 2 else [None]
        general = list(_in(site, sites.only_weights))
        for layer, direction in list(itertools.product(layers, directions))[1:]:
            for departure in general:
                if direction is None or departure.cause not in _OF_BOTH_DIRECTIONS:
                    departures[replace(departure, layer=layer, direction=direction)] = None
    return list(departures)


def _in(site: Site, only_weights: bool) -> tuple[Departure, ...]:
    return _in_any_like(replace(site, name=""), only_weights)


@functools.cache
def _in_any_like(site: Site, only_weights: bool) -> tuple[Departure, ...]:
    """Each value that makes just one cause."""
    departures = []
    base = Allowance(site.conventions)
    tried = [
        values for form in (site.form, "torch") for search in SEARCHES for values in search.values(site.cell, form)
    ]
    for values in (*_USUAL_SLOPES * (site.cell in ("lstm", "gru")), *tried):
        changed = base.switched(**values)
        changes, causes = changed.changes(base), list(split(changed, base))
        if len(causes) != 1 or _LEFT_OUT & changes.keys() or _LEFT_OUT_VALUES & set(changes.values()):
            continue
        if "padding" not in site.uses and changes.get("reverse_unflipped") in FLIPS[1:]:
            continue
        if any(_NEEDS[name] not in site.uses for name in changes if name in _NEEDS):
            continue
        if only_weights and (CAUSES[causes[0]].edit is None or "late_forget_bias" in changes):
            continue
        fitted = tuple(name for name in values if name in NUMBERS and NUMBERS[name].in_use(changed.conventions))
        switches = changes | {name: values[name] for name in fitted}
        departures.append(Departure(causes[0], tuple(switches.items()), fitted, site.cell))
    return tuple(departures)


def rearranges(departure: Departure) -> bool:
    """Whether it moves whole blocks of weights or outputs, which leaves little of the right outputs."""
    if departure.cause == "gate-order":
        return len(departure.switches) > 1
    return departure.cause in ("weights-transposed", "direction-merge", "gru-update-flipped")


def of_the_input(bench: Bench) -> list[Departure]:
    """The usual gains and offsets, from which any other is fitted; and frames without their context."""
    main = bench.problem.inputs[0]
    values = bench.problem.values[main.name]
    if not main.is_drawn or values.dtype.kind != "f" or not values.size:
        return []
    mean, spread = float(values.mean()), float(values.std()) or 1.0
    pairs = [(float(gain) ** power, 0.0) for gain in _GAINS for power in (1, -1)]
    pairs += [(-1.0, 0.0), (2.0, -1.0), (0.5, 0.5), (1.0, -mean), (1 / spread, -mean / spread)]
    pairs += [(1.0, sign * offset) for offset in (0.3 * spread, spread, 3 * spread, 128.0) for sign in (1, -1)]
    departures = [Departure.of("input-scale", _INPUT_NUMBERS, input_gain=a, input_offset=b) for a, b in pairs]
    if np.trunc(values).any():
        for gain, offset in ((1.0, 0.0), (float(np.ptp(values)) / 255, (values.min() + values.max()).item() / 2)):
            switches = {"casts_input": True, "input_gain": gain, "input_offset": offset}
            departures.append(Departure.of("input-scale", _INPUT_NUMBERS, **switches))
    if context := bench.trial.recipe.context:
        departures.append(Departure.of("missing-context", blank_context=context))
    return departures


def with_gain_at_the_other_end(suspect: Departures) -> Departures | None:
    """With its gain of the output as one of the input, or the reverse. Nothing unless it has just one of them."""
    others = tuple(each for each in suspect if each.cause not in ("input-scale", "output-scale"))
    around = around_of(suspect)
    if len(others) != len(suspect) - 1 or (around.input_gain == 1) == (around.output_gain == 1):
        return None
    if around.input_gain == 1:
        return *others, Departure.of("input-scale", _INPUT_NUMBERS, input_gain=around.output_gain, input_offset=0.0)
    fitted = "output_gain", "output_offset"
    return *others, Departure.of("output-scale", fitted, output_gain=around.input_gain, output_offset=0.0)


def resets(bench: Bench, onset: int, of_all_layers: bool) -> list[Departure]:
    """The state is lost just before the first step that is wrong.

    That of the recurrent layers is much quicker to try than that of all layers, and mostly the same.
    """
    frame, start = bench.trial.recipe.frame, bench.calling.start
    onset += start
    periods = {frame, *range(onset, max(onset - _NEAR_RESETS, 0), -1)}
    periods |= {1 << max(onset.bit_length() - 1, 0)}
    periods = {period for period in periods if period < start + bench.problem.steps}
    departures = [Departure.of("state-reset", reset_every=n) for n in sorted(periods) if n % frame == 0]
    if bench.sites.layers and not (bench.sites.only_weights or bench.calling.frame or start):
        departures = departures if of_all_layers else []
        departures += [Departure.of("state-reset", loses_state="hc", chunk=period) for period in sorted(periods)]
    if len(bench.calling.state) > 1 and bench.calling.frame:
        departures += [Departure.of("state-reset", lost_state=given) for _, given in bench.calling.state]
    return departures


def delays(bench: Bench) -> tuple[list[Departure], list[Departure]]:
    """Those that a silent beginning points to; and those that are short, or at which the outputs are most alike."""
    name = max(bench.wanted, key=lambda name: len(bench.wanted[name]))
    wanted, as_it_is = (outputs[name][: 4 * _LONGEST_DELAY, 0] for outputs in (bench.wanted, bench.as_it_is))
    if len(wanted) < 4:
        return [], []
    silent = int((wanted != wanted[0]).any(axis=-1).argmax())
    is_silent = silent > 1 or (silent == 1 and not wanted[0].any())
    evident = [Departure.of("delay", late_by=silent)] if is_silent else []
    lags = [lag for lag in dict.fromkeys((*_likeliest_lags(wanted, as_it_is), 1, -1, 2, -2)) if lag]
    others = [Departure.of("delay", late_by=lag) for lag in lags]
    if len(bench.wanted[name]) == bench.problem.steps:
        others += [Departure.of("delay", late_by=lag, late_input=True) for lag in lags if lag > 0]
    return evident, [departure for departure in others if departure not in evident]


def _likeliest_lags(wanted: Array, as_it_is: Array) -> list[int]:
    """By the correlation of their changes from step to step, which a slow or a periodic signal does not blur."""
    size = 2 * len(wanted)
    first, second = (
        np.fft.rfft(np.nan_to_num(np.diff(a, axis=0), posinf=0, neginf=0), size, 0) for a in (wanted, as_it_is)
    )
    likeness = np.fft.irfft(first * second.conj(), size, 0).sum(axis=-1)
    lags = np.fft.fftfreq(size, 1 / size).round().astype(int)
    likeness[np.abs(lags) > 0.75 * len(wanted)] = -np.inf
    return [int(lag) for lag in lags[np.argsort(-likeness)[:3]]]
