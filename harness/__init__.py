"""The judge. The public Python interface is the names in `__all__`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..cases.errors import UsageError
    from .api import (
        assert_consistent,
        assert_equivalent,
        assert_no_worse,
        assert_trains_alike,
        check,
        compare,
        compare_training,
        impact,
        record,
    )

__all__ = [
    "UsageError",
    "assert_consistent",
    "assert_equivalent",
    "assert_no_worse",
    "assert_trains_alike",
    "check",
    "compare",
    "compare_training",
    "impact",
    "record",
]


def __getattr__(name: str) -> object:
    # On demand, so that `rnnparity --help` and pytest's start do not wait for NumPy.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ..cases import errors
    from . import api

    return getattr(errors if name == "UsageError" else api, name)
