"""Starts the listener of JAX, which needs a newer interpreter than the others."""

from __future__ import annotations

from ..patching import in_newer_python
from ..tracer import Tracer


def listen(_: object, tracer: Tracer) -> None:
    listener = in_newer_python("frameworks.jax.listener:JaxListener")
    if listener:
        listener(tracer)
