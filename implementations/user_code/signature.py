"""What a function's parameter names and annotations ask for, where it uses the names that declare a form."""

import inspect
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ...cases.errors import UsageError
from ..names import named_as_state
from ..registry import ARRAYS
from .code import Code

# For each weight form: the matrices, then the biases, which come all or not at all.
_FORMS = {
    "torch": (("w_ih", "w_hh"), ("b_ih", "b_hh")),
    "keras": (("kernel", "recurrent_kernel"), ("bias",)),
    "onnx": (("W", "R"), ("B",)),
    "dict": (("weights",), ()),
}
_DATA = ("x", "h0", "c0", "lengths", "mask")
_KNOWN = (*_DATA, "w_hr", *(name for form in _FORMS.values() for names in form for name in names))
STATE_UNUSED = "state unused"  # among the outputs: the optional argument took the state in no known form


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: tuple[str, ...]  # all of them, a constructor's too
    takes: dict[str, str] = field(default_factory=dict)  # for each known name, its parameter; empty if they do not tell
    optional: tuple[str, ...] = ()  # those with a default
    form: str = ""  # a key of _FORMS, or empty if the function holds its own weights
    library: str = ""  # whose arrays its annotations ask for
    plain: tuple[str, ...] = ()  # annotated as NumPy arrays or lists among another library's arrays
    state: str = ""  # an optional parameter that takes h, or (h, c)
    holds: bool = False  # it is a class or an instance, with parameters that can be set

    @property
    def has_bias(self) -> bool:
        return self.form in ("", "dict") or _FORMS[self.form][1][0] in self.takes


def read_signature(code: Code) -> Signature:
    parameters, listed = code.arguments, [p.name for p in (*code.arguments, *code.every_constructor_parameter())]
    untold = Signature(code.name, tuple(listed), holds=code.kind is not None)
    required = [p for p in parameters if p.default is p.empty]
    taken = {p.name: p for p in parameters if p.name in _KNOWN}
    if len(required) == 1 and required[0].name not in _KNOWN:
        # A callable of one argument holds its own weights, and may call its input anything.
        taken["x"] = required[0]
    forms = [form for form, (matrices, biases) in _FORMS.items() if taken.keys() & {*matrices, *biases}]
    matrices, biases = _FORMS[forms[0]] if forms else ((), ())
    wanted = {"x", *matrices, *(biases if taken.keys() & set(biases) else ())}
    if code.is_class or len(forms) > 1 or wanted - taken.keys() or any(p not in taken.values() for p in required):
        return untold
    plain = [key for key, p in taken.items() if re.search(r"numpy\.nd|np\.|NDArray|\blist\b", repr(p.annotation))]
    spare = [p.name for p in parameters if p.default is None and named_as_state(p.name)]
    return Signature(
        code.name,
        untold.parameters,
        takes={key: p.name for key, p in taken.items()},
        optional=tuple(key for key, p in taken.items() if p.default is not p.empty),
        form="".join(forms),
        library=annotated_library(list(taken.values()), code.name),
        plain=tuple(plain),
        state=spare[0] if spare and not taken.keys() & {"h0", "c0"} else "",
        holds=untold.holds,
    )


def annotated_library(parameters: Sequence[inspect.Parameter], name: str) -> str:
    annotations = " ".join(repr(p.annotation) for p in parameters)
    libraries = [lib for lib, one in ARRAYS.items() if one.annotation and re.search(one.annotation, annotations)]
    if len(libraries) > 1:
        raise UsageError(f"{name} is annotated with {' and '.join(libraries)} arrays. Use one library's.")
    return "".join(libraries)


def declared_form(names: Collection[str]) -> str:
    """The form whose order of gates these parameters declare. W and R are everybody's names, unless B follows."""
    telling = {form: (*matrices, *(biases if form == "onnx" else ())) for form, (matrices, biases) in _FORMS.items()}
    return next((form for form, own in telling.items() if form != "dict" and all(n in names for n in own)), "")
