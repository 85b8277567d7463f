"""Listens to a torch script in any loop or trainer: to its outermost calls of modules, and to its backward passes."""

from __future__ import annotations

import functools
import math
import sys
from dataclasses import dataclass
from typing import Any, Callable

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence

from .. import nests, places
from ..chance import SEED
from ..patching import in_newer_python, wrap
from ..record import Batch, CannotWatch, Named, Setup
from ..trace import Pass, sketch
from ..tracer import Listener, Tracer
from ..trainee import Trainee
from .torch_habits import TorchHabits
from .torch_weights import Modules, as_array

_RECURRENT = (nn.RNNBase, nn.RNNCellBase)
_POLLED_CALLS = 4  # in a row without a gradient; a script that calls its model for each token changes no weights there


def listen(_: object, tracer: Tracer) -> None:
    torch.manual_seed(SEED)
    if tracer.whole is None:
        TorchListener(tracer)
        return
    whole_run = in_newer_python("frameworks.torch.training.whole:WholeRun")
    if whole_run is None:
        raise CannotWatch("uses torch, which `impact` trains only in Python 3.10 with NumPy 1.26, or newer.")
    whole_run(tracer)


@dataclass
class _Call:
    inputs: Named
    outputs: Any  # the first tensor that it returned
    training: bool
    carried: bool | None
    tokens: list[Any]
    is_reached: bool = False  # by a backward pass


