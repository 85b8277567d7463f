"""Code whose state is optional, as in `step(frame, state=None)`, has to be given it back in each frame but the first.

It is bound with zeros as its first state. From there on it is like any model that takes a state.
"""

from collections.abc import Iterator

import numpy as np

from ...cases.problem import Outputs
from ...implementations.names import named_as_state
from .arrangement import Arrangement


def unfed_states(arrangement: Arrangement) -> list[str]:
    """Return the names of A's optional arguments for a state, if it is given none of them."""
    specs = arrangement.sides[0].description.inputs
    names = [spec.name for spec in specs if spec.optional and named_as_state(spec.name)]
    fed = {feed.path[0] for feed in arrangement.callings[0].feeds}
    return names if fed.isdisjoint(names) else []


def zero_states(arguments: list[str], outputs: Outputs) -> Iterator[Outputs]:
    """Yield the ways to fill the arguments with zeros in the shape of the last outputs, named as data would be."""
    for first in range(1, len(outputs)):
        zeros = {name: np.zeros_like(array) for name, array in list(outputs.items())[first:]}
        if len(zeros) == len(arguments):
            yield dict(zip(arguments, zeros.values()))
        paths = [name.split(".") for name in zeros]
        shared = 0
        while all(len(path) > shared + 1 and path[shared] == paths[0][shared] for path in paths):
            shared += 1
        for argument in arguments:
            yield {".".join([argument, *path[shared:]]): array for path, array in zip(paths, zeros.values())}
            yield {f"{argument}.{place}": array for place, array in enumerate(zeros.values())}


def are_the_same(first: Outputs, second: Outputs) -> bool:
    if first.keys() != second.keys():
        return False
    return all(a.shape == second[name].shape and np.allclose(a, second[name]) for name, a in first.items())
