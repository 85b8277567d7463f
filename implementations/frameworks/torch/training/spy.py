"""Follows a torch loop, Lightning's too, for a `Watch`."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import nn
from torch.optim import lr_scheduler
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.utils import _pytree as trees
from torch.utils.data import DataLoader, RandomSampler, SequentialSampler

from ....programs.trees import as_array
from ....training import places
from ....training.patching import wrap
from ....training.record import Batch, Batching, CannotWatch, Setup, Updating
from ....training.tape import Step
from ....training.watch import PROBED, Stop, Watch, of_each_example
from .model import arrays_of, inputs_of, like, model_of, named_tensors
from .optimizers import main_group, rates_ahead, rules_of
from .recorder import Recorder
from .trainee import TorchTrainee

_LEFT_OVER = 1e-12  # a gradient that is put in place after an update, to see whether the loop clears it
_FAR = 100.0  # a weight that any constraint would change


def after_closure(action: Callable[[Any], None], optimizer: Any, arguments: Any, options: Any) -> Any:
    """A hook before an optimizer's step. Lightning computes the gradients only inside that, in a closure."""
    closure = options.get("closure") or next(iter(arguments[1:]), None)
    if closure is None:
        return action(optimizer)

    def closure_and_action() -> Any:
        loss = closure()
        action(optimizer)
        return loss

    return arguments[:1], options | {"closure": closure_and_action}


