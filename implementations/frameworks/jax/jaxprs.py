"""Reading a traced program, and evaluating it again in float64."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from ...programs.program import TapKind
from ...weights.flattening import Sizes, merged_axes

# Calls that are evaluated in place, and the parameter that holds each one's body.
_CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat", "remat2", "checkpoint")
_BODIES = ("jaxpr", "call_jaxpr", "fun_jaxpr")
_OPAQUE = ("pallas_call", "ffi_call", "pure_callback", "io_callback")  # code that computes in types of its own
_TYPE_PARAMETERS = ("dtype", "new_dtype", "preferred_element_type")
_LIBRARIES = ("jax", "flax", "equinox", "haiku", "rnnparity")
_FAMILIAR = (math.pi, math.e, math.log(2), math.sqrt(2 / math.pi), 1 / math.sqrt(math.pi), 2 / math.sqrt(math.pi))


def equations(jaxpr: Any) -> Iterator[Any]:
    """Those inside loops and calls too."""
    for equation in jaxpr.eqns:
        yield equation
        for value in equation.params.values():
            for inner in value if isinstance(value, tuple) else (value,):
                if isinstance(inner, core.ClosedJaxpr | core.Jaxpr):
                    yield from equations(getattr(inner, "jaxpr", inner))


def uses(jaxpr: Any, primitives: Sequence[str]) -> bool:
    return any(equation.primitive.name in primitives for equation in equations(jaxpr))


def can_be_widened(jaxpr: Any) -> bool:
    return not uses(jaxpr, _OPAQUE)


def half_type(jaxpr: Any) -> str:
    """The narrowest that any of its operations returns, if one returns a half type."""
    types = {str(getattr(one.aval, "dtype", "")) for equation in equations(jaxpr) for one in equation.outvars}
    return next((name for name in ("bfloat16", "float16") if name in types), "")


def first_uses(jaxpr: Any) -> dict[int, Sizes]:
    """The places of its arguments, in the order of their first use, with the last axes that were flattened before."""
    places = {variable: place for place, variable in enumerate(jaxpr.invars)}
    found: dict[int, Sizes] = {}
    latest: Sizes = ()
    for equation in jaxpr.eqns:
        operands, body = equation.invars, _body(equation)
        if equation.primitive.name == "reshape":
            latest = merged_axes(operands[0].aval.shape, equation.outvars[0].aval.shape) or latest
        used = [(operand, latest) for operand in operands]
        if body is not None and len(body.jaxpr.invars) == len(operands):
            used = [(operands[place], merged or latest) for place, merged in first_uses(body.jaxpr).items()]
        for operand, merged in used:
            if not isinstance(operand, core.Literal) and operand in places:
                found.setdefault(places[operand], merged)
    return found


def _body(equation: Any) -> Any:
    for key in _BODIES:
        if key in equation.params:
            body = equation.params[key]
            return body if isinstance(body, core.ClosedJaxpr) else core.ClosedJaxpr(body, ())
    return None


def wide_type(dtype: Any) -> Any:
    if jnp.issubdtype(dtype, jnp.complexfloating):
        return np.dtype("complex128")
    return np.dtype("float64") if jnp.issubdtype(dtype, jnp.floating) else dtype


def widened(array: Any) -> Any:
    return array if wide_type(array.dtype) == array.dtype else array.astype(wide_type(array.dtype))


def evaluated(closed: Any, arguments: Sequence[Any], wide: bool, inner: list[Any] | None = None) -> list[Any]:
    """Its results. `inner` is given each equation outside its loops, with that equation's operands and results.

    A derivative of the user's own is lost here, so gradients have to be traced first.
    """
    constants = [widened(jnp.asarray(one)) for one in closed.consts] if wide else closed.consts
    values = dict(zip((*closed.jaxpr.constvars, *closed.jaxpr.invars), (*constants, *arguments)))

    def read(variable: Any) -> Any:
        if not isinstance(variable, core.Literal):
            return values[variable]
        return _as_written(np.asarray(variable.val, variable.aval.dtype)) if wide else variable.val

    for equation in closed.jaxpr.eqns:
        operands = [read(variable) for variable in equation.invars]
        if equation.primitive.name in _CALLS:
            results = evaluated(_body(equation), operands, wide, inner)
        else:
            results = _applied(equation, operands, wide)
            if inner is not None:
                inner.append((equation, operands, results))
        values.update(zip(equation.outvars, results))
    return [read(variable) for variable in closed.jaxpr.outvars]


def _applied(equation: Any, operands: list[Any], wide: bool) -> list[Any]:
    primitive, parameters = equation.primitive, equation.params
    if primitive.name == "slice" and parameters["strides"] is None:
        # A loop that was unrolled takes a slice at each step, and every fixed place would be compiled on its own.
        sizes = equation.outvars[0].aval.shape
        return [jax.lax.dynamic_slice(operands[0], parameters["start_indices"], sizes)]
    if wide and primitive.name == "bitcast_convert_type":
        own = jnp.asarray(operands[0]).astype(equation.invars[0].aval.dtype)
        return [widened(primitive.bind(own, **parameters))]
    if wide:
        parameters = {key: _wide_parameter(key, value) for key, value in parameters.items()}
    results = primitive.bind(*operands, **parameters)
    return list(results) if primitive.multiple_results else [results]


def _wide_parameter(key: str, value: Any) -> Any:
    if key in _TYPE_PARAMETERS and value is not None:
        return wide_type(value)
    if isinstance(value, core.Jaxpr):
        return _wide_parameter(key, core.ClosedJaxpr(value, ())).jaxpr
    if isinstance(value, core.ClosedJaxpr):
        arguments = [jax.ShapeDtypeStruct(one.shape, wide_type(one.dtype)) for one in value.in_avals]
        return jax.make_jaxpr(lambda *given: evaluated(value, given, wide=True))(*arguments)
    if key == "branches":
        return tuple(_wide_parameter("", branch) for branch in value)
    return value


def _as_written(literal: Any) -> Any:
    """Tracing in float32 rounds the numbers in the code. This is the plainest number that rounds to `literal`."""
    if literal.dtype != np.float32 or literal.ndim or not np.isfinite(literal):
        return widened(literal)
    size = abs(float(literal))
    fraction, square = (Fraction(one).limit_denominator(1024) for one in (size, size * size))
    roots = [math.sqrt(square)] if 1 in (square.numerator, square.denominator) else []
    for candidate in (float(f"{size:.5g}"), *_FAMILIAR, *roots, float(fraction)):
        if np.float32(candidate) == np.float32(size):
            return np.float64(math.copysign(candidate, literal))
    return np.float64(literal)


def inner_tensors(equation: Any, operands: list[Any], results: list[Any]) -> Iterator[tuple[str, TapKind, Any]]:
    """Those of one equation, with their names. A scan stands for a recurrent layer."""
    name = str(equation.source_info.name_stack) or _users_line(equation)
    kind: TapKind = "operator"
    if equation.primitive.name == "scan":
        kind = "recurrent-output"
        sequences = operands[equation.params["num_consts"] + equation.params["num_carry"] :]
        yield from ((name, "recurrent-input", array) for array in _floats(sequences)[:1])
    yield from ((name, kind, array) for array in _floats(results))


def _floats(arrays: list[Any]) -> list[Any]:
    return [array for array in arrays if hasattr(array, "dtype") and jnp.issubdtype(array.dtype, jnp.floating)]


def _users_line(equation: Any) -> str:
    for frame in getattr(equation.source_info.traceback, "frames", ()):
        path = Path(frame.file_name)
        if path.suffix == ".py" and set(path.parts).isdisjoint(_LIBRARIES) and path.name != "contextlib.py":
            return f"{path.name}, line {frame.line_num}"
    return ""
