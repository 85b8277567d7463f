"""The model of a recorded step, as a function of named arrays."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from ....programs.trees import as_array
from ....training.record import Named
from ....training.tape import Step
from .recorder import Called, tensors_in


@dataclass(frozen=True)
class Model:
    module: Any  # holds all of its tensors
    call: Callable[[Named], Any]  # inputs that are not given keep the values that they had in the first step
    is_recorded: bool = False  # the script calls its layers one by one, so this replays those calls


def model_of(step: Step, owner: Any) -> Model:
    """`owner` holds the modules that the step calls."""
    if step.is_one_call:
        called: Called = step.layers[0].detail

        def call(inputs: Named) -> Any:
            values = {name: _filled(value, name, inputs) for name, value in _by_name(called).items()}
            options = {name: values.pop(name) for name in called.options}
            return called.module(*values.values(), **options)

        return Model(owner, call)

    def replay(inputs: Named) -> Any:
        given = named_tensors("input", step.model.given)
        return step.model({id(given[name]): like(array, given[name]) for name, array in inputs.items()})

    return Model(owner, replay, is_recorded=True)


def inputs_of(step: Step) -> Named:
    if not step.is_one_call:
        return arrays_of("input", step.model.given)
    named = _by_name(step.layers[0].detail)
    return {name: as_array(leaf) for key, value in named.items() for name, leaf in _leaves(value, key)}


def named_tensors(stem: str, tensors: list[Any]) -> dict[str, Any]:
    return {f"{stem}.{k}" if k else stem: tensor for k, tensor in enumerate(tensors)}


def arrays_of(stem: str, tensors: list[Any]) -> Named:
    named = named_tensors(stem, tensors)
    return {name: as_array(tensor) for name, tensor in named.items() if not isinstance(tensor, nn.Parameter)}


def outputs_in(returned: object) -> dict[str, Any]:
    named = named_tensors("output", tensors_in(returned))
    return {name: tensor for name, tensor in named.items() if tensor.is_floating_point()}


def like(array: Any, tensor: Any) -> Any:
    return torch.tensor(np.ascontiguousarray(array).reshape(np.shape(array))).to(tensor.device, tensor.dtype)


def _by_name(called: Called) -> dict[str, Any]:
    try:
        parameters = inspect.signature(called.module.forward).parameters.values()
    except (TypeError, ValueError):
        parameters = {}.values()
    names = [one.name for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
    names += [f"input.{k}" for k in range(len(names), len(called.arguments))]
    return dict(zip(names, called.arguments)) | called.options


def _is_numbers(value: object) -> bool:
    """Lengths often come as a plain list."""
    if isinstance(value, list | tuple):
        return len(value) > 1 and all(isinstance(item, int | np.integer) for item in value)
    return isinstance(value, np.ndarray)


def _leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, PackedSequence):
        yield from zip((name, f"{name}.lengths"), pad_packed_sequence(value, batch_first=True))
    elif torch.is_tensor(value) or _is_numbers(value):
        yield name, value
    elif isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _leaves(item, f"{name}.{key}")


def _filled(value: Any, name: str, inputs: Named) -> Any:
    if isinstance(value, PackedSequence) and name in inputs:
        lengths = inputs[f"{name}.lengths"].tolist()
        return pack_padded_sequence(like(inputs[name], value.data), lengths, batch_first=True, enforce_sorted=False)
    if torch.is_tensor(value):
        return like(inputs[name], value) if name in inputs else value.detach().clone()
    if name in inputs:
        return inputs[name].astype(value.dtype) if isinstance(value, np.ndarray) else inputs[name].astype(int).tolist()
    if isinstance(value, Mapping):
        return {key: _filled(item, f"{name}.{key}", inputs) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_filled(item, f"{name}.{key}", inputs) for key, item in enumerate(value))
    return value
