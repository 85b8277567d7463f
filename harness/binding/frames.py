"""A long recording, for a model that takes one frame at a time or cannot take all of it at once.

The models are bound on its first frame, or on its beginning. It is then read in pieces, so memory stays flat.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...cases.dtypes import Array
from ...cases.errors import UsageError
from ...cases.models.inputs import ModelInput
from ...implementations.data.parts import Data, Part
from ...implementations.data.stored import Index, Stored
from ...implementations.data.texts import text_inputs
from ...implementations.names import hint, key, named_as_state
from ...implementations.programs.program import Description
from .data import Sample
from .views import View, declared_for, main_array

LONGEST_AT_ONCE = 1_000_000  # samples of a sound
_VALUES_IN_A_PIECE = 2**18
_FEWEST_STEPS = 64  # in a piece
_BEGINNING = 4096  # samples


@dataclass(frozen=True)
class Framing:
    data: Data
    main: str
    recordings: list[Stored]  # one for each part of the data, as [steps, rows, …]
    first: Stored  # what the models are bound on
    by_calls: bool = False  # each step is a call, whatever the model makes of a frame's own axes
    context: int = 0
    hop: int = 1  # samples of a sound in each step

    @property
    def beginning(self) -> Data:
        part = self.data.parts[0]
        return replace(self.data, parts=(replace(part, arrays=part.arrays | {self.main: self.first}),))

    def with_arrays(self, arrays: Mapping[str, Array]) -> "Framing":
        """With those beside each recording."""
        stored = {name: Stored.of(array) for name, array in arrays.items()}
        parts = tuple(replace(part, arrays=part.arrays | stored) for part in self.data.parts)
        return replace(self, data=replace(self.data, parts=parts))

    def in_pieces(self, sample: Sample, main: ModelInput, rest: tuple[int, ...]) -> Sample:
        """With each piece as a part, in the shape of the model's input. `rest` is that without steps and batch."""
        parts, starts = [], []
        most = max(_FEWEST_STEPS, _VALUES_IN_A_PIECE // math.prod(rest))
        for part, recording in zip(self.data.parts, self.recordings):
            steps, count = recording.shape[:2]
            # The rows of an array stay together, unless they are so long that each has to be cut.
            for rows in [range(count)] if steps <= most else [range(row, row + 1) for row in range(count)]:
                others = {name: _for_rows(stored, rows, count) for name, stored in part.arrays.items()}
                for start in range(0, steps, most):
                    piece = _piece(recording, range(start, min(start + most, steps)), rows, main, rest)
                    parts.append(Part(part.name, others | {self.main: piece}))
                    starts.append(start)
        data = replace(self.data, parts=tuple(parts))
        return Sample(data, View(self.main), parts[0], sample.arrays, tuple(starts), self.hop)


def _for_rows(stored: Stored, rows: range, count: int) -> Stored:
    """The share of an array that has something for each of `count` rows, such as the labels."""
    if len(rows) == count or stored.shape[:1] != (count,):
        return stored
    return stored.row(rows.start).reshaped((0,))


def _piece(recording: Stored, steps: range, rows: range, main: ModelInput, rest: tuple[int, ...]) -> Stored:
    """Only the rows that are asked for are read."""

    def take(index: Index) -> Array:
        places, wanted = list(index), rows
        if main.axes.batch is not None and main.axes.batch < len(places):
            wanted, places[main.axes.batch] = rows[places[main.axes.batch]], slice(None)
        values = recording.take((slice(steps.start, steps.stop), slice(wanted.start, wanted.stop)))
        return main.axes.from_front(values.reshape(len(steps), len(wanted), *rest))[tuple(places)]

    shape = main.axes.from_front(np.broadcast_to(0, (len(steps), len(rows), *rest))).shape
    return Stored(shape, recording.dtype, take, rate=recording.rate)


def framing_of(
    data: Data, sides: Sequence[Description], hop: int | None, frame: int | None, layout: str | None
) -> Framing | None:
    """Nothing if the data can be given to A as it is."""
    if text_inputs(data, {key(spec.name) for spec in sides[0].inputs}):
        if hop or frame:
            raise UsageError(f"--hop and --frame cut samples into frames, and {data.name} holds texts. Drop them.")
        return None
    main = main_array(data)
    stored = data.arrays[main]
    declared = declared_for(main, sides)
    shape = (declared[1].shape or ()) if declared else ()
    is_samples = sum(size > 1 for size in stored.shape) == 1
    if hop or frame:
        if is_samples:
            return _of_samples(data, main, shape, hop, frame)
        if (hop or 1) != 1 or frame:
            raise UsageError(
                f"--hop and --frame cut one channel of samples into frames, and {main} in {data.name} has shape "
                f"{stored.shape}. Keep one channel; or, if each row is a frame already, write --hop 1."
            )
        return _of_rows(data, main, shape or ("", *stored.shape[-1:]), layout)
    if declared and declared[0] == 0 and has_state(sides[0]):
        if stored.rate and is_samples and isinstance(shape[-1], int) and _is_one_frame(shape[:-1]):
            return _of_samples(data, main, shape, None, None)
        if framing := _of_steps(data, main, shape, layout):
            # Beside a model of sequences, it is that which tells where the steps are.
            other = declared_for(main, sides[1:])
            return replace(framing, by_calls=other is None or other[1].shape == shape)
    if stored.one_sequence and max(part.arrays[main].shape[0] for part in data.parts) > LONGEST_AT_ONCE:
        first = replace(stored, shape=(min(_BEGINNING, stored.shape[0]), *stored.shape[1:]))
        first = replace(first, take=stored.read(slice(_BEGINNING)).__getitem__)
        return Framing(data, main, [part.arrays[main].reshaped((1,)) for part in data.parts], first)
    return None


def has_state(side: Description) -> bool:
    others = [spec for spec in side.inputs if not spec.optional and not hint(spec.name) and spec.shape]
    return side.holds_state or len(others) > 1 or any(named_as_state(spec.name) for spec in others)


def _is_one_frame(leading: tuple[int | str, ...]) -> bool:
    """Whether these axes hold nothing but a batch."""
    return sum(size != 1 for size in leading) <= (len(leading) == 1 and isinstance(leading[0], str))


def _of_samples(data: Data, main: str, shape: tuple[int | str, ...], hop: int | None, frame: int | None) -> Framing:
    fixed = [size for size in shape if isinstance(size, int) and size > 1]
    frame = frame or (fixed[0] if fixed else 1 if shape[-1:] == (1,) else None)
    if frame is None:
        raise UsageError(
            f"Nothing says how many samples the model takes in a call. Add --frame {hop}; or, if a frame also holds "
            "samples of the one before, its whole length. For Silero that is --hop 512 --frame 576."
        )
    hop = hop or frame
    if hop > frame:
        raise UsageError(f"--hop {hop} is more than the {frame} samples of a frame, so some would be left out.")
    recordings = [_frames(part.arrays[main], part.name, hop, frame) for part in data.parts]
    sizes = [1] * len(shape or (1, 1))
    sizes[shape.index(frame) if frame in shape else -1] = frame
    first = recordings[0].read(slice(1)).reshape(sizes)
    return Framing(data, main, recordings, Stored.of(first), True, frame - hop, hop)


def _frames(samples: Stored, name: str, hop: int, frame: int) -> Stored:
    """As [steps, 1, frame]. Each frame ends with its hop of new samples, and zeros come before the first."""
    axis, steps = int(np.argmax(samples.shape)), samples.size // hop
    if not steps:
        raise UsageError(f"{name} has {samples.size:,} samples, which is less than one hop of {hop}. Give more.")

    def take(index: Index) -> Array:
        start, stop, _ = index[0].indices(steps)
        first = start * hop - (frame - hop)
        values = np.pad(samples.read(slice(max(first, 0), stop * hop), axis).ravel(), (max(-first, 0), 0))
        return np.lib.stride_tricks.sliding_window_view(values, frame)[::hop, None]

    return Stored((steps, 1, frame), samples.dtype, take, rate=samples.rate)


def _of_rows(data: Data, main: str, shape: tuple[int | str, ...], layout: str | None) -> Framing:
    """The last axis holds the features of a frame. Before it come the steps, and maybe the examples."""
    stored = data.arrays[main]
    axes = [axis for axis, size in enumerate(stored.shape[:-1]) if size > 1] or [0]
    if len(axes) > 2:
        raise UsageError(
            f"With --hop 1 each row is a frame, and {main} in {data.name} has shape {stored.shape}. "
            "Save it as [steps, features], or as [examples, steps, features]."
        )
    recordings = [_steps_first(part.arrays[main], *_time_and_batch(axes, layout)) for part in data.parts]
    first = recordings[0].read(slice(1))[0, :1].reshape([1] * (len(shape) - 1) + [-1])
    return Framing(data, main, recordings, Stored.of(first), by_calls=True)


def _time_and_batch(axes: list[int], layout: str | None) -> tuple[int, int | None]:
    """Of the one or two axes that hold no features."""
    if len(axes) == 1:
        return axes[0], None
    return (axes[0], axes[1]) if layout == "time-major" else (axes[1], axes[0])


def _of_steps(data: Data, main: str, shape: tuple[int | str, ...], layout: str | None) -> Framing | None:
    """The data has the shape of one step, with steps on an axis of size 1 or on one more axis."""
    stored = data.arrays[main]
    features = [size for size in shape if isinstance(size, int) and size > 1]
    is_batch_free = sum(isinstance(size, str) for size in shape) == 1
    if sum(isinstance(size, str) for size in shape) > (len(shape) == 2 or 1 in shape):
        return None
    others = [axis for axis, size in enumerate(stored.shape) if size > 1]
    for size in reversed(features):
        matching = [axis for axis in others if stored.shape[axis] == size]
        if not matching:
            return None
        others.remove(matching[-1])
    fits = len(stored.shape) == len(shape) and all(a == b or isinstance(b, str) for a, b in zip(stored.shape, shape))
    if fits or not 0 < len(others) <= 2 or (is_batch_free and not features):
        return None
    time, batch = _time_and_batch(others, layout)
    if len(stored.shape) == len(shape) and _are_examples(data, main, others[0], len(others) == 2):
        return None
    recordings = [_steps_first(part.arrays[main], time, batch) for part in data.parts]
    first = recordings[0].read(slice(1))[0, 0].reshape([size if isinstance(size, int) else 1 for size in shape])
    return Framing(data, main, recordings, Stored.of(first))


def _are_examples(data: Data, main: str, axis: int, has_further_axis: bool) -> bool:
    """Whether that axis of an array holds examples, where the array has as many axes as the model's input.

    Only the rows of a plain table are steps, unless another array has something for each, such as a label.
    """
    shape = data.arrays[main].shape
    has_partner = any(name != main and shape[axis] in stored.shape for name, stored in data.arrays.items())
    return has_further_axis or (axis == 0 and (len(shape) > 2 or has_partner))


def _steps_first(stored: Stored, time: int, batch: int | None) -> Stored:
    """As [steps, rows, everything else]."""
    rows = 1 if batch is None else stored.shape[batch]

    def take(index: Index) -> Array:
        axes = [time] if batch is None else [time, batch]
        places = dict(zip(axes, index))
        array = np.asarray(stored.take(tuple(places.get(axis, slice(None)) for axis in range(max(axes) + 1))))
        array = np.moveaxis(array, axes, range(len(axes)))
        return array.reshape(len(array), 1 if batch is None else array.shape[1], -1)

    return Stored((stored.shape[time], rows, stored.size // stored.shape[time] // rows), stored.dtype, take)