class TorchListener(Listener):
    framework = "torch"

    def __init__(self, tracer: Tracer) -> None:
        self._tracer, self._modules = tracer, Modules()
        self._habits = TorchHabits(tracer, self, self._modules)
        self._calls: list[_Call] = []  # with gradients on, since the last pass
        self._hooked: set[int] = set()
        self._is_inside = False
        self._calls_since_backward = 0
        self._last_mode: tuple[bool, bool] | None = None
        self._carried: bool | None = None
        self._tokens: list[Any] = []
        self._loss = math.nan
        wrap(nn.Module, "__call__", self._call)
        for owner, name in ((torch.Tensor, "backward"), (torch.autograd, "backward"), (torch.autograd, "grad")):
            wrap(owner, name, self._backward)
        replay = in_newer_python("frameworks.torch.training.replay:Replay")
        self._replay = replay and replay()

    def read(self) -> Named:
        return {name: as_array(tensor) for name, tensor in self._modules.tensors().items()}

    def write(self, weights: Named) -> None:
        tensors = self._modules.tensors()
        for name, values in weights.items():
            tensors[name].data.copy_(torch.from_numpy(values))

    def statistics(self) -> set[str]:
        return self._modules.tensors().keys() - self._modules.parameters().keys()

    def about(self) -> dict[str, str]:
        device = next(iter(self._modules.tensors().values())).device
        name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
        return {"device": name, "torch": str(torch.__version__)}

    def finish(self) -> None:
        self._habits.finish()
        if self._replay:
            self._replay.stop()

    def trainee(self, setup: Setup) -> Trainee | None:
        if not self._replay or self._modules.loose:
            return None
        trainee: Trainee | None = self._replay.trainee(self._modules.owner(), setup, self._habits.first_optimizers)
        return trainee

    def _call(self, call: Callable[..., Any], module: Any, *arguments: Any, **options: Any) -> Any:
        if not self._tracer.hears(self) or (not self._is_inside and not _holds_weights(module)):
            return call(module, *arguments, **options)
        if self._is_inside:
            self._note_inner_call(module, arguments, options)
            return call(module, *arguments, **options)
        self._is_inside = True
        try:
            return self._outermost_call(functools.partial(call, module), module, arguments, options)
        finally:
            self._is_inside = False

    def _outermost_call(self, call: Callable[..., Any], module: Any, arguments: Any, options: Any) -> Any:
        tracer, has_gradients = self._tracer, torch.is_grad_enabled()
        mode = has_gradients, module.training
        if mode != self._last_mode or self._calls_since_backward < _POLLED_CALLS:
            tracer.poll()
        self._calls_since_backward = self._calls_since_backward + 1 if mode == self._last_mode else 1
        self._last_mode = mode
        if not self._modules.holds(module) and (not tracer.updates or all(mode)):
            self._meet(module, lambda: call(*arguments, **options))
        self._carried, self._tokens = None, []
        self._note_inner_call(module, arguments, options)
        returned = call(*arguments, **options)
        inputs = _inputs(arguments, options)
        outputs = [tensor for tensor in nests.flat(returned, "").values() if getattr(tensor, "requires_grad", False)]
        if not outputs or not self._modules.holds(module):
            self._note_evaluation(module, inputs)
            return returned
        noted = _Call(inputs, outputs[0].detach().clone(), module.training, self._carried, self._tokens)
        for tensor in outputs:
            tensor.register_hook(lambda _: setattr(noted, "is_reached", True))
        self._calls.append(noted)
        self._habits.note_precision(module)
        return returned

    def _meet(self, module: Any, call: Callable[[], object]) -> None:
        root = self._modules.add(module)
        self._habits.silence_dropout(root)
        self._tracer.meet(self, self._modules.met(call))

    def _note_inner_call(self, module: Any, arguments: Any, options: Any) -> None:
        if isinstance(module, _RECURRENT) and self._carried is None:
            state = nests.flat((arguments[1:], options.get("hx")), "").values()
            self._carried = any(bool(part.any()) and part.grad_fn is None and not part.requires_grad for part in state)
        elif isinstance(module, nn.Embedding) and arguments:
            self._tokens.append(as_array(arguments[0]).ravel())

    def _note_evaluation(self, module: Any, inputs: Named) -> None:
        other_weights = None
        if not self._modules.holds(module):  # such as an average that is kept in a copy of the model
            other_weights = {name: as_array(tensor) for name, tensor in module.named_parameters()}
        self._tracer.evaluated(next(iter(inputs.values()), None), module.training, other_weights)

    def _backward(self, backward: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        if self._is_inside or not self._tracer.hears(self):
            return backward(*arguments, **options)
        self._is_inside = True
        try:
            target = next(iter(nests.flat((arguments[:1], options), "").values()))
            batch = self._replay.batch_for(target) if self._replay else None
            return self._one_backward(functools.partial(backward, *arguments, **options), target, batch)
        finally:
            self._is_inside = False

    def _one_backward(self, backward: Callable[[], Any], target: Any, batch: Batch | None) -> Any:
        tracer = self._tracer
        if not self._calls:
            tracer.poll()
        if not tracer.updates and not tracer.passes and self._modules.add_loose(target, bool(self._calls)):
            self._meet_loose()
        if tracer.listener is None:
            return backward()
        self._hook_parameters()
        if target.numel() == 1:
            self._loss = float(target.detach()) / self._habits.scale
        is_a_new_pass = bool(self._calls)
        if is_a_new_pass:
            self._habits.before_pass()
        result = backward()
        self._calls_since_backward = 0
        reached = [call for call in self._calls if call.is_reached]
        if reached or (self._modules.loose and not self._modules.roots):
            self._note_pass(reached, batch)
        return result

    def _meet_loose(self) -> None:
        """The gradients that are about to be computed are those of the script's own values."""
        self._tracer.meet(self, self._modules.met(None), is_too_late=True)

    def _hook_parameters(self) -> None:
        for name, parameter in self._modules.parameters().items():
            if parameter.requires_grad and id(parameter) not in self._hooked:
                self._hooked.add(id(parameter))
                parameter.register_hook(functools.partial(self._note_gradient, name))

    def _note_gradient(self, name: str, gradient: Any) -> None:
        if self._tracer.is_on and gradient is not None:
            self._tracer.add_gradient(name, as_array(gradient) / self._habits.scale)

    def _note_pass(self, reached: list[_Call], batch: Batch | None) -> None:
        for call in self._calls:
            if not call.is_reached:
                self._tracer.evaluated(next(iter(call.inputs.values()), None), call.training)
        self._calls = []
        seen = Pass(
            self._loss,
            sketch(as_array(reached[-1].outputs) if reached else np.zeros(0)),
            training=not reached or any(call.training for call in reached),
            carried=next((call.carried for call in reached if call.carried is not None), None),
            tokens=tuple(tokens for call in reached for tokens in call.tokens),
            line=places.here(),
        )
        self._tracer.passed(seen, batch or Batch(reached[0].inputs if reached else {}, {}))
        self._habits.after_pass()


def _holds_weights(module: Any) -> bool:
    """Keras's layers are modules too, on its torch backend."""
    is_of_keras = isinstance(module, getattr(sys.modules.get("keras"), "Layer", ()))
    return not is_of_keras and next(module.parameters(), None) is not None


def _inputs(arguments: Any, options: Any) -> Named:
    given = [argument.data if isinstance(argument, PackedSequence) else argument for argument in arguments]
    tensors = nests.flat((given, options), "input")
    return {name: as_array(tensor) for name, tensor in tensors.items() if not getattr(tensor, "requires_grad", False)}
