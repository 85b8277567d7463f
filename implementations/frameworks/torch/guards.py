"""What stands between torch's recurrent layers and their kernels: checks that torch leaves out, and cuDNN's mode.

Lengths past the steps, or features of another width than the layer's, make its kernels write outside their memory.
Finding out how a model is called tries such inputs, and that must never end the user's process.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .operators import unwatched_if_wide


def _check_lengths(data: Any, lengths: Any, batch_first: bool) -> None:
    steps, batch = data.shape[1::-1] if batch_first else data.shape[:2]
    if len(lengths) != batch or (len(lengths) and int(lengths.max()) > steps):
        raise RuntimeError(f"lengths {lengths.tolist()} do not fit a batch of {batch} with {steps} steps")


def _check_packed(data: Any, batch_sizes: Any, state: Any, weights: Any, *_: object) -> None:
    if not isinstance(weights, list | tuple):  # the call for padded sequences has other arguments, and its own checks
        return
    if data.ndim != 2 or data.shape[1] != weights[0].shape[1]:
        raise RuntimeError(f"packed steps of shape {list(data.shape[1:])} do not fit {weights[0].shape[1]} inputs")


_CHECKS: dict[str, Callable[..., None]] = {
    "_pack_padded_sequence": _check_lengths,
    "lstm": _check_packed,
    "gru": _check_packed,
    "rnn_tanh": _check_packed,
    "rnn_relu": _check_packed,
}


def _in_training_mode(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """cuDNN has a backward pass only in training mode. Without dropout, that computes what eval mode does."""
    dropout = 6 if isinstance(arguments[3], list | tuple) else 5  # its place; packed steps have one more argument
    if arguments[dropout + 1]:
        return arguments
    return (*arguments[:dropout], 0.0, True, *arguments[dropout + 2 :])


def _checked(
    check: Callable[..., None], kernel: Callable[..., object], *arguments: object, **options: object
) -> object:
    if options:
        return kernel(*arguments, **options)
    check(*arguments)
    if check is _check_packed and torch.is_grad_enabled() and getattr(arguments[0], "is_cuda", False):
        arguments = _in_training_mode(arguments)
    return unwatched_if_wide(kernel, *arguments)


@contextlib.contextmanager
def guarded() -> Iterator[None]:
    # torch's layers reach the kernels through this module, whose own attributes go before those that it passes on.
    kernels = torch._VF
    with contextlib.ExitStack() as undo:
        for name in _CHECKS.keys() - vars(kernels).keys():
            setattr(kernels, name, functools.partial(_checked, _CHECKS[name], getattr(kernels, name)))
            undo.callback(delattr, kernels, name)
        yield
