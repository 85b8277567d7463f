"""What a parameter's name suggests. A survey tries that first, and checks it."""

import re

from ..names import STATE_PATTERN

_SIZE = r"(size|dim|dims|features|width|channels|units)"
# The first pattern that fits a whole name, in snake case, decides.
_PATTERNS = {
    "setting": r"eps(ilon)?|forget_bias|.*(drop(out)?|rate|scale|clip|activation).*|alpha|train(ing)?|reverse|.*layers",
    "input": rf"(n|num|d|dim)_?(in|inputs?|x|features)|(in|inputs?|x|feature|embed(ding)?)_?{_SIZE}",
    "hidden": rf"(n|num|d|dim)_?(hid(den)?|units|h|a|out|neurons)|(hid(den)?|h|state|cell|out(put)?)_?{_SIZE}|{_SIZE}",
    "steps": r"(n|num)_?(time_?)?steps|time_?steps|max_len(gth)?",
    "batch": r"batch_size|n_batch",
    "mask": r".*mask.*|valid|is_real",
    "lengths": r"(.*_|seq)?len(gth)?s?",
    "weights": r"(.*_)?(param(eter)?s|weights|state_dict)|p|ps|theta",
    "x": r"xs?(_?t|_.*)?|inputs?(_t)?|inp|seq(uence)?s?|data|batch|frames?|obs|sample|signal",
    "bias": r"b\d*(_?[a-z]{0,2}\d?|[xhi]?_.*)|.*(bias|offset).*",
    "matrix": r"[wurvk]\d*(_?[a-z]{0,3}\d?|[xhi]?_.*)|.*(kernel|weight|matrix|_w).*",
    "state": f"{STATE_PATTERN}|a",  # last, since the letter of a state is in `b_h` and `w_c` too
}
# These say more than the start of a name does, as in `x_weight` and `h_bias`.
_TELLING = {
    "bias": r"(?!forget_bias$)(.*bias.*|.*_b)",
    "matrix": r".*(kernel|weight(?!s$)|matrix).*|.*_w|(input|recurrent|hidden|[xh])_weights",
}


def hint(name: str) -> str:
    """A key of the table, or nothing."""
    words = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", name).lower()
    return next((kind for kind, pattern in (*_TELLING.items(), *_PATTERNS.items()) if re.fullmatch(pattern, words)), "")


def is_weight(name: str) -> bool:
    return hint(name) in ("matrix", "weights")
