"""Triton's kernels, which torch's operators do not show. This has not been run on a GPU."""

import contextlib
import re
import sys
from collections.abc import Iterator
from typing import Any

# In Triton's intermediate form, before 3.0 and since. Three products in TF32, `tf32x3`, are as good as float32.
_DOT_IN_TF32 = re.compile(r"tt\.dot .*(allowTF32 = true|inputPrecision = tf32\b).*xf32> \*")


@contextlib.contextmanager
def launched_kernels() -> Iterator[list[Any]]:
    """The list is filled with each kernel that is launched inside, as Triton has compiled it."""
    kernels: list[Any] = []
    kind: Any = getattr(sys.modules.get("triton"), "JITFunction", None)
    if kind is None:
        yield kernels
        return
    run = kind.run

    def watched(*arguments: Any, **options: Any) -> Any:
        kernels.append(run(*arguments, **options))
        return kernels[-1]

    kind.run = watched
    try:
        yield kernels
    finally:
        kind.run = run


def uses_tf32(kernel: Any) -> bool:
    """`tl.dot` does so by default, whatever torch's settings are."""
    return bool(_DOT_IN_TF32.search(getattr(kernel, "asm", {}).get("ttir", "")))
