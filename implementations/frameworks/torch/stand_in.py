"""The reference in place of a torch model's recurrent layers, while the model is called."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence
from torch.overrides import TorchFunctionMode

from ....cases.layouts import length_mask
from ...layers.layer import Layer
from ...programs.stand_in import StandIn
from ...programs.trees import as_array
from . import live


class Replacement:
    def __init__(self, model: Any, stand_in: StandIn) -> None:
        self._model, self._stand_in = model, stand_in

    @functools.cached_property
    def _stacks(self) -> list[tuple[Any, list[Layer]]]:
        """They are read during the first call, when the model holds any weights that it was lent."""
        layers, stacks = live.find_layers(self._model).layers, []
        for name, module in self._model.named_modules():
            stack = [layer for layer in layers if layer.stack == (name or type(module).__name__.lower())]
            if stack and type(module).forward.__module__.startswith("torch.") and "forward" not in vars(module):
                stacks.append((module, stack))
        return stacks

    @contextlib.contextmanager
    def in_place(self) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            for module, stack in self._stacks:
                vars(module)["forward"] = functools.partial(self._forward, module, stack)
                undo.callback(vars(module).pop, "forward")
            with _Activations(self._stand_in):
                yield

    def _forward(self, module: Any, stack: list[Layer], input: Any, hx: Any = None) -> Any:
        is_cell = isinstance(module, torch.nn.RNNCellBase)
        x, real, like = input, None, input
        if isinstance(input, PackedSequence):
            x, lengths = pad_packed_sequence(input)
            real, like = length_mask(lengths.numpy(), len(x)), x
        has_batch = x.ndim == (2 if is_cell else 3)
        is_batch_first = real is None and has_batch and not is_cell and module.batch_first
        values = as_array(x.transpose(0, 1) if is_batch_first else x)
        values = values.reshape(1 if is_cell else len(values), -1, values.shape[-1])
        directions, rows = stack[0].directions, values.shape[1]
        given = [] if hx is None else list(hx) if stack[0].cell == "lstm" else [hx]
        initial = [as_array(part).reshape(len(stack), directions, rows, -1) for part in given]
        finals = []
        for number, layer in enumerate(stack):
            states = [tuple(part[number, direction] for part in initial) for direction in range(directions)]
            values, final = self._stand_in.run(layer, values, states if initial else None, real)
            finals += final
        y, parts = like.new_tensor(values), [like.new_tensor(np.stack(part)) for part in zip(*finals)]
        if not has_batch:
            y, parts = y[:, 0], [part[:, 0] for part in parts]
        if is_cell:
            parts = [part[0] for part in parts]
        state = tuple(parts) if stack[0].cell == "lstm" else parts[0]
        if is_cell:
            return state
        if real is not None:
            return pack_padded_sequence(y, lengths, enforce_sorted=input.sorted_indices is None), state
        return y.transpose(0, 1) if is_batch_first else y, state


class _Activations(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, stand_in: StandIn) -> None:
        super().__init__()
        self._stand_in = stand_in

    def __torch_function__(self, function: Any, types: object, args: Any = (), kwargs: Any = None) -> object:
        result = function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "")
        if name in ("tanh", "sigmoid") and args and result.ndim and result.is_floating_point():
            return result.new_tensor(self._stand_in.activation(name, as_array(args[0]), as_array(result)))
        return result
