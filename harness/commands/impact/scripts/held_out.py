"""The held-out examples, as each side's model takes them; and its outputs, as A's would be."""

import numpy as np

from .....cases.dtypes import Array
from .....cases.errors import UsageError
from .....implementations.data.names import meaning_of
from .....implementations.data.parts import Data
from .....implementations.training.record import Batch, Batching, Named
from ...training.conversions import real_steps
from ...training.feeding import Feeding, matches
from ...training.given_data import each_batch
from ...training.learners import Failed, Learner
from ...training.pair import Pair
from ...training.rows import Examples, resized


class HeldOut:
    """It is made while the pair can still be asked, and used after that."""

    def __init__(self, data: Data, pair: Pair) -> None:
        try:
            self._views = pair.views
            leaves_steps_out = not all(places.all() for places in pair.counted(0).values())
        except Failed as failure:
            raise UsageError(f"{failure} So they cannot be scored alike; `rnnparity training` says more.") from None
        self._pair = pair
        batches = list(each_batch(data, 1024))
        self._inputs = _joined([batch.inputs for batch in batches])
        self.labels = next(iter(_joined([batch.labels for batch in batches]).values()))
        self._examples = Examples(Batching([Batch(self._inputs, {})], own=False), 0)
        self._feedings = [self._feeding(data, side) for side in (0, 1)]
        self.real = self._real_steps(leaves_steps_out)

    def _feeding(self, data: Data, side: int) -> Feeding:
        view = self._views[side]
        for match in matches(self._examples, view.examples):
            feeding = Feeding(match)
            if not feeding.missing_inputs:
                return feeding
        shapes = [
            ", ".join(f"{name} {list(arrays[name].shape[1:])}" for name in names)
            for arrays, names in ((self._inputs, self._inputs), (view.examples.first, view.examples.inputs))
        ]
        raise UsageError(
            f"{data.name} has {shapes[0]} for each example, and the model of {view.learner.label} takes {shapes[1]}. "
            "Save the held-out examples as the scripts give them to their models."
        )

    def _real_steps(self, leaves_steps_out: bool) -> Array | None:
        main = self._inputs[self._examples.main]
        for name, array in self._inputs.items():
            if meaning_of(name) == "mask":
                return array.astype(bool)
            if meaning_of(name) == "lengths":
                return np.arange(main.shape[1]) < array.reshape(-1, 1)
        return real_steps(main) if leaves_steps_out else None

    def outputs_of(self, trained: Learner, side: int) -> Named:
        """In batches of the size that it was trained with. The last is filled up with the first examples."""
        feeding, view, count = self._feedings[side], self._views[side], len(self.labels)
        size, parts = feeding.taker.size, []
        for start in range(0, count, size):
            rows = {name: array[np.arange(start, start + size) % count] for name, array in self._inputs.items()}
            order = feeding.order(rows)
            batch = feeding.taker.as_batch(feeding.converted({name: array[order] for name, array in rows.items()}))
            own = trained.ask("outputs", batch.inputs, False)
            part = {}
            for key, output in view.outputs.items():
                values = output.convert(output.placing.rows(own[output.name], size))[np.argsort(order)]
                part[key] = self._pair.lifted(side, key, values.astype(float))
            parts.append(part)
        return {key: self._as_long_as_labels(values[:count]) for key, values in _joined(parts).items()}

    def _as_long_as_labels(self, values: Array) -> Array:
        """torch leaves out the steps that are padding in every row."""
        if self.real is None or values.ndim < 3 or values.shape[1] > self.real.shape[1]:
            return values
        return resized(values, (*self.real.shape[:2], *values.shape[2:]))


def _joined(parts: list[Named]) -> Named:
    joined = {}
    for name in parts[0]:
        shape = np.max([part[name].shape[1:] for part in parts], axis=0)
        joined[name] = np.concatenate([resized(part[name], (len(part[name]), *shape)) for part in parts])
    return joined