class Spy:
    def __init__(self, _: object, watch: Watch) -> None:
        self._watch = watch
        self._recorder = Recorder(self._forward)
        self._first: Step | None = None
        self._trainee: TorchTrainee | None = None
        self._modes: dict[Any, bool] = {}  # of the layers that were called since the last backward pass
        self._returned: dict[object, Any] = {}
        self._reached: dict[str, Any] = {}  # the parameters that the first backward pass gave a gradient
        self._optimizers: list[Any] = []
        self._first_optimizers: list[Any] = []
        self._schedulers: list[Any] = []
        self._loaders: list[Any] = []
        self._put_aside: list[tuple[Any, Any]] = []
        self._weights_are_far = self._restarts = self._alters = self._validates_in_training = False
        torch.manual_seed(0)
        for kind in (nn.Module, torch.optim.Optimizer, DataLoader):
            places.remember_making(kind)
        wrap(torch.Tensor, "backward", self._backward)
        wrap(DataLoader, "__iter__", functools.partial(self._noting, self._loaders))
        for kind in (lr_scheduler.LRScheduler, lr_scheduler.SequentialLR, lr_scheduler.ReduceLROnPlateau):
            wrap(kind, "__init__", functools.partial(self._noting, self._schedulers))
        # The scores that it would go by are not real.
        wrap(lr_scheduler.ReduceLROnPlateau, "step", lambda *_, **__: None)
        register_optimizer_step_pre_hook(functools.partial(after_closure, self._before_step))
        register_optimizer_step_post_hook(self._after_step)

    def _noting(self, noted: list[Any], call: Callable[..., Any], one: Any, /, *arguments: Any, **options: Any) -> Any:
        if self._first is None or noted is self._schedulers:
            noted.append(one)
        return call(one, *arguments, **options)

    def _forward(self, module: Any, call: Callable[[], Any], given: list[Any]) -> Any:
        self._bring_weights_back()
        self._watch.before_forward()
        self._modes[module] = module.training
        if self._first and module.training and not torch.is_grad_enabled():
            self._validates_in_training = True
        key = module, torch.is_grad_enabled(), *map(_outline, given)
        if not self._watch.is_racing:
            return call()
        if key not in self._returned:
            self._returned[key] = trees.tree_map_only(torch.Tensor, _detached, call())
        return trees.tree_map_only(torch.Tensor, torch.clone, self._returned[key])

    def _backward(self, backward: Callable[..., None], loss: Any, /, *arguments: Any, **options: Any) -> None:
        step = self._recorder.step_to(loss)
        if step is None:
            return backward(loss, *arguments, **options)
        modules = [operation.detail.module for operation in step.layers]
        if self._trainee and set(modules).isdisjoint(self._trainee.model.module.modules()):
            raise Stop  # another model, as in the next fold of a cross-validation
        watch = self._watch
        if watch.is_between_updates and watch.updates < PROBED:
            moved = [
                one for optimizer in self._optimizers for group in optimizer.param_groups for one in group["params"]
            ]
            watch.accumulates |= any(one.grad is not None and bool(one.grad.any()) for one in moved)
            for parameter in self._reached.values():
                parameter.grad = None
        batch = Batch(inputs_of(step), arrays_of("label", step.loss.given))
        watch.at_backward(batch, training=any(self._modes[module] for module in modules))
        if self._first is None:
            backward(loss, *arguments, **options)
            return self._begin(step)
        probes = watch.probe({name: tuple(one.shape) for name, one in self._reached.items()})
        if probes:
            tensors = list(self._reached.values())
            torch.autograd.backward(tensors, [like(probe, one) for probe, one in zip(probes.values(), tensors)])
        for parameter in self._reached.values():
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)

    def _begin(self, step: Step) -> None:
        self._first = step
        self._trainee = TorchTrainee(model_of(step), functools.partial(_replayed, step))
        self._reached = {name: one for name, one in self._trainee.parameters.items() if one.grad is not None}

    def _before_step(self, optimizer: Any) -> None:
        if not self._recorder.is_on:
            return
        if self._trainee is None:
            raise CannotWatch(
                f"steps its optimizer ({places.here()}) without a loss.backward() on what an nn.Module returned. Call "
                "backward first, and keep the weights in an nn.Module that returns tensors."
            )
        own = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        if optimizer not in self._optimizers:
            self._meet(optimizer, set(own))
        seen = {}
        if self._watch.is_probing:
            seen = {name: _gradient_of(one) for name, one in self._reached.items() if one in set(own)}
        self._watch.at_update(float(main_group(self._optimizers)["lr"]), seen)
        self._put_aside = [(parameter, parameter.grad) for parameter in own]
        for parameter in own:
            parameter.grad = None

    def _meet(self, optimizer: Any, own: set[Any]) -> None:
        assert self._trainee
        others = [one for one in self._optimizers if own.isdisjoint(one.param_groups[0]["params"])]
        if len(others) < len(self._optimizers):
            self._restarts = True
        else:
            self._first_optimizers.append(optimizer)
            self._trainee.add_optimizer(optimizer)
        self._optimizers = [*others, optimizer]

    def _after_step(self, *_: object) -> None:
        updates = self._watch.updates
        for parameter, gradient in self._put_aside:
            if gradient is not None and updates < PROBED:
                gradient = torch.full_like(parameter, _LEFT_OVER)
            parameter.grad = gradient
        self._put_aside = []
        if updates == 2 and self._recorder.is_on:
            self._weights_are_far = True
            for parameter in self._reached.values():
                parameter.detach().fill_(_FAR)

    def _bring_weights_back(self) -> None:
        if self._trainee and self._weights_are_far:
            self._weights_are_far = False
            self._alters = any(bool((parameter != _FAR).any()) for parameter in self._reached.values())
            self._trainee.load({name: self._trainee.start[name] for name in self._reached})

    def trainee(self) -> TorchTrainee | None:
        self._recorder.stop()
        self._recorder.is_on = False
        self._bring_weights_back()
        trainee, watch = self._trainee, self._watch
        if trainee is None or self._first is None or not watch.updates:
            return None
        watch.read_probe()
        trainee.load(trainee.start)
        setup = trainee.described(self._batching(), self._updating(trainee))
        trainee.setup = self._with_findings(setup, self._first)
        return trainee

    def _batching(self) -> Batching:
        assert self._trainee
        batches = self._watch.batches
        inputs = [batch.inputs for batch in batches]
        # An initial state is not data.
        states = [name for name, array in list(inputs[0].items())[1:] if array.dtype.kind == "f" and not array.any()]
        names = [name for name, array in inputs[0].items() if array.ndim and name not in states]
        if self._trainee.model.is_recorded:
            names = [name for name in of_each_example(inputs, inputs) if name in names]
        labels = of_each_example([batch.labels for batch in batches], inputs)
        carries = any(name in one and one[name].any() for one in inputs[1:2] for name in states)
        batching = self._watch.batching(names, labels, carries_state=carries)
        sampler: Any = getattr(self._loader(), "sampler", None)
        if type(sampler) in (RandomSampler, SequentialSampler):
            return replace(batching, shuffled=type(sampler) is RandomSampler, examples=len(sampler))
        return batching

    def _loader(self) -> Any:
        """The last that was begun before the first update, if its batches have the size of those that were seen."""
        sizes = {size for array in self._watch.batches[0].inputs.values() for size in array.shape[:2]}
        for loader in self._loaders[-1:]:
            if loader.batch_size in sizes and not isinstance(loader.dataset, torch.utils.data.IterableDataset):
                return loader
        return None

    def _updating(self, trainee: TorchTrainee) -> Updating:
        watch = self._watch
        rules = rules_of(trainee.optimizers, {id(one): name for name, one in trainee.parameters.items()})
        rules = {name: rule for name, rule in rules.items() if name not in watch.lost}
        plateaus = [one.factor for one in self._schedulers if isinstance(one, lr_scheduler.ReduceLROnPlateau)]
        updating = Updating(rules, self._rates(), watch.clipping, watch.gain, watch.accumulates, self._restarts)
        return replace(updating, alters_weights=self._alters, plateau=next(iter(plateaus), None))

    def _rates(self) -> dict[int, float]:
        """Where the script was stopped early, its scheduler is run ahead."""
        watch, group = self._watch, main_group(self._optimizers)
        timed = [one for one in self._schedulers if not isinstance(one, lr_scheduler.ReduceLROnPlateau)]
        if not timed:
            return watch.rates_if_constant(r"param_groups|Optimizer\(|optim\.[A-Z]\w+\(.*\bepoch")
        outer = [one for one in timed if isinstance(one, lr_scheduler.SequentialLR)] or timed
        if watch.left_loop or len(outer) > 1:
            return watch.rates
        if outer[0].last_epoch >= watch.updates - 1:
            return watch.rates | rates_ahead(outer[0], group, watch.updates, 1)
        if self._loader() is None:
            return watch.rates
        return watch.rates | rates_ahead(outer[0], group, watch.updates, -(-len(self._loader()) // watch.passes))

    def _with_findings(self, setup: Setup, first: Step) -> Setup:
        watch = self._watch
        lines = {
            "loss": first.loss_line,
            "optimizer": places.made_at(self._first_optimizers[0]),
            "batches": places.made_at(self._loader()),
            "backward": watch.backward_line,
            "clip": places.line_with(r"clip_grad|gradient_clip|grad.*\.clamp", watch.files),
        }
        unseen, notes = watch.unseen(), setup.notes
        if any(tensor.grad_fn is not None for tensor in first.loss.given):
            unseen["loss"] = "adds to its loss a tensor that the model keeps, and does not return"
        if self._validates_in_training and (setup.noise or any(norm.momentum for norm in setup.norms.values())):
            notes += ("validates in training mode, so the scores that it prints are off. Call eval() first",)
        setup = replace(setup, lines={**setup.lines, **lines}, unseen=unseen, notes=notes)
        return replace(setup, replayed=True, inference_from=watch.inference_from)


def _replayed(step: Step, batch: Batch, outputs: dict[str, Any]) -> Any:
    labels, recorded = named_tensors("label", step.loss.given), named_tensors("output", step.model.results)
    values = {id(labels[name]): like(array, labels[name]) for name, array in batch.labels.items()}
    values |= {id(recorded[name]): tensor for name, tensor in outputs.items()}
    constants = {id(tensor): tensor.detach() for tensor in step.loss.given if tensor.grad_fn is not None}
    return step.loss(constants | values)[0]


def _outline(tensor: Any) -> object:
    """What the shapes of a model's outputs may depend on."""
    if tensor.ndim == 1 and len(tensor) and not tensor.is_floating_point():
        return tensor.shape, int(tensor.max())
    return tensor.shape


def _detached(tensor: Any) -> Any:
    return tensor.detach().requires_grad_(tensor.requires_grad)


def _gradient_of(parameter: Any) -> Any:
    return as_array(torch.zeros_like(parameter) if parameter.grad is None else parameter.grad.to_dense())
