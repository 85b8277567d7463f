"""The first step of a torch script, kept so that its model and its loss can be called again to explain a difference."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from ....training.listeners.torch_weights import left_as_it_is
from ....training.record import Batch, Setup
from ....training.tape import Step
from ....weights.record import CONVOLUTION, LOOSE, WeightedLayer, tensors_of
from ..weights import weighted_layers
from .model import arrays_of, inputs_of, like, model_of, named_tensors
from .recorder import Recorder
from .trainee import TorchTrainee, resting_parts

_ORDER_MATTERS = (CONVOLUTION, LOOSE)  # how these are used says how their tensors are laid out


def further_layers(
    owner: Any, call: Callable[[], object], known: tuple[WeightedLayer, ...]
) -> tuple[WeightedLayer, ...]:
    """Return the layers that are not yet known. The call is made only if their sizes do not tell them apart."""
    layers = weighted_layers(owner, lambda: None)
    kinds = {(layer.kind, layer.cell, layer.sizes) for layer in layers}
    if len(kinds) < len(layers) or any(layer.kind in _ORDER_MATTERS for layer in layers):
        with left_as_it_is(owner), torch.random.fork_rng([]):
            layers = weighted_layers(owner, call)
    return tuple(layer for layer in layers if layer.tensors.keys().isdisjoint(tensors_of(known)))


class Replay:
    def __init__(self) -> None:
        self._recorder = Recorder(lambda module, call, given: call())
        self._first: Step | None = None
        self._is_first = True
        self._resting: list[Any] = []

    def batch_for(self, loss: Any) -> Batch | None:
        """Return the inputs and the labels that a loss came from, if it came straight from a model."""
        step = self._recorder.step_to(loss)
        if self._is_first:
            self._first, self._is_first = step, False
            called = [operation.detail.module for operation in step.layers] if step else []
            self._resting = resting_parts(torch.nn.ModuleList(called))
        if step is None:
            return None
        return Batch(inputs_of(step), arrays_of("label", step.loss.given))

    def stop(self) -> None:
        self._recorder.stop()
        self._recorder.is_on = False

    def trainee(self, owner: Any, setup: Setup, optimizers: list[Any]) -> TorchTrainee | None:
        step = self._first
        if step is None or not setup.batching.batches:
            return None
        trainee = TorchTrainee(model_of(step, owner), functools.partial(_replayed, step), self._resting)
        trainee.optimizers = optimizers
        trainee.start |= setup.start
        trainee.load(trainee.start)
        described = trainee.described(setup.batching, setup.updating)
        unseen = dict(setup.unseen)
        if any(tensor.grad_fn is not None for tensor in step.loss.given):
            unseen["loss"] = "adds to its loss a tensor that the model keeps, and does not return"
        trainee.setup = setup.with_model_of(described, replayed=True, unseen=unseen)
        trainee.setup = replace(trainee.setup, lines={**trainee.setup.lines, "loss": step.loss_line})
        return trainee


def _replayed(step: Step, batch: Batch, outputs: dict[str, Any]) -> Any:
    labels, recorded = named_tensors("label", step.loss.given), named_tensors("output", step.model.results)
    values = {id(labels[name]): like(array, labels[name]) for name, array in batch.labels.items()}
    values |= {id(recorded[name]): tensor for name, tensor in outputs.items()}
    constants = {id(tensor): tensor.detach() for tensor in step.loss.given if tensor.grad_fn is not None}
    return step.loss(constants | values)[0]
