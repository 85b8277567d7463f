"""A torch model with its loss and its optimizers."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from ....programs.program import Program
from ....programs.trees import as_array
from ....training import places
from ....training.listeners.torch_optimizers import main_group, relative_rate, unused_copy
from ....training.listeners.torch_weights import left_as_it_is
from ....training.record import Batch, Batching, Loss, Mending, Named, Norm, Setup, Updating
from ....training.trainee import Step, Trainee
from ..devices import device_name
from ..program import TorchProgram
from ..weights import weighted_layers
from .model import Model, like, outputs_in
from .noise import idle_dropout, noise_in, without_dropout

LossOf = Callable[[Batch, dict[str, Any]], Any]  # from a batch and the outputs


def resting_parts(module: Any) -> list[Any]:
    """Return the parts that are kept in inference mode on purpose, while others train."""
    if not any(part.training for part in module.modules() if list(part.parameters(recurse=False))):
        return []
    return [part for part in module.modules() if not part.training]


class TorchTrainee(Trainee):
    def __init__(self, model: Model, loss: LossOf, resting: list[Any]) -> None:
        """`resting` has the parts that stay in inference mode while it trains."""
        self.model, self._loss = model, loss
        self.optimizers: list[Any] = []
        module = model.module
        self.parameters = dict(module.named_parameters())
        self._tensors = self.parameters | {name: one for name, one in module.named_buffers() if one.is_floating_point()}
        self._resting = resting
        self.start = self.weights()

    def add_optimizer(self, optimizer: Any) -> None:
        self.optimizers.append(unused_copy(optimizer))

    def described(self, batching: Batching, updating: Updating) -> Setup:
        module, inputs = self.model.module, batching.batches[0].inputs

        def forward() -> object:
            return self.model.call(inputs)

        with self.running(True):
            layers = weighted_layers(module, forward)
        with self._in_mode(False):
            in_inference = noise_in(module, forward)
        with self._in_mode(True):
            noise = noise_in(module, forward)
        if not self.model.is_recorded:
            noise = [replace(one, always=one in in_inference) for one in noise]
        norms, lines = {}, {}
        for name in self._tensors:
            part = module.get_submodule(name.rpartition(".")[0])
            lines[name] = places.made_at(part)
            if isinstance(getattr(part, "eps", None), float):
                momentum = part.momentum if getattr(part, "track_running_stats", False) else None
                norms[name] = Norm(part.eps, momentum)
        about = {"device": device_name(next(module.parameters()).device), "torch": str(torch.__version__)}
        mendable = tuple(one.name for one in fields(Mending))
        setup = Setup("torch", about, layers, self.start, batching, updating, tuple(noise), norms, lines=lines)
        return replace(setup, notes=tuple(idle_dropout(module)), mendable=mendable)

    def weights(self) -> Named:
        return {name: as_array(tensor) for name, tensor in self._tensors.items()}

    def load(self, weights: Named) -> None:
        with torch.no_grad():
            for name, values in weights.items():
                self._tensors[name].copy_(like(values, self._tensors[name]))

    def outputs(self, inputs: Named, training: bool) -> Named:
        with self.running(training), torch.no_grad():
            return {name: as_array(tensor) for name, tensor in outputs_in(self.model.call(inputs)).items()}

    def gradients(self, inputs: Named, cotangents: Named, training: bool) -> Named:
        with self.running(training), torch.enable_grad():
            outputs = outputs_in(self.model.call(inputs))
            total = sum((outputs[name] * like(values, outputs[name])).sum() for name, values in cotangents.items())
            found = _differentiated(total, self._trained())
        return {name: found.get(name, np.zeros(one.shape, np.float32)) for name, one in self._trained().items()}

    def loss(self, batch: Batch, outputs: Named) -> Loss:
        first = next(iter(self.parameters.values()))
        leaves = {name: like(values, first).requires_grad_() for name, values in outputs.items()}
        with torch.enable_grad():
            value = self._loss(batch, {name: leaf.clone() for name, leaf in leaves.items()}).sum()
            gradient, penalty = _differentiated(value, leaves), _differentiated(value, self._trained())
        zeros = {name: np.zeros_like(values) for name, values in outputs.items()}
        return Loss(float(value.detach()), zeros | gradient, penalty)

    def new_optimizer(self) -> Step:
        if not self.optimizers:
            raise NotImplementedError
        optimizers = [unused_copy(optimizer) for optimizer in self.optimizers]
        groups = [group for optimizer in optimizers for group in optimizer.param_groups]
        factors = [relative_rate(group, main_group(optimizers)) for group in groups]
        everything = [parameter for group in groups for parameter in group["params"]]

        def step(gradients: Named, rate: float) -> None:
            before = [parameter.grad for parameter in everything]
            given = {id(self.parameters[name]): values for name, values in gradients.items()}
            try:
                for parameter in everything:
                    parameter.grad = like(given[id(parameter)], parameter) if id(parameter) in given else None
                for group, factor in zip(groups, factors):
                    group["lr"] = factor * rate
                for optimizer in optimizers:
                    optimizer.step()
            finally:
                for parameter, gradient in zip(everything, before):
                    parameter.grad = gradient

        return step

    def mend(self, mending: Mending) -> None:
        module = self.model.module
        self.load(mending.start)
        for name in (*mending.frozen, *mending.trained):
            self.parameters[name].requires_grad_(name in mending.trained)
        for name, norm in mending.norms.items():
            part = module.get_submodule(name.rpartition(".")[0])
            part.eps = norm.epsilon
            if norm.momentum is not None:
                part.momentum = norm.momentum
        for part in {module.get_submodule(name.rpartition(".")[0]) for name in mending.swapped_axes}:
            if isinstance(part, nn.RNNBase):
                part.batch_first = not part.batch_first
        for part in module.modules():
            if isinstance(part, nn.RNNBase):
                part.dropout = mending.dropout.get(places.made_at(part), part.dropout)

    def program(self) -> Program:
        return TorchProgram(self.model.module)

    def _trained(self) -> dict[str, Any]:
        return {name: parameter for name, parameter in self.parameters.items() if parameter.requires_grad}

    @contextlib.contextmanager
    def _in_mode(self, training: bool) -> Iterator[None]:
        with left_as_it_is(self.model.module):
            self.model.module.train(training)
            for part in self._resting:
                part.training = False
            yield

    @contextlib.contextmanager
    def running(self, training: bool) -> Iterator[None]:
        with self._in_mode(training), without_dropout(self.model.module):
            yield


def _differentiated(value: Any, leaves: dict[str, Any]) -> Named:
    """Without those that it does not depend on."""
    if not leaves or not getattr(value, "requires_grad", False):
        return {}
    found = torch.autograd.grad(value, list(leaves.values()), allow_unused=True, retain_graph=True)
    return {name: as_array(gradient.to_dense()) for name, gradient in zip(leaves, found) if gradient is not None}
