"""A torch model that is given with its loss and its optimizer, and no loop."""

from typing import Any

import torch
from torch.utils import _pytree as trees

from ....training.listeners.torch_optimizers import main_group, rules_of
from ....training.record import FOREVER, Batch, Batching, Named, Updating
from .model import Model, outputs_in
from .trainee import TorchTrainee, resting_parts


def from_objects(module: Any, loss: Any, optimizer: Any, batching: Batching) -> TorchTrainee:
    """The loss is called as torch's are: with the outputs, and then the labels."""
    first = next(module.parameters())

    def tensors(arrays: Named) -> list[Any]:
        made = [torch.tensor(array.copy(), device=first.device) for array in arrays.values()]
        return [one.to(first.dtype) if one.is_floating_point() else one.long() for one in made]

    def call(inputs: Named) -> Any:
        return module(*tensors(inputs))

    def loss_of(batch: Batch, outputs: dict[str, Any]) -> Any:
        replacements = {id(tensor): outputs[name] for name, tensor in outputs_in(example).items()}
        returned = trees.tree_map_only(torch.Tensor, lambda tensor: replacements.get(id(tensor), tensor), example)
        return loss(returned, *tensors(batch.labels)).mean()

    trainee = TorchTrainee(Model(module, call), loss_of, resting_parts(module))
    with trainee.running(False), torch.no_grad():
        example = call(batching.batches[0].inputs)
    trainee.add_optimizer(optimizer)
    rules = rules_of([optimizer], {id(one): name for name, one in trainee.parameters.items()})
    rate = float(main_group([optimizer])["lr"])
    trainee.setup = trainee.described(batching, Updating(rules, {0: rate, FOREVER: rate}, schedule_is_known=True))
    return trainee
