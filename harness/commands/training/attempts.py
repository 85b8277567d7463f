"""Runs the two sides until they can be held against each other. That may take a second attempt, made otherwise."""

import contextlib
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from ....implementations.training.record import Batching
from ....implementations.training.script import RaisedInTraining
from ....implementations.weights.mapping import WeightMapping
from ...examining.examination import Progress
from ...judging.training import CHANGES, GRADIENTS, Gaps
from ...settings import Settings
from .following import Attempt, Followed, Following, with_layers
from .learners import Failed, Learner, open_objects, script_words, start_script, tell_apart
from .orders import in_the_best_order
from .pair import Pair
from .traced import OTHER_BATCHES, Traced, first_other_batch

_REPLAYED = 5  # updates, where a side has no loop of its own
_SEEN_ALONE = 16  # updates of a script whose counterpart is no script


@dataclass
class Attempts:
    specs: Sequence[object]
    settings: Settings
    steps: int | None
    progress: Progress
    opened: ExitStack

    def replayed_pair(self, data: Batching | None) -> Pair:
        """Return a pair of which at least one side has no loop, so that rnnparity's own makes the updates."""
        by_side = {}
        for side, spec in enumerate(self.specs):  # first, so that a mistake in its name shows before a script runs
            if not script_words(spec):
                by_side[side] = open_objects(spec, self.settings.for_side(side), data, self.opened)
        for side in {0, 1} - by_side.keys():
            (by_side[side],), _ = self._followed([side], Attempt(_SEEN_ALONE), self.opened, describes=True)
        learners = [by_side[0], by_side[1]]
        tell_apart(learners)
        pair = in_the_best_order(Pair(learners[0], learners[1], self.steps or _REPLAYED, self.settings))
        with contextlib.suppress(Failed):
            pair.make_first_updates()  # before a stage undoes anything
        return pair

    def traced_pair(self) -> Pair:
        attempt = Attempt(self.steps)
        while True:
            with ExitStack() as running:
                try:
                    pair = self._pair(attempt, running)
                except RaisedInTraining:
                    if attempt.is_plain:
                        raise
                    attempt = replace(attempt, is_plain=True)  # the script may count on whole epochs
                    continue
                better = _better_attempt(pair, attempt)
                if better is None:
                    self.opened.enter_context(running.pop_all())
                    return pair
                attempt = better

    def twins(self, traced: Traced) -> list[Gaps]:
        """Run A against itself from shaken weights, as far as the two were compared."""
        self.progress("running A against itself", 0, 0)
        attempt = replace(traced.followed.attempt, mapping=None, is_shaken=True)
        if not traced.followed.epoch_limits:
            attempt = replace(attempt, steps=len(traced.gaps))
        with ExitStack() as running:
            _, followed = self._followed([0, 0], attempt, running, describes=False)
        return [measured.gaps for measured in followed.measured]

    def _pair(self, attempt: Attempt, running: ExitStack) -> Pair:
        learners, followed = self._followed([0, 1], attempt, running, describes=True)
        pair = Pair(learners[0], learners[1], _REPLAYED, self.settings, attempt.mapping, traced=Traced(followed))
        assert pair.traced is not None
        if not pair.traced.gradients_agree:
            with contextlib.suppress(Failed, ValueError, LookupError):
                pair.traced = Traced(followed, first_other_batch(pair.feeding))
        return pair

    def _followed(
        self, sides: list[int], attempt: Attempt, running: ExitStack, describes: bool
    ) -> tuple[list[Learner], Followed]:
        learners, scripts, scratches = [], [], []
        for side in sides:
            learner, script, scratch = start_script(str(self.specs[side]), self.settings.for_side(side), running)
            learners.append(learner)
            scripts.append(script)
            scratches.append(scratch)
        tell_apart(learners)
        for learner, script in zip(learners, scripts):
            learner.submit("follow_script", replace(script, label=learner.label), attempt.is_plain)
        followed = Following(learners, attempt, self.progress).run()
        for scratch in scratches:
            scratch.keep_downloads()
        for learner in learners if describes else ():
            learner.submit("describe")
        for learner, trace in zip(learners, followed.traces) if describes else ():
            learner.setup = learner.take()
            with_layers(learner, trace)
        return learners, followed


def _better_attempt(pair: Pair, attempt: Attempt) -> Attempt | None:
    """Return another way to run the scripts, if this one may have made them differ."""
    traced = pair.traced
    assert traced is not None
    if not attempt.is_plain and (_may_be_our_order(pair, traced) or _may_be_our_epochs(pair, traced)):
        return replace(attempt, is_plain=True)
    # Layers that are paired wrongly show in the very first update.
    has_begun_well = bool(traced.gaps) and not traced.gaps[0].unjudged and 0 not in traced.partings(GRADIENTS).values()
    if attempt.mapping or has_begun_well:
        return None
    with contextlib.suppress(Failed, ValueError, LookupError):
        mapping = in_the_best_order(pair).mapping
        if mapping.complete and traced.followed.mapping and _pairs_of(mapping) != _pairs_of(traced.followed.mapping):
            return replace(attempt, mapping=mapping)
    return None


def _may_be_our_order(pair: Pair, traced: Traced) -> bool:
    """Two scripts that shuffle their data unequally often meet the same batches only if nothing is shuffled."""
    if OTHER_BATCHES not in traced.unjudged:
        return False
    giver, taker = pair.feeding.giver, pair.feeding.taker
    is_one_size = giver.size * giver.batching.passes == taker.size * taker.batching.passes
    return is_one_size and giver.batching.examples in (None, taker.batching.examples or giver.batching.examples)


def _may_be_our_epochs(pair: Pair, traced: Traced) -> bool:
    """A schedule by updates and one by epochs may be the same, until the epochs are cut."""
    if not traced.followed.epoch_limits or not traced.partings(CHANGES):
        return False
    a, b = (learner.setup.updating for learner in pair.learners)
    by_epoch = b if a.schedule_is_by_update else a
    return a.schedule_is_by_update != b.schedule_is_by_update and len(set(by_epoch.rates.values())) > 1


def _pairs_of(mapping: WeightMapping) -> set[str]:
    pairs = set()
    for layers in mapping.pairs:
        for name in layers.a.roles.keys() & layers.b.roles.keys():
            pieces = (*layers.a.roles[name].pieces, *layers.b.roles[name].pieces)
            pairs.add(repr([(piece.tensor.name, piece.index, piece.axes, piece.rows) for piece in pieces]))
    return pairs
