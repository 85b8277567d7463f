"""What a format that `convert` writes can hold, and what its writers share."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...cases.dtypes import Array
from ...cases.problem import Problem, named
from ..conventions.catalogue import CAUSES, split
from ..conventions.record import Finding
from ..conventions.switches import Allowance
from .layer import Layer, all_weights, spelled, stack_name
from .layer import Stack as Stack

ACTIVATIONS = ("gate-activation", "cell-activation")


@dataclass(frozen=True)
class Target:
    title: str
    suffixes: tuple[str, ...]
    # Has `write(stacks, path)`, and `load(stacks, path)`, which returns a `Run` of the file for each stack.
    module: str
    needs: tuple[str, ...] = ()
    conventions: tuple[str, ...] = ()  # the ids of those that it can follow
    projections: tuple[str, ...] = ("narrower",)  # than the hidden size; or square
    outputs: tuple[str, ...] = ("y", "h", "c")
    one_stack: bool = False
    inputs: tuple[str, ...] = ()  # further ones that it can be given, as keywords of `write`: state, lengths
    verified: str = ""  # how, if not by loading and running it in its framework
    cannot_hold: Callable[[Layer], str] = lambda layer: ""  # any further obstacle
    loading: Callable[[Stack, str], str] | None = None  # advice for a stack, given the prefix of its keys

    def obstacle(self, layer: Layer) -> str:
        """Why the layer cannot be written exactly, as a phrase that follows its name, or nothing."""
        if layer.unmodelled or layer.peepholes:
            return f"uses {spelled(layer.unmodelled) or 'peepholes'}, which no conversion carries over"
        if layer.backwards:
            return "runs only in reverse, where frameworks differ in the order of their outputs"
        found = Finding(Allowance(layer.declared), layer.cell, layer.form)
        if lacking := [cause for cause in split(found.allowance, Allowance()) if cause not in self.conventions]:
            summaries = "; it ".join(CAUSES[cause].worded(found).summary for cause in lacking)
            return f"{summaries}, and {self.title} cannot"
        if layer.proj and ("square" if layer.proj == layer.hidden else "narrower") not in self.projections:
            return f"has a projection to {layer.proj} of {layer.hidden} units, which {self.title} cannot hold"
        return self.cannot_hold(layer)


def written_dtype(stacks: Sequence[Stack]) -> str:
    """float32 holds half-precision weights exactly, and the sums of their biases."""
    return "float64" if any(layer.dtype == "float64" for stack in stacks for layer in stack) else "float32"


def identifiers(stacks: Sequence[Stack]) -> list[str]:
    """A name for each stack that every framework accepts."""
    names = [re.sub(r"\W+", "_", stack_name(stack), flags=re.ASCII).strip("_") or "rnn" for stack in stacks]
    return [name if names.count(name) == 1 else f"{name}_{index}" for index, name in enumerate(names)]


def prefixes(stacks: Sequence[Stack], separator: str) -> list[str]:
    """A lone stack gets none, so that its keys are those of a bare layer."""
    return [name + separator for name in identifiers(stacks)] if len(stacks) > 1 else [""]


def state_dict(stacks: Sequence[Stack]) -> dict[str, Array]:
    return {
        name: np.ascontiguousarray(array, written_dtype(stacks))
        for stack, prefix in zip(stacks, prefixes(stacks, "."))
        for name, array in named(all_weights(stack), stack[0].directions, prefix).items()
    }


def example(stack: Stack, stacks: Sequence[Stack]) -> Problem:
    """One step of zeros, for the builders that take their sizes and weights from a problem."""
    first = stack[0]
    x = np.zeros((1, 1, first.input_size))
    return Problem(first.cell, written_dtype(stacks), x, all_weights(stack), first.directions)
