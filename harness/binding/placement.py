"""Where B has the axes of each input. They lie as A's do, unless its fixed sizes allow only another order."""

import itertools
from collections.abc import Mapping

from ...cases.models.inputs import BATCH, STEPS, ModelInput
from ...implementations.names import axis_hint
from .shapes import Shape

_LARGEST_RANK = 5  # that is permuted


def takes_rows_as_steps(shape: Shape | None, batch: int) -> bool:
    """Whether a signature's only free axis is named as steps, and lies where the other side has its batch.

    Such a side takes one sequence of frames, where the other takes one frame of each of several sequences.
    """
    free = [axis for axis, size in enumerate(shape or ()) if isinstance(size, str)]
    return shape is not None and free == [batch] and axis_hint(shape[batch]) == STEPS


def order_for(shape: Shape, one: ModelInput, sizes: Mapping[str, int]) -> tuple[int, ...] | None:
    """For each axis of a declared shape, that of the input. Nothing if no order fits. `sizes` are the example's."""
    sources = list(range(len(one.shape)))
    if len(shape) == len(sources) - 1 and one.axes.time is not None:
        is_one_sequence = one.axes.batch is not None and takes_rows_as_steps(shape, one.axes.batch)
        sources.remove(one.axes.batch if is_one_sequence else one.axes.time)  # type: ignore[arg-type]
    if len(shape) != len(sources):
        return None
    like = one.sized(sizes)

    def score(order: tuple[int, ...]) -> tuple[bool, int, bool]:
        fixed = [(size, source) for size, source in zip(shape, order) if isinstance(size, int)]
        fits = all(size == like[source] or isinstance(one.shape[source], str) for size, source in fixed)
        # A frame or a batch may be smaller than the example's, but that is no reason to move an axis.
        same = sum(
            size == like[source] or (size == 1 and one.shape[source] in (STEPS, BATCH)) for size, source in fixed
        )
        return fits, same, list(order) == sources or (1, one.axes.batch) in fixed

    orders = itertools.permutations(sources) if len(sources) <= _LARGEST_RANK else [tuple(sources)]
    best = max(orders, key=score)
    return best if score(best)[0] else None


def fixed_sizes(shape: Shape, one: ModelInput, order: tuple[int, ...]) -> dict[str, int]:
    """For each of the input's groups whose size the declared shape fixes. A frame without a time axis is one step."""
    fixed = {str(one.shape[source]): size for size, source in zip(shape, order) if isinstance(size, int)}
    if one.axes.time is not None and one.axes.time not in order:
        fixed[STEPS] = 1
    if one.axes.batch is not None and one.axes.batch not in order:
        fixed[BATCH] = 1
    return {group: size for group, size in fixed.items() if group in one.shape}
