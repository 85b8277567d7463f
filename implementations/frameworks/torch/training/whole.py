"""Lets a torch loop run to its end, with another seed and with some of its faults undone from outside."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.utils import _pytree as trees
from torch.utils.data import DataLoader

from ....programs.trees import as_array
from ....training import places
from ....training.listeners.torch_optimizers import made_from
from ....training.listeners.torch_weights import Modules
from ....training.patching import wrap
from ....training.record import Setup
from ....training.tracer import Listener, Tracer
from .model import like, model_of, outputs_in
from .noise import WithRates
from .recorder import Recorder
from .trainee import TorchTrainee, resting_parts

_INVERSES = {"softmax": lambda p: p.clamp_min(1e-30).log(), "sigmoid": lambda p: p.logit(1e-7)}


def _after_closure(action: Callable[[Any], None], optimizer: Any, arguments: Any, options: Any) -> Any:
    """A hook before an optimizer's step. Lightning computes the gradients only inside that, in a closure."""
    closure = options.get("closure") or next(iter(arguments[1:]), None)
    if closure is None:
        return action(optimizer)

    def closure_and_action() -> Any:
        loss = closure()
        action(optimizer)
        return loss

    return arguments[:1], options | {"closure": closure_and_action}


class WholeRun(Listener):
    def __init__(self, tracer: Tracer) -> None:
        assert tracer.whole is not None
        self._tracer, self._whole, self._mending = tracer, tracer.whole, tracer.whole.mending
        self._modules = Modules()
        self._steps = 0
        self._recorder = Recorder(self._forward)
        self._trainee: TorchTrainee | None = None
        self._unclipped: dict[Any, Any] = {}
        self._put_aside: dict[Any, Any] = {}
        self._optimizers: list[tuple[Any, float]] = []
        self._is_seeded = self._is_pending = self._is_stepping = False
        wrap(nn.Module, "__init__", self._seeding)
        wrap(DataLoader, "__init__", self._loader)
        wrap(torch.Tensor, "backward", self._backward)
        register_optimizer_step_pre_hook(functools.partial(_after_closure, self._before_step))
        register_optimizer_step_post_hook(self._after_step)

    def about(self) -> dict[str, str]:
        return {}

    def trainee(self, setup: Setup) -> TorchTrainee | None:
        self._recorder.stop()
        self._recorder.is_on = False
        return self._trainee

    def _seeding(self, initialise: Callable[..., None], /, *arguments: Any, **options: Any) -> None:
        """Only when the first layer is made, since the script's own seed may also make its data."""
        if not self._is_seeded:
            self._is_seeded = True
            torch.manual_seed(self._whole.seed)
        initialise(*arguments, **options)

    def _loader(self, initialise: Callable[..., None], loader: Any, /, *arguments: Any, **options: Any) -> None:
        if places.here() != self._mending.batches_line or len(arguments) > 3:
            return initialise(loader, *arguments, **options)
        options |= dict(zip(("dataset", "batch_size", "shuffle"), arguments))
        if self._mending.batch_size:
            options["batch_size"] = self._mending.batch_size
        if self._mending.shuffled is not None:
            options["shuffle"] = self._mending.shuffled
        initialise(loader, **options)

    def _forward(self, module: Any, call: Callable[[], Any], given: list[Any]) -> Any:
        mending = self._mending
        if self._trainee is None and not self._modules.holds(module):
            self._modules.add(module)
        if mending.training_mode and torch.is_grad_enabled():
            module.train()
        if mending.dropout:
            with WithRates(mending.dropout):
                returned = call()
        else:
            returned = call()
        if not mending.unactivated:
            return returned
        inverses = {id(tensor): mending.unactivated.get(name) for name, tensor in outputs_in(returned).items()}
        return trees.tree_map_only(torch.Tensor, lambda one: _without(inverses.get(id(one)), one), returned)

    def _backward(self, backward: Callable[..., None], loss: Any, /, *arguments: Any, **options: Any) -> None:
        step = self._recorder.step_to(loss)
        backward(loss * self._mending.loss_factor, *arguments, **options)
        self._is_pending = True
        if step is not None:
            self._recorder.records = False
            self._tracer.listener, owner = self, self._modules.owner()
            self._begin(TorchTrainee(model_of(step, owner), lambda batch, outputs: None, resting_parts(owner)))
        self._tracer.updates += 1  # counted by passes, since a script may make its updates by hand
        self._whole.report(self._tracer.updates)
        if self._trainee and self._mending.clipping:
            parameters = self._trainee.parameters.values()
            self._unclipped = {one: one.grad.clone() for one in parameters if one.grad is not None}

    def _begin(self, trainee: TorchTrainee) -> None:
        self._trainee, mending = trainee, self._mending
        trainee.mend(mending)
        if mending.start or mending.swapped_axes or mending.frozen:
            trainee.model.module.zero_grad()  # those gradients were of the model as it was
        if mending.updating:
            self._optimizers = made_from(mending.updating, trainee.parameters)

    def _before_step(self, optimizer: Any) -> None:
        if self._trainee is None or self._is_stepping:
            return
        if self._is_pending:
            self._is_pending = False
            self._give_to(optimizer)
            self._clip()
            self._step_in_its_place()
            self._steps += 1
        if self._optimizers:
            self._put_aside = {one: one.grad for group in optimizer.param_groups for one in group["params"]}
            for parameter in self._put_aside:
                parameter.grad = None

    def _give_to(self, optimizer: Any) -> None:
        assert self._trainee
        for name in self._mending.trained:
            parameter = self._trainee.parameters[name]
            if not any(one is parameter for group in optimizer.param_groups for one in group["params"]):
                optimizer.param_groups[0]["params"].append(parameter)

    def _clip(self) -> None:
        if self._mending.clipping:
            arrays = {str(k): as_array(gradient) for k, gradient in enumerate(self._unclipped.values())}
            for parameter, clipped in zip(self._unclipped, self._mending.clipping.applied(arrays).values()):
                parameter.grad = like(clipped, parameter)

    def _step_in_its_place(self) -> None:
        if self._mending.updating is None:
            return
        rate = self._mending.updating.rate_at(self._steps)
        self._is_stepping = True
        for optimizer, factor in self._optimizers:
            optimizer.param_groups[0]["lr"] = factor * rate
            optimizer.step()
        self._is_stepping = False

    def _after_step(self, optimizer: Any, *_: object) -> None:
        if self._is_stepping:
            return
        for parameter, gradient in self._put_aside.items():
            parameter.grad = gradient
        if self._mending.zeroed:
            optimizer.zero_grad()


def _without(activation: str | None, tensor: Any) -> Any:
    return _INVERSES[activation](tensor) if activation else tensor
