"""How one side is called on a problem: which array goes where, in how many calls, and how outputs are read."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np

from ...cases.dtypes import DTYPES, Array
from ...cases.models.inputs import Axes
from ...cases.models.problem import ModelProblem
from .departure import Departures
from .precision import Shake
from .texts import TEXT, Spelling, takes_a_list
from .trees import Containers, Inputs, Path, built

# Each changes the call in one respect, and puts the outputs back in their places; see `experiments`.
Experiment: TypeAlias = Literal[
    "plain",
    "again",
    "after-another",
    "rows",
    "trimmed",
    "shifted",
    "refilled",
    "unmasked",
    "shuffled",
    "prefix",
    "other-ending",
    "earlier-steps",
]
Verb: TypeAlias = Literal[
    "run",
    "call",
    "tap",
    "work",
    "products",
    "describe",
    "weights",
    "layers",
    "recurrent-weights",
    "weighted-layers",
    "step-forms",
    "sites",
    "suspects",
]
FURTHER = "further outputs"  # the label of those that the example did not have, such as the later steps of a list
CARRIED = "next state: "  # before the name of an input, as the label of the state that a stream has come to
Bounds: TypeAlias = tuple[float, float]
_keys = itertools.count()


def _clipped(array: Array, bounds: Bounds | None) -> Array:
    if bounds is None:
        return array
    return np.asarray(np.clip(array, *bounds), array.dtype)


@dataclass(frozen=True)
class Feed:
    name: str  # the side's own
    source: str  # the problem's
    dtype: str
    path: Path
    # For each of its axes, that of the problem's array. One that it lacks has a size of 1, as a frame's steps have.
    order: tuple[int, ...] | None = None
    spelling: Spelling | None = None  # if the ids stand for a text
    bounds: Bounds | None = None  # its values are clipped to these, as the other side clips them

    def spelled(self, spelling: Spelling | None) -> "Feed":
        if spelling is None:
            return self
        in_a_list = takes_a_list(self.name, self.dtype) or (spelling.in_a_list and self.dtype != TEXT)
        return replace(self, dtype="int64", spelling=replace(spelling, in_a_list=in_a_list))

    def argument(self, array: Array) -> object:
        """What the side is given for an array that has been placed."""
        if self.spelling:
            return self.spelling.argument(array)
        return _clipped(array, self.bounds)

    def placed(self, array: Array) -> Array:
        if self.order is not None:
            lacking = [axis for axis in range(array.ndim) if axis not in self.order]
            array = array.transpose(*self.order, *lacking).reshape([array.shape[axis] for axis in self.order])
        return np.array(array, DTYPES.get(self.dtype, self.dtype), order="C")

    def own(self, axes: Axes) -> Axes:
        """Where the side has the problem's axes."""
        if self.order is None:
            return axes
        places = {source: place for place, source in enumerate(self.order)}
        return Axes(places.get(axes.time), places.get(axes.batch))  # type: ignore[arg-type]

    def returned(self, array: Array, rank: int) -> Array:
        """The inverse of `placed`."""
        if self.order is None:
            return array
        order = (*self.order, *(axis for axis in range(rank) if axis not in self.order))
        return array.reshape(array.shape + (1,) * (rank - array.ndim)).transpose(np.argsort(order))


@dataclass(frozen=True)
class Reading:
    name: str  # the side's own
    label: str  # the same for both sides
    axes: Axes
    last_only: bool = False  # of many calls, as the other side returns only its last step
    bounds: Bounds | None = None  # as those of a `Feed`

    def read(self, array: Array) -> Array:
        """As [T, B, everything else], which is how every output is judged and shown."""
        array = _clipped(array, self.bounds)
        front = (self.axes if self.axes.fits(array) else Axes()).to_front(array)
        return front.reshape(*front.shape[:2], int(np.prod(front.shape[2:])))


