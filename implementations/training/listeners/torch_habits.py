"""What a torch script does around its passes: its loaders, dropout, scaler, clipping, optimizers and schedulers."""

from __future__ import annotations

import functools
import weakref
from dataclasses import replace
from typing import Any, Callable

import torch
from torch import nn
from torch.optim import lr_scheduler
from torch.utils import data

from .. import places
from ..habits import Epoch
from ..patching import on_import, wrap
from ..record import ATTENTION_DROPOUT, DROPOUT, EACH_NORM, GLOBAL_NORM, SHARED_DROPOUT, VALUE, Clipping, Noise
from ..tracer import Listener, Tracer
from .torch_optimizers import main_group, rates_ahead, rules_of, unused_copy
from .torch_weights import Modules, as_array

DROPOUTS = {
    "dropout": DROPOUT,
    "alpha_dropout": "alpha dropout",
    "feature_alpha_dropout": "alpha dropout",
    **dict.fromkeys(("dropout1d", "dropout2d", "dropout3d"), SHARED_DROPOUT),
}
DROPPING = (nn.RNNBase, nn.MultiheadAttention)  # they do so inside one fused call
_HALF_TYPES = {torch.float16: "float16", torch.bfloat16: "bfloat16"}


class TorchHabits:
    def __init__(self, tracer: Tracer, listener: Listener, modules: Modules) -> None:
        self._tracer, self._listener, self._modules = tracer, listener, modules
        self._habits = tracer.habits
        self.scale = 1.0  # of the loss, by a scaler
        self.first_optimizers: list[Any] = []  # copies, as they were before their first step
        self._optimizers: list[Any] = []
        self._schedulers: list[Any] = []
        self._rates_of_dropout: dict[Any, float] = {}
        self._epochs: weakref.WeakKeyDictionary[Any, Epoch] = weakref.WeakKeyDictionary()
        self._trainer: Any = None  # Lightning's
        self._is_unscaled = self._is_stepping = False
        self._with_gradients: list[Any] = []  # the parameters that the last pass left a gradient in
        tracer.chance.seeders.append(torch.manual_seed)
        torch.backends.cudnn.allow_tf32 = False
        for kind in (torch.optim.Optimizer, data.DataLoader):
            places.remember_making(kind)
        self._listen_to_loaders()
        self._listen_to_updates()
        for name in DROPOUTS.keys() & vars(nn.functional).keys():
            wrap(nn.functional, name, functools.partial(self._dropout, DROPOUTS[name]))

    def _listen_to_loaders(self) -> None:
        wrap(torch, "randperm", self._randperm)
        wrap(data.RandomSampler, "__iter__", self._in_order)
        wrap(data.DataLoader, "__iter__", self._begin_epoch)
        wrap(data.dataloader._BaseDataLoaderIter, "__next__", self._next_batch)
        for package in ("lightning.pytorch", "pytorch_lightning"):
            on_import(package, lambda lightning: wrap(lightning.Trainer, "fit", self._fit))

    def _listen_to_updates(self) -> None:
        wrap(torch.optim.Optimizer, "__init__", self._make_optimizer)
        for name in {"clip_grad_norm_", "clip_grads_with_norm_"} & vars(nn.utils).keys():
            wrap(nn.utils, name, self._clip_norm)
        wrap(nn.utils, "clip_grad_value_", self._clip_value)
        for name in ("clamp_", "clip_", "clamp"):
            if hasattr(torch.Tensor, name):
                wrap(torch.Tensor, name, self._clamp)
        wrap(torch, "save", self._save)
        scaler = getattr(getattr(torch, "amp", None), "GradScaler", None) or torch.cuda.amp.GradScaler
        wrap(scaler, "scale", self._scale)
        wrap(scaler, "unscale_", self._unscale)
        wrap(scaler, "update", self._update_scale)
        timed = getattr(lr_scheduler, "LRScheduler", None) or lr_scheduler._LRScheduler
        for kind in (timed, lr_scheduler.ReduceLROnPlateau, getattr(lr_scheduler, "SequentialLR", timed)):
            wrap(kind, "__init__", self._make_scheduler)

    def silence_dropout(self, root: Any) -> None:
        for module in root.modules():
            if isinstance(module, DROPPING) and module.dropout:
                self._rates_of_dropout[module] = module.dropout
                kind = DROPOUT if isinstance(module, nn.RNNBase) else ATTENTION_DROPOUT
                if getattr(module, "num_layers", 2) > 1:
                    self._habits.noise[Noise(kind, float(module.dropout), None, places.made_at(module))] = None
                module.dropout = 0.0

    def note_precision(self, module: Any) -> None:
        weight = next(module.parameters())
        dtype = weight.dtype
        if hasattr(torch, "get_autocast_dtype") and torch.is_autocast_enabled(weight.device.type):
            dtype = torch.get_autocast_dtype(weight.device.type)
        elif weight.is_cuda and torch.is_autocast_enabled():
            dtype = torch.float16
        if dtype in _HALF_TYPES:
            self._tracer.precision = _HALF_TYPES[dtype]

    def before_pass(self) -> None:
        """Look at what earlier passes have left in the gradients."""
        moved = {id(tensor) for optimizer in self._optimizers for tensor in _parameters_of(optimizer)}
        watched = [tensor for tensor in self._with_gradients if id(tensor) in moved or not moved]
        is_left = any(tensor.grad is not None and bool(tensor.grad.to_dense().any()) for tensor in watched)
        if watched and is_left and not self._tracer.passes:
            self._note(accumulates=True)
        elif watched and not is_left and self._tracer.passes:
            self._note(forgets=True)

    def after_pass(self) -> None:
        self._with_gradients = [tensor for tensor in self._modules.parameters().values() if tensor.grad is not None]

    def finish(self) -> None:
        for module, rate in self._rates_of_dropout.items():
            module.dropout = rate
        plateaus = [known for known in self._schedulers if isinstance(known, lr_scheduler.ReduceLROnPlateau)]
        timed = [known for known in self._schedulers if known not in plateaus]
        if plateaus:
            self._note(plateau=plateaus[0].factor)
        outer = [known for known in timed if type(known).__name__ == "SequentialLR"] or timed
        self._note(schedule_is_by_update=any(known.last_epoch >= self._tracer.updates - 1 for known in outer))
        if len(outer) == 1 and self._optimizers and self._tracer.is_stopped:
            self._run_ahead(outer[0])

    def _run_ahead(self, scheduler: Any) -> None:
        """Read the rates that lie beyond the run."""
        tracer, epoch, period = self._tracer, self._habits.first_epoch, 1
        if scheduler.last_epoch < tracer.updates - 1:  # it steps once in each epoch
            if epoch is None or epoch.length is None or tracer.was_cut:
                return
            period = -(-epoch.length // self._habits.passes)
        self._habits.rates.update(rates_ahead(scheduler, main_group(self._optimizers), tracer.updates, period))
        self._note(schedule_is_known=True)

    def _note(self, **changes: Any) -> None:
        self._habits.updating = replace(self._habits.updating, **changes)

    def _dropout(self, kind: str, dropout: Any, input: Any, p: float = 0.5, *others: Any, **options: Any) -> Any:
        if not self._tracer.hears(self._listener):
            return dropout(input, p, *others, **options)
        is_on = others[0] if others else options.get("training", kind != "alpha dropout")
        if p and is_on and torch.is_grad_enabled():
            self._habits.noise[Noise(kind, float(p), None, places.here())] = None
        return input

    def _randperm(self, randperm: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        drawn = randperm(*arguments, **options)
        return drawn.copy_(torch.from_numpy(self._tracer.chance.order_for(as_array(drawn))))

    def _in_order(self, iterate: Callable[..., Any], sampler: Any) -> Any:
        if sampler.replacement or len(sampler) > len(sampler.data_source):
            return iterate(sampler)
        return iter(range(len(sampler)))

    def _begin_epoch(self, iterate: Callable[..., Any], loader: Any) -> Any:
        tracer = self._tracer
        if tracer.passes:
            tracer.poll()
        epoch = Epoch(tracer.updates, line=places.made_at(loader))
        if not isinstance(loader.dataset, data.IterableDataset) and hasattr(loader.sampler, "__len__"):
            sampler = getattr(loader.batch_sampler, "sampler", None)
            if isinstance(sampler, (data.RandomSampler, data.SequentialSampler)):
                epoch.examples, epoch.shuffled = len(sampler), isinstance(sampler, data.RandomSampler)
            if sampler is not None or hasattr(loader.batch_sampler, "__len__"):
                epoch.length = len(loader)
        iterator = iterate(loader)
        if isinstance(iterator, data.dataloader._BaseDataLoaderIter):
            self._epochs[iterator] = epoch
        return iterator

    def _next_batch(self, next_batch: Callable[..., Any], iterator: Any) -> Any:
        tracer, epoch = self._tracer, self._epochs.get(iterator)
        if epoch is None or not tracer.hears(self._listener):
            return next_batch(iterator)
        if tracer.is_epoch_over(epoch):
            raise StopIteration
        if self._trainer and tracer.epoch_limit and epoch.length and self._trainer.training:
            # Lightning counts the batches itself, and validates only after the last.
            batches = min(tracer.epoch_limit * self._habits.passes, self._trainer.num_training_batches)
            tracer.was_cut |= batches < epoch.length
            self._trainer.fit_loop.max_batches = self._trainer.val_check_batch = batches
        return next_batch(iterator)

    def _fit(self, fit: Callable[..., Any], trainer: Any, *arguments: Any, **options: Any) -> Any:
        self._trainer = trainer
        return fit(trainer, *arguments, **options)

    def _make_optimizer(self, initialise: Callable[..., None], optimizer: Any, *arguments: Any, **options: Any) -> None:
        kind = type(optimizer)
        if not getattr(kind.step, "is_heard", False):
            wrap(kind, "step", self._step)
            kind.step.is_heard = True
        initialise(optimizer, *arguments, **options)
        self._tracer.chance.before_training()

    def _make_scheduler(self, initialise: Callable[..., None], scheduler: Any, *arguments: Any, **options: Any) -> None:
        if scheduler not in self._schedulers:
            self._schedulers.append(scheduler)
        initialise(scheduler, *arguments, **options)

    def _step(self, step: Callable[..., Any], optimizer: Any, *arguments: Any, **options: Any) -> Any:
        """A closure may compute the gradients inside the step, so they are read after it."""
        tracer = self._tracer
        if self._is_stepping or tracer.listener not in (None, self._listener) or not tracer.is_on:
            return step(optimizer, *arguments, **options)
        if optimizer not in self._optimizers:
            self._meet_optimizer(optimizer)
        self._is_stepping = True
        try:
            result = step(optimizer, *arguments, **options)
        finally:
            self._is_stepping = False
        names = {id(tensor): name for name, tensor in self._modules.parameters().items()}
        applied = {}
        for tensor in _parameters_of(optimizer):
            if id(tensor) in names and tensor.grad is not None:
                applied[names[id(tensor)]] = as_array(tensor.grad)
        lost = {names[id(tensor)] for tensor in self._with_gradients} - applied.keys()  # cleared before the step
        rules = {name: rule for name, rule in rules_of(self._optimizers, names).items() if name not in lost}
        is_skipped = bool(getattr(optimizer, "found_inf", False))  # a fused one is told so by its scaler
        if not is_skipped:
            tracer.stepped(rules, float(main_group(self._optimizers)["lr"]), applied)
        return result

    def _meet_optimizer(self, optimizer: Any) -> None:
        tensors = {id(tensor) for tensor in _parameters_of(optimizer)}
        others = [known for known in self._optimizers if tensors.isdisjoint(map(id, _parameters_of(known)))]
        if len(others) < len(self._optimizers):
            self._note(restarts=True)
        elif not self._tracer.updates:
            self.first_optimizers.append(unused_copy(optimizer))
        self._habits.lines.setdefault("optimizer", places.made_at(optimizer))
        self._optimizers = [*others, optimizer]

    def _clip_norm(self, clip: Any, parameters: Any, max_norm: float, *others: Any, **options: Any) -> Any:
        tensors = [parameters] if torch.is_tensor(parameters) else list(parameters)
        are_two_biases = [tensor.dim() for tensor in tensors] == [1, 1]  # Keras holds them in one array
        is_alone = (len(tensors) == 1 or are_two_biases) and len(self._modules.parameters()) > len(tensors)
        self._note_clipping(EACH_NORM if is_alone else GLOBAL_NORM, max_norm)
        return clip(tensors, max_norm, *others, **options)

    def _clip_value(self, clip: Any, parameters: Any, clip_value: float, *others: Any, **options: Any) -> Any:
        self._note_clipping(VALUE, clip_value)
        return clip(parameters, clip_value, *others, **options)

    def _clamp(self, clamp: Callable[..., Any], tensor: Any, *arguments: Any, **options: Any) -> Any:
        """A clamp that is written by hand shows here, even if no value reaches it."""
        if self._tracer.passes and not tensor.is_sparse:
            limit = options.get("max", next(iter(arguments[1:]), None))
            for weight in self._modules.parameters().values():
                gradient = weight.grad
                is_dense = gradient is not None and not gradient.is_sparse
                if weight.data_ptr() == tensor.data_ptr():
                    self._note(alters_weights=True)
                elif limit and is_dense and gradient.data_ptr() == tensor.data_ptr():
                    self._note_clipping(VALUE, limit)
        return clamp(tensor, *arguments, **options)

    def _note_clipping(self, kind: str, limit: Any) -> None:
        if self._tracer.is_on and self._tracer.passes and float(limit) < float("inf"):
            self._habits.lines.setdefault("clip", places.here())
            self._note(clipping=Clipping(kind, float(limit)), clips_scaled=self.scale != 1 and not self._is_unscaled)

    def _save(self, save: Callable[..., None], obj: Any, *arguments: Any, **options: Any) -> None:
        if self._tracer.listener is self._listener and self._tracer.is_on and self._holds_weights(obj):
            self._tracer.saved()
        save(obj, *arguments, **options)

    def _holds_weights(self, saved: Any) -> bool:
        """Say whether it holds the very tensors that are trained, and no copy of earlier ones."""
        if isinstance(saved, dict):
            return any(map(self._holds_weights, saved.values()))
        if torch.is_tensor(saved) and not saved.is_sparse:
            return any(saved.data_ptr() == weight.data_ptr() for weight in self._modules.parameters().values())
        return self._modules.holds(saved)

    def _scale(self, scale: Callable[..., Any], scaler: Any, outputs: Any) -> Any:
        scaled = scale(scaler, outputs)
        self.scale, self._is_unscaled = float(scaler.get_scale()), False
        return scaled

    def _unscale(self, unscale: Callable[..., None], scaler: Any, optimizer: Any) -> None:
        self._is_unscaled = True
        unscale(scaler, optimizer)

    def _update_scale(self, update: Callable[..., None], scaler: Any, *arguments: Any, **options: Any) -> None:
        self._tracer.scaled_step_ended()
        update(scaler, *arguments, **options)


def _parameters_of(optimizer: Any) -> list[Any]:
    return [tensor for group in optimizer.param_groups for tensor in group["params"]]
