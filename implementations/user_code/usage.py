"""How a user's code is called. Its parameter names say so, or a survey finds it out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from ...cases.dtypes import DTYPES
from ...cases.problem import Outputs, Problem, Weights
from ...cases.space import Pins
from .storage import BIASES, Stored

Path: TypeAlias = tuple[int | str, ...]  # the way to an array in what the code returns
SIZES = ("input", "hidden", "steps", "batch")
# What `--bind NAME=ROLE` takes, and the kind of parameter that each is.
ROLES = {"h": "h0", "c": "c0"} | {k: k for k in ("x", "state", "matrix", "bias", "weights", "lengths", "mask", *SIZES)}


@dataclass(frozen=True)
class Usage:
    library: str  # whose arrays it takes
    # For each argument: x, h0, c0, state, lengths, mask, one of `SIZES`, `weight` (an array of that name), or
    # `weights` (all of them in one dict or tuple).
    roles: Mapping[str, str]
    constants: Mapping[str, object] = field(default_factory=dict)
    axes: str = "TBI"  # of x. Without T it computes one step, and without B one sequence.
    state: tuple[str, ...] = ()  # what the argument `state` holds, in order
    bare_state: bool = False  # that is one array, and no tuple
    stacked: bool = False  # a state has a first axis for layers
    mask: str = "bool"  # or float, or inverted: true in the padding
    container: str = "dict"  # of `weights`; or tuple, or attributes
    returns: Mapping[str, Path] | None = None  # of y, h and c; if not given, they come in that order
    y_axes: str = ""  # if they are not those of x
    y_in_list: bool = False  # of its steps
    built_with: Mapping[str, str] = field(default_factory=dict)  # for each size that a class is given: input or hidden
    # What a survey found.
    cell: str = ""
    stored: tuple[Stored, ...] = ()
    candidate_biases: tuple[str, ...] = BIASES  # those that a GRU's candidate has
    keeps_weights: bool = False  # an instance runs with its own

    @property
    def states(self) -> tuple[str, ...]:
        return self.state or tuple(role for role in self.roles.values() if role in ("h0", "c0"))

    @property
    def is_step(self) -> bool:
        return "T" not in self.axes

    @property
    def has_bias(self) -> bool:
        return any(one.shape for one in self.stored)

    def arrays(self, problem: Problem) -> Outputs:
        """The problem's weights, as the code stores them."""
        return {one.name: one.made(problem.weights[0], problem.cell) for one in self.stored}

    def takes(self, *roles: str) -> bool:
        return any(role in roles for role in self.roles.values())


@dataclass(frozen=True)
class Survey:
    """Asks the adapter to find the usage by experiment."""

    cell: str = ""
    layout: str = ""
    form: str = ""  # declares the order of the gates
    pins: Pins = field(default_factory=dict)
    kinds: Mapping[str, str] = field(default_factory=dict)  # of the parameters that the user explained
    constants: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Surveyed:
    usage: Usage | None
    trouble: str = ""  # why there is none, or none with `stored`; a sentence that follows the code's name
    sizes: Pins = field(default_factory=dict)  # those that an instance has fixed
    weights: Weights | None = None  # an instance's own
    is_built: bool = False  # it is an instance with parameters
    dtypes: tuple[str, ...] = tuple(DTYPES)
    untested: tuple[str, ...] = ()  # arguments that were left at their defaults


@dataclass(frozen=True)
class UsedProblem(Problem):
    """A problem with the usage for it, so that a new worker needs no new survey."""

    usage: Usage | None = None
