"""What to tell a user whose code a survey could not call."""

from .code import Code
from .hints import hint
from .usage import ROLES, SIZES, Survey

_KINDS = {
    "state": "a state",
    "matrix": "a matrix",
    "bias": "a bias",
    "input": "the input size",
    "hidden": "the hidden size",
}


def not_a_cell(reason: str) -> str:
    return (
        f"{reason} Where it is a whole model or another kind of cell, compare two instances of it whole, with --data."
    )


def not_called(code: Code, asked: Survey, calls: int, raised: str) -> str:
    """Sentences that follow the code's name. `raised` is the error of the call that came furthest."""
    if not code.arguments:
        return "has no named parameters. Wrap the object in a function that names them, such as f(x, W, U, b)."
    told = asked.kinds.keys() | asked.constants.keys()
    needed = [p for p in (*code.constructor(), *code.arguments) if p.default is p.empty and p.name not in told]
    hints = {p.name: hint(p.name) for p in needed if p in code.arguments or hint(p.name) in ("x", "state", *SIZES)}
    known = {name: _KINDS.get(kind, kind) for name, kind in hints.items() if kind not in ("", "setting")}
    unknown = [p.name for p in needed if p.name not in known]
    said = ["could not be called as a cell."]
    if unknown:
        said = [f"has parameters whose meaning was not found: {', '.join(unknown)}."]
    if known:
        said.append(f"By their names: {', '.join(f'{name} is {kind}' for name, kind in known.items())}.")
    if calls:
        said.append(f"It was called in {calls:,} ways: as an LSTM, a GRU and a plain RNN, for a step and a sequence.")
        said.append(f"The call that came furthest raised {raised.rstrip('.')}." if raised else "None returned a state.")
    binds = " ".join(f"--bind {name}=…" for name in unknown or ["NAME"])
    return " ".join([*said, f"Settle it with {binds}, giving a value or a role: {', '.join(ROLES)}."])
