"""The cases that a comparison may use: what its sides support, narrowed by the user's pins."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeAlias

from .case import LIMITS, MAX_ACTIVATIONS, MODEL, PADDED, PADDINGS, REGIMES, Case
from .dtypes import DTYPES
from .errors import UsageError, one_of

Pins: TypeAlias = Mapping[str, Any]  # each value has the type of that field of `Case`
PINNABLE = tuple(one.name for one in fields(Case) if one.name not in ("along", "extent"))
OF_WEIGHTS = ("input", "hidden", "layers", "directions", "proj", "bias", "peepholes")
_CHOICES = {"padding": PADDINGS, "padded": tuple(PADDED), "regime": tuple(REGIMES)}
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Support:
    """What a side can do with one cell."""

    dtypes: tuple[str, ...] = tuple(DTYPES)
    outputs: tuple[str, ...] = ("y", "h", "c")
    states: tuple[str, ...] = ("h0", "c0")  # those that it can be given; the others are zeros
    lengths: bool = True
    padded: tuple[str, ...] = ("right",)  # where its padding may be: anywhere, if it takes a mask
    state: bool = True
    stacked: bool = True
    bidirectional: bool = True
    bias: bool = True
    candidate_biases: tuple[str, ...] = ("b_ih", "b_hh")  # of a GRU: it is given zeros for one that it lacks
    gradients: bool = True
    weight_gradients: bool = True
    projection: bool = False  # narrower than the hidden size
    square_projection: bool = False  # as wide as the hidden size
    any_shape: bool = True  # false where each new shape is compiled: the random cases then share fewer
    peepholes: bool = False  # a side without them is not given their weights

    def __and__(self, other: "Support") -> "Support":
        both: dict[str, Any] = {}
        for name in (f.name for f in fields(self)):
            a, b = getattr(self, name), getattr(other, name)
            both[name] = tuple(item for item in a if item in b) if isinstance(a, tuple) else a and b
        return Support(**both)

    def lacks(self, case: Case) -> str:
        """A feature of the case that is not supported, or nothing."""
        missing = {
            case.dtype: case.dtype not in self.dtypes,
            "lengths": case.lengths is not None and not self.lengths,
            f"padding {PADDED[case.padded]}": case.lengths is not None and case.padded not in self.padded,
            "an initial state": case.state and not self.state,
            "biases": case.bias and not self.bias,
            "stacked layers": case.layers > 1 and not self.stacked,
            "two directions": case.directions > 1 and not self.bidirectional,
            "a projection": case.proj > 0 and not self.projection,
            "a projection as wide as the hidden size": case.proj == case.hidden and not self.square_projection,
        }
        return next((feature for feature, lacking in missing.items() if lacking), "")


@dataclass(frozen=True)
class Space:
    cell: str
    dtype: str = "float32"
    support: Support = Support()
    pins: Pins = field(default_factory=dict)
    trained: bool = False  # the weights are given, and have pinned the sizes in `OF_WEIGHTS`

    def fit(self, case: Case, **changes: object) -> Case:
        """The case of this space that is nearest to `case` with `changes`."""
        support, pins = self.support, self.pins
        wanted: dict[str, Any] = vars(case) | changes | {"cell": self.cell, "dtype": self.dtype}
        wanted["layers"] = wanted["layers"] if support.stacked else 1
        wanted["directions"] = wanted["directions"] if support.bidirectional else 1
        wanted["state"], wanted["bias"] = wanted["state"] and support.state, wanted["bias"] and support.bias
        wanted["lengths"] = wanted["lengths"] if support.lengths else None
        wanted["proj"] = wanted["proj"] if support.projection and self.cell == "lstm" else 0
        wanted["padded"] = wanted["padded"] if wanted["padded"] in support.padded else (*support.padded, "right")[0]
        square = wanted["steps"] == wanted["batch"]
        if self.cell == MODEL:
            wanted |= {"input": 1, "hidden": 1, "state": True, "bias": True}
        wanted |= pins
        wanted["resized"] = self.cell == MODEL and wanted["resized"]
        if self.cell != MODEL or not wanted["along"]:
            wanted |= {"along": 0, "extent": 0}
        wanted["peepholes"] = self.cell == "lstm" and bool(pins.get("peepholes"))
        if self.trained and wanted["regime"] == "memory":
            wanted["regime"] = "driven"
        side = pins.get("steps", wanted["batch"])
        if square and self.cell != MODEL and ("steps" in pins) != ("batch" in pins) and side <= 64:
            wanted["steps"] = wanted["batch"] = side
        narrower = 0 if support.square_projection else 1
        if "proj" not in pins:
            wanted["proj"] = min(wanted["proj"], wanted["hidden"] - narrower)
        elif wanted["proj"] and "hidden" not in pins:
            wanted["hidden"] = max(wanted["hidden"], wanted["proj"] + narrower)
        if pins.get("lengths"):
            wanted["batch"] = pins.get("batch", len(wanted["lengths"]))
            wanted["steps"] = pins.get("steps", max(wanted["steps"], *wanted["lengths"]))
        units = max(wanted["input"], wanted["hidden"] * wanted["layers"] * wanted["directions"])
        for name, other in (("steps", "batch"), ("batch", "steps")):
            if name not in pins and not pins.get("lengths"):
                wanted[name] = max(1, min(wanted[name], MAX_ACTIVATIONS // (units * wanted[other])))
        if wanted["lengths"] is not None and "lengths" not in pins:
            wanted["lengths"] = tuple(
                min(wanted["lengths"][b % len(wanted["lengths"])], wanted["steps"]) for b in range(wanted["batch"])
            )
        if wanted["lengths"] is None:
            wanted |= {"padding": "zeros", "padded": "right"}
        return Case(**wanted)

    def squared(self, case: Case, largest: int, **changes: object) -> Case:
        """With as many steps as rows."""
        side = min(max(case.steps, case.batch), largest)
        return self.fit(case, steps=side, batch=side, **changes)

    def pinned(self, **pins: object) -> "Space":
        return replace(self, pins={**self.pins, **pins})

    def gaps(self, reached: Mapping[str, int]) -> list[str]:
        """What was not covered, given the largest value of each size and feature in the cases that counted.

        What trained weights fix is no gap.
        """
        support, lstm = self.support, self.cell == "lstm"

        def met(name: str, least: int = 1) -> bool:
            return name in self.pins or reached.get(name, 0) >= least

        covered = {
            "ragged lengths": met("ragged") or "lengths" in self.pins,
            "padding on the right": met("padded right") or not met("ragged"),
            "padding on the left": met("padded left"),
            "a mask with holes": met("padded middle"),
            "initial state": met("state"),
            "initial h": "h0" in support.states or not support.state,
            "initial c": "c0" in support.states or not support.state or not lstm,
            "stacked layers": met("layers", 2),
            "two directions": met("directions", 2),
            "projection": met("proj") or not lstm,
            "the outputs before the last step": "y" in support.outputs,
            "final hidden state": "h" in support.outputs,
            "final cell state": "c" in support.outputs or not lstm,
            "biases": met("bias"),
            "a second bias of the candidate": len(support.candidate_biases) == 2,
            "gradients": met("gradients"),
            "gradients of the weights": support.weight_gradients or not met("gradients"),
        }
        sizes = ("steps", "batch", "input", "hidden", *(["layers"] if met("layers", 2) else []))
        return [feature for feature, done in covered.items() if not done] + self.limits(reached, sizes)

    def limits(self, reached: Mapping[str, int], sizes: Iterable[str]) -> list[str]:
        """For example "batch > 65" and "hidden other than 128"."""
        larger = [f"{name} > {reached[name]}" for name in sizes if name in reached and name not in self.pins]
        shown = {name: value for name, value in self.pins.items() if not (self.trained and name in OF_WEIGHTS)}
        return larger + [
            format_pin(*pin).replace("=", " other than ") for pin in shown.items() if pin[0] != "peepholes"
        ]


def parse_pins(pins: Iterable[str] | Mapping[str, object]) -> Pins:
    """Pins from `FIELD=VALUE` texts or from a mapping, checked one by one."""
    if not isinstance(pins, Mapping):
        texts = [pins] if isinstance(pins, str) else list(pins)
        if malformed := [text for text in texts if "=" not in text]:
            raise UsageError(f"The pin {malformed[0]!r} has no value. Write FIELD=VALUE, as in hidden=128.")
        pins = {name.strip(): value for name, _, value in (text.partition("=") for text in texts)}
    return {one_of("field to pin", name, PINNABLE): _pin(name, value) for name, value in pins.items()}


def format_pin(name: str, value: object) -> str:
    text = ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value).lower()
    return f"{name}={'full' if value is None else text}"


def _pin(name: str, value: object) -> object:
    text = format_pin(name, value).partition("=")[2].strip()
    if name in ("cell", "dtype"):
        return text
    if name in _CHOICES:
        return one_of(name, text, _CHOICES[name])
    if name in ("bias", "state", "twice", "peepholes", "resized"):
        return _TRUTH[one_of(f"value for {name}", text, _TRUTH)]
    try:
        if name == "lengths":
            return None if text in ("full", "none") else tuple(int(n) for n in text.split(","))
        number = int(text)
    except ValueError:
        wanted = "whole numbers such as 5,3,2, or 'full'" if name == "lengths" else "a whole number"
        raise UsageError(f"The pin {name}={text!r} needs {wanted}.") from None
    if name in LIMITS:
        Case(**{name: number})  # type: ignore[arg-type]
    return number