@dataclass(frozen=True)
class StepForm:
    """How Python code is run a piece at a time, with a state of its own making."""

    method: str  # empty for the call that also takes the whole sequence
    state: str  # the parameter that takes the state
    pick: tuple[str | int, ...]  # the parts of the result that are the next state; none if it is changed in place
    flag: str = ""  # a parameter that makes it return its state
    start: str = ""  # a method that makes the first state, if that is not None
    without_time_axis: bool = False
    windows: bool = False  # the first state is `empty_windows` of the program
    blanked: int | None = None  # the place of one of the state's arrays, which is set to zeros before each call
    prefix: "StepForm | None" = None  # the call that takes the first piece, and hands on its state
    position: str = ""  # a parameter that takes the number of steps so far
    crossed: bool = False  # the state's parts are fed back in the other order


@dataclass(frozen=True)
class Lent:
    """Other values for some of a program's weights."""

    key: int  # tells these from any others
    arrays: Mapping[str, Array] = field(compare=False)

    @classmethod
    def of(cls, arrays: Mapping[str, Array]) -> "Lent":
        return cls(next(_keys), arrays)


@dataclass(frozen=True)
class Planted:
    """A fault that a control plants."""

    share: float
    weights: frozenset[str]  # those that are changed by that share


@dataclass(frozen=True)
class Variant:
    """Which version of the program runs."""

    entry_point: str = ""
    four_bits: bool = False  # its twins' matrices are shaken as four bits round them, and not as eight do
    lent: Lent | None = None
    rounded_to: str = ""  # a half type
    rounded: frozenset[str] = frozenset()  # the weights that are rounded to it
    softened: bool = False  # all its weights are much smaller, so that no gate is shut
    planted: Planted | None = None
    departures: Departures = ()  # what another implementation is taken to do otherwise
    only_weights: bool = False  # those are planted by other weights, and not through a stand-in
    unsaturated: bool = False
    wide: bool = False  # in float64


@dataclass(frozen=True)
class Calling:
    feeds: tuple[Feed, ...]
    containers: Containers = field(default_factory=dict)
    constants: Mapping[Path, object] = field(default_factory=dict)  # arguments and leaves that are no arrays
    readings: tuple[Reading, ...] = ()
    known: frozenset[str] = frozenset()  # the names of all the example's outputs
    state: tuple[tuple[str, str], ...] = ()  # each output that is fed back, with its input
    form: StepForm | None = None
    frame: int = 0  # elements of the time axis in one call, or 0 for all
    first_frame: int = 0  # if it has another size
    forgets: bool = False  # each call starts afresh
    # For a part of a long stream: the state that it starts from, by input. Its last state is then returned too.
    carried: Mapping[str, Array] | None = None
    start: int = 0  # and the number of its first step
    experiment: Experiment = "plain"
    copies: int = 0  # of a row that runs alone, or 0 for as many as the batch has
    variant: Variant = Variant()
    seed: int = 0  # of the random generators, at the start of each problem

    def fed(self, values: Mapping[str, Array], state: Mapping[str, Array] | None = None) -> Inputs:
        leaves: dict[Path, object] = {}
        for feed in self.feeds:
            if state and feed.name in state:
                leaves[feed.path] = feed.argument(state[feed.name])
            elif feed.source in values:
                leaves[feed.path] = feed.argument(feed.placed(values[feed.source]))
        inputs: Inputs = built(leaves | dict(self.constants), self.containers)
        return inputs


@dataclass(frozen=True)
class Pick:
    """Some values of a weight, whose gradients are wanted."""

    label: str  # the same for both sides
    name: str
    places: Array  # in the flattened weight


@dataclass(frozen=True)
class Request:
    """What a program's worker is asked for."""

    verb: Verb
    calling: Calling = Calling(())
    problem: ModelProblem | None = None
    # For one bare call, before there is a problem. For a tap, those that take the place of inner tensors.
    values: Mapping[str, Array] = field(default_factory=dict)
    gradients: bool = False
    picks: tuple[Pick, ...] = ()
    shake: Shake | None = None
    suspects: tuple[Departures, ...] = ()  # each is planted in turn
    in_rows: bool = False  # they may share a call
    step: str = ""  # the method that the user has named for one step
    weights: str = ""  # a file of other weights for the program, which a worker still finds after a restart
