"""Fits the numbers of suspects, such as a gain or a slope, and then rounds them as far as the outputs allow."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ....cases.dtypes import Array
from ....implementations.programs.departure import Departure, Departures
from .bench import Bench, Window

_ROUNDS = 8
_NUDGE = 1e-3  # as a share of a number
_USUAL = (0.0, 1.0, 1 / 6, 255.0, 1 / 255, 32767.0, 1 / 32767)


def numbers_of(suspect: Departures) -> Array:
    return np.array([number for departure in suspect for number in departure.numbers])


def with_numbers(suspect: Departures, numbers: Array) -> Departures:
    left = iter(numbers)
    return tuple(each.with_numbers(list(itertools.islice(left, len(each.numbers)))) for each in suspect)


def refined(bench: Bench, suspects: Sequence[Departures], window: Window) -> list[Departures]:
    """By Gauss and Newton's method, for all the suspects at once. One that stops improving is left where it was."""
    best = dict(enumerate(suspects))
    errors = dict.fromkeys(best, np.inf)
    trying = dict(best)
    for _ in range(_ROUNDS if suspects else 0):
        nudged = {key: _nudged(suspect) for key, suspect in trying.items()}
        runs = [run for key, suspect in trying.items() for run in (suspect, *nudged[key])]
        residuals = iter(np.nan_to_num((window.wanted - bench.values(runs, window)) / window.margins, nan=0.0))
        for key, suspect in list(trying.items()):
            residual, *moved = itertools.islice(residuals, 1 + len(nudged[key]))
            error, before = float(np.linalg.norm(residual.clip(-1e15, 1e15))), errors[key]
            del trying[key]
            if error < before:
                best[key], errors[key] = suspect, error
            if 0.1 < error < min(0.8 * before, 1e14) and np.abs(moved).max() < 1e15:
                numbers = numbers_of(suspect)
                shares = np.linalg.lstsq((residual - np.array(moved)).T, residual, rcond=1e-6)[0]
                trying[key] = with_numbers(suspect, numbers + shares * _nudges(numbers))
        if not trying:
            break
    return list(best.values())


def _nudges(numbers: Array) -> Array:
    return np.where(numbers == 0, _NUDGE * min(np.abs(numbers).max(), 1.0) or _NUDGE, _NUDGE * np.abs(numbers))


def _nudged(suspect: Departures) -> list[Departures]:
    numbers = numbers_of(suspect)
    return [with_numbers(suspect, numbers + nudge) for nudge in np.diag(_nudges(numbers))]


def rescaled(values: Array, window: Window) -> tuple[Array, list[Departure]]:
    """Each suspect's values with the gain and the offset that fit best; and those, as departures."""
    is_known = np.isfinite(values)
    weights = is_known / np.median(window.margins) ** 2
    known = np.where(is_known, values, 0.0)

    def mean(array: Array) -> Array:
        return np.asarray((weights * array).sum(axis=-1, keepdims=True) / weights.sum(axis=-1, keepdims=True))

    centred = known - mean(known)
    gains = np.nan_to_num(mean(centred * window.wanted) / mean(centred**2), nan=1.0, posinf=1.0, neginf=1.0)
    offsets = np.nan_to_num(mean(window.wanted - gains * known))
    departures = []
    for gain, offset in zip(gains.ravel().tolist(), offsets.ravel().tolist()):
        fitted = "output_gain", "output_offset"
        departures.append(Departure.of("output-scale", fitted, output_gain=gain, output_offset=offset))
    return gains * values + offsets, departures


def rounded(bench: Bench, suspect: Departures, window: Window) -> Departures:
    """With the plainest numbers that still fit: a usual one, a power of two, or one of few digits."""
    if not numbers_of(suspect).size:
        return suspect
    largest = window.gaps(bench.values([suspect], window)).max(initial=0)
    allowed = 1 if largest <= 1 else 2 * largest  # for one that only nearly fits
    # A number may become plain only once another has.
    for place in [*range(len(numbers_of(suspect)))] * min(len(numbers_of(suspect)), 2):
        numbers, options = numbers_of(suspect), []
        if not numbers[place]:
            continue
        for plainer in _plainer(float(numbers[place])):
            options.append(with_numbers(suspect, np.where(np.arange(len(numbers)) == place, plainer, numbers)))
        fits = window.gaps(bench.values(options, window)).max(axis=-1, initial=0) <= allowed
        suspect = next(itertools.compress(options, fits), suspect)
    return suspect


def _plainer(number: float) -> list[float]:
    power = math.copysign(2.0 ** round(math.log2(abs(number) or 1.0)), number)
    near = [usual for usual in (power, *_USUAL) if abs(usual - number) < 0.05 * abs(number)]
    return list(dict.fromkeys([0.0, *near, *(float(f"{number:.{digits}g}") for digits in range(1, 7))]))
