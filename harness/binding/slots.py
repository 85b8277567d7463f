"""Pairing the inputs of the sides with each other, and with the user's data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ...cases.dtypes import Array
from ...implementations.data.names import LABELS
from ...implementations.layers.tensors import natural
from ...implementations.names import hint, key, named_as_state
from ...implementations.programs.program import Description, TensorSpec


@dataclass(frozen=True)
class Slot:
    """One input, as each side has it, if it does."""

    specs: tuple[TensorSpec | None, ...]
    data: Array | None = None
    source: str = ""  # the name of that array
    by_order: bool = False  # nothing but their order has paired the two

    @property
    def present(self) -> list[TensorSpec]:
        return [spec for spec in self.specs if spec]

    @property
    def name(self) -> str:
        first = self.present[0].name
        return first if self.specs[0] else f"{first} of B"

    @property
    def hint(self) -> str:
        return next(filter(None, (hint(spec.name) for spec in self.present)), "")

    @property
    def named_as_state(self) -> bool:
        return any(named_as_state(spec.name) for spec in self.present)

    @property
    def vocabulary(self) -> int:
        return next(filter(None, (spec.vocabulary for spec in self.present)), 0)

    @property
    def kind(self) -> str:
        """As NumPy has it: f, c, i or b."""
        dtypes = [spec.dtype for spec in self.present if spec.dtype]
        if not dtypes and self.data is not None:
            dtypes = [self.data.dtype.name]
        return min(map(kind_of, dtypes), key="ibcf".index, default="i" if self.hint == "lengths" else "f")


def kind_of(dtype: str) -> str:
    return next((kind for word, kind in (("float", "f"), ("complex", "c"), ("bool", "b")) if word in dtype), "i")


def _names(spec: TensorSpec) -> set[str]:
    return {key(name) for name in (spec.name, spec.known_as) if name}


def same_name(a: TensorSpec, b: TensorSpec) -> bool:
    return bool(_names(a) & _names(b))


def same_last_key(a: TensorSpec, b: TensorSpec) -> bool:
    """As `past.x` and `x` have."""
    last = key(a.name).rpartition(".")[2]
    return last == key(b.name).rpartition(".")[2] and not last.isdecimal()


def could_be_one(a: TensorSpec, b: TensorSpec) -> bool:
    """Whether nothing that they declare sets them apart."""
    if a.optional or b.optional or {hint(a.name), hint(b.name)} == {"lengths", "mask"}:
        return False
    kinds = {"i" if spec.vocabulary else kind_of(spec.dtype) for spec in (a, b) if spec.dtype}
    if a.shape is None or b.shape is None:
        return len(kinds) < 2
    if len(kinds) > 1 or len(a.shape) != len(b.shape):
        return False
    return all(m == n or isinstance(m, str) or isinstance(n, str) for m, n in zip(a.shape, b.shape))


def same_kind_of_name(a: TensorSpec, b: TensorSpec) -> bool:
    return could_be_one(a, b) and hint(a.name) == hint(b.name) and named_as_state(a.name) == named_as_state(b.name)


def both_tell_of_padding(a: TensorSpec, b: TensorSpec) -> bool:
    """Code takes its lengths or its mask even where it could do without."""
    return hint(a.name) == hint(b.name) != ""


def both_hold_the_data(a: TensorSpec, b: TensorSpec) -> bool:
    """Whatever their shapes: one may take a frame, or have its axes in another order."""
    return not any(spec.optional or hint(spec.name) or named_as_state(spec.name) for spec in (a, b))


def _listed(side: Description) -> list[TensorSpec]:
    return list(side.inputs) if side.ordered else sorted(side.inputs, key=lambda spec: natural(spec.name))


def _has_made_up_names(side: Description) -> bool:
    """Without `input_names`, torch's exporter names an input after some variable, so its `x` may be any input."""
    names = [spec.name for spec in side.inputs]
    return side.exported and any(name.startswith("onnx::") or name.rpartition(".")[0] in names for name in names)


def pair_inputs(sides: Sequence[Description], told: list[tuple[str, str]]) -> list[Slot]:
    """In the order of A's inputs; those that only B has come last."""
    if len(sides) == 1:
        return [Slot((spec,)) for spec in _listed(sides[0])]
    left_in_a, left_in_b = map(_listed, sides)
    partners: dict[TensorSpec, Slot] = {}

    def take(rule: Callable[[TensorSpec, TensorSpec], bool], by_order: bool = True) -> None:
        for a in list(left_in_a):
            if b := next((b for b in left_in_b if rule(a, b)), None):
                partners[a] = Slot((a, b), by_order=by_order)
                left_in_a.remove(a)
                left_in_b.remove(b)

    take(lambda a, b: (a.name, b.name) in told, by_order=False)
    if _has_made_up_names(sides[1]) and len(left_in_b) == sum(not spec.optional for spec in left_in_a):
        take(lambda a, b: not a.optional)
    take(same_name, by_order=False)
    take(same_last_key, by_order=False)
    take(both_tell_of_padding, by_order=False)
    needed = [[spec for spec in left if not spec.optional] for left in (left_in_a, left_in_b)]
    if len(needed[0]) == len(needed[1]) and all(map(could_be_one, *needed)):
        take(could_be_one)
    for rule in (same_kind_of_name, both_hold_the_data, could_be_one):
        take(rule)
    in_a = [partners.get(spec) or Slot((spec, None)) for spec in _listed(sides[0])]
    return in_a + [Slot((None, spec)) for spec in left_in_b]


def with_data(slots: list[Slot], arrays: dict[str, Array]) -> tuple[list[Slot], list[str]]:
    """The slots with their data, without optional ones that nothing fills; and the arrays that are not inputs."""
    arrays, filled = dict(arrays), []
    places = {argument: place for place, argument in enumerate(dict.fromkeys(map(_argument, slots)))}
    for slot in slots:
        names = {name for spec in slot.present for name in _names(spec)}
        names |= {name.rpartition(".")[2] for name in names} | {f"#{places[_argument(slot)]}"}
        if own := [name for name in arrays if key(name) in names]:
            slot = replace(slot, data=arrays.pop(own[0]), source=own[0])
        filled.append(slot)
    for index, slot in enumerate(filled):
        others = [name for name in arrays if not LABELS.fullmatch(name)]
        # An array that is named as something else is no stand-in: `lengths` is no state.
        others = [name for name in others if hint(name) in ("", slot.hint) or not slot.named_as_state]
        if others and slot.data is None and not _is_optional(slot):
            filled[index] = replace(slot, data=arrays.pop(others[0]), source=others[0])
    return [slot for slot in filled if slot.data is not None or not _is_optional(slot)], list(arrays)


def _argument(slot: Slot) -> object:
    return slot.present[0].path[0] if slot.present[0].path else slot.name


def _is_optional(slot: Slot) -> bool:
    return all(spec.optional for spec in slot.present)
