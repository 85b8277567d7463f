"""Are two implementations of a recurrent model the same up to rounding, why not, and what does it cost?"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .harness import (
        UsageError,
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
    return getattr(importlib.import_module(".harness", __name__), name)
