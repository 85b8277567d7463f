"""A trained recurrent layer in canonical form, and the model that holds some."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from ...cases.case import GATES
from ...cases.dtypes import Array, rounded
from ...cases.forms import FORMS
from ...cases.problem import Sized, Weights
from ..conventions.catalogue import in_use
from ..conventions.formula import ACTIVATIONS, own_activation
from ..conventions.switches import CANONICAL, Conventions

_MODELLED = ("", "hard_sigmoid", *ACTIVATIONS)
_ACTIVATION_KEYS = {"gate": "gate-activation", "candidate": "cell-activation", "output": "output-activation"}


class Unreadable(Exception):
    """Something is recurrent but cannot be read. The message is a phrase that follows its name."""


@dataclass(frozen=True, eq=False)
class Live:
    """The user's object that a layer is, or is a part of."""

    value: object
    depth: int  # how many stacked layers it has
    plain: bool  # it runs only its framework's code, so one built from the same weights does the same
    batch_major: bool = False


@dataclass(frozen=True, eq=False)
class Layer(Sized):
    """One stacked layer, with one or two directions."""

    name: str
    cell: str
    weights: tuple[Weights, ...]  # float64, one for each direction
    dtype: str  # as stored
    runtime: str  # a key of registry.RUNTIMES
    form: str = "torch"  # the key of FORMS that it was stored in
    declared: Conventions = CANONICAL  # may name activations that only its own runtime knows
    backwards: bool = False  # its only direction runs from the last step to the first
    extras: Mapping[str, Any] = field(default_factory=dict)  # what `Conventions` has no switch for
    assumed: tuple[str, ...] = ()  # the keys of `described` that the file does not record
    given: Mapping[str, str] = field(default_factory=dict)  # unrecorded, but set by the user
    stack: str = ""  # shared by layers that are known to feed each other
    ordered: bool = False  # its place among the model's layers is the model's own, not that of a sorted name
    remarks: tuple[str, ...] = ()
    start: str = ""  # a phrase, if the model starts it from a state that is neither zero nor the caller's
    caveats: tuple[str, ...] = ()  # phrases: how a comparison of layers calls it otherwise than its model does
    given_lengths: bool | None = None  # by its model, if the file tells
    native: Mapping[str, Any] = field(default_factory=dict)  # an ONNX node's attributes
    keys: tuple[Mapping[str, str], ...] = ()  # for each direction, where its file holds each array, by role
    nodes: tuple[int, ...] = ()  # its places among the recurrent nodes of an ONNX file
    live: Live | None = None
    runs_in: str = ""  # another runtime of the same format, where the user has named one

    @property
    def input_size(self) -> int:
        return int(self.weights[0].w_ih.shape[1])

    @property
    def directions(self) -> int:
        return len(self.weights)

    @property
    def output_size(self) -> int:
        return self.width * (1 if self.declared.merge else self.directions)

    @property
    def activation(self) -> str:
        return self.declared.candidate or own_activation(self.cell)

    @property
    def conventions(self) -> Conventions:
        """`declared`, as far as the reference can follow it."""
        unknown = [name for name in _ACTIVATION_KEYS if getattr(self.declared, name) not in _MODELLED]
        return replace(self.declared, **{name: getattr(CANONICAL, name) for name in unknown})

    @property
    def unmodelled(self) -> dict[str, Any]:
        """What the layer does that the reference cannot."""
        unknown = self.declared.changes(self.conventions)
        return dict(self.extras) | {_ACTIVATION_KEYS[name]: value for name, value in unknown.items()}

    def described(self) -> dict[str, str]:
        """Its conventions, under the keys that `--assume` takes."""
        conventions, lstm = self.declared, self.cell == "lstm"
        gate = (
            f"hard_sigmoid (slope {conventions.slope:.3g})" if conventions.gate == "hard_sigmoid" else conventions.gate
        )
        gated = len(GATES[self.cell]) > 1
        words = {
            "gate-order": gated and self.given.get("gate-order", FORMS[self.form].gates(self.cell)),
            "gate-activation": gated and gate,
            "cell-activation": self.activation,
            "output-activation": lstm
            and (conventions.output or "tanh") != self.activation
            and (conventions.output or "tanh"),
            "forget-bias": lstm and f"{conventions.forget_bias:g}",
            "cell-clip": lstm
            and (conventions.cell_clip or "cell-clip" in self.assumed)
            and f"{conventions.cell_clip:g}",
            "peepholes": self.peepholes and "yes",
            "input_forget": conventions.coupled == "forget" and "1",
            "coupled-gates": conventions.coupled == "input" and "i = 1 − f",
            "reset": self.cell == "gru" and ("before" if conventions.reset_before else "after"),
            "direction": self.directions == 1 and ("reverse" if self.backwards else "forward"),
            "merge": self.directions > 1 and self.runtime != "onnx" and (conventions.merge or "concat"),
        }
        extras = {key: str(value) for key, value in self.extras.items()}
        return {key: str(word) for key, word in words.items() if word} | extras

    def activated(self, name: str) -> "Layer":
        """With one activation for the candidate and the output, as Keras and TF1 have it."""
        if self.cell.startswith("rnn"):
            cell, name = ("rnn-relu", "") if name == "relu" else ("rnn-tanh", name)
        else:
            cell = self.cell
        name = "" if name == "tanh" else name
        conventions = replace(self.declared, candidate=name, output=name if cell == "lstm" else "")
        return replace(self, cell=cell, declared=conventions)

    def folded(self) -> "Layer":
        """The same function, with the forget offset moved into the bias."""
        if not self.declared.forget_bias:
            return self
        offset = Conventions(forget_bias=self.declared.forget_bias)
        weights = tuple(in_use(one, self.cell, offset) for one in self.weights)
        return replace(self, weights=weights, declared=replace(self.declared, forget_bias=0.0))

    def rounded(self, dtype: str) -> "Layer":
        return replace(self, weights=tuple(one.map(lambda a: rounded(a, dtype)) for one in self.weights))

    def __str__(self) -> str:
        projected = f", projected to {self.proj}" if self.proj else ""
        both = ", bidirectional" if self.directions > 1 else ""
        return f"{self.cell} {self.input_size}→{self.hidden}{projected}{both}"


Stack: TypeAlias = tuple[Layer, ...]


@dataclass(frozen=True)
class Model:
    label: str
    kind: str  # the format, in words
    layers: tuple[Layer, ...]
    skipped: tuple[str, ...] = ()  # for each recurrent thing that could not be read, its name and why
    argument: str = ""  # how to name it on the command line
    only_layers: bool = False  # it holds nothing else
    selected: bool = False  # the user chose these layers from more
    outside: Mapping[str, Array] = field(default_factory=dict, compare=False)  # its other tensors, if they were wanted

    def notes(self) -> list[str]:
        """What a comparison or a conversion of it rests on, or leaves out."""
        assumed = [f"{key}={layer.described()[key].split()[0]}" for layer in self.layers for key in layer.assumed]
        listed = ", ".join(dict.fromkeys(assumed))
        notes = [f"Not recorded in {self.label}, so assumed: {listed} (see --assume)."] if assumed else []
        hard = [layer for layer in self.layers if layer.given.get("gate-activation") == "hard_sigmoid"]
        if hard:
            notes.append(
                f"The hard sigmoid of {self.label} was taken to have slope {hard[0].declared.slope:.3g}. "
                "To choose, assume hard_sigmoid_keras2 (0.2) or hard_sigmoid_keras3 (1/6)."
            )
        for layer in self.layers:
            if layer.start:
                notes.append(
                    f"{layer.name} of {self.label} {layer.start}. That is left out: here the state is an input."
                )
        return notes


def spelled(settings: Mapping[str, object]) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())


def feeds(lower: Layer, upper: Layer) -> bool:
    """Whether the two could be neighbours in one `torch.nn.LSTM`, conventions apart."""
    alike = ("cell", "hidden", "proj", "directions", "bias", "peepholes", "conventions")
    plain = not (lower.backwards or upper.backwards or lower.declared.merge)
    return (
        plain and lower.output_size == upper.input_size and all(getattr(lower, n) == getattr(upper, n) for n in alike)
    )


def stacks(layers: Sequence[Layer]) -> list[Stack]:
    """The layers in order, grouped where the file says that one feeds the next."""
    groups: list[Stack] = []
    for layer in layers:
        if groups and layer.stack and groups[-1][-1].stack == layer.stack and feeds(groups[-1][-1], layer):
            groups[-1] += (layer,)
        else:
            groups.append((layer,))
    return groups


def stack_name(stack: Sequence[Layer]) -> str:
    if len(stack) == 1:
        return stack[0].name
    return stack[0].stack if stack[0].stack and stack[0].stack == stack[-1].stack else "+".join(n.name for n in stack)


def all_weights(stack: Sequence[Layer]) -> tuple[Weights, ...]:
    return tuple(one for layer in stack for one in layer.weights)
