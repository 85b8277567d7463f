"""The optimiser's state in a Keras file. Keras refuses a file in which a slot has not the shape of its variable."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import h5py

from ...layers.tensors import natural
from .config import LayerConfig, entry_for
from .file import in_config_order, named_datasets

_GROUPS = ("optimizer", "optimizer_weights")  # in the new and in the old layout


def slots_of(key: str, file: Any, listed: Sequence[LayerConfig]) -> list[Any]:
    """The datasets that the optimiser keeps for a recurrent layer's bias.

    Slots need not have names. But they lie in the order of the trained variables, alone or a few for each.
    """
    variables = _trained(in_config_order(dict(named_datasets(file)), listed), listed)
    before = {name: one.shape for (_, one), (name, _) in itertools.pairwise(variables.items())}
    if key not in before:
        return []
    shapes = before[key], variables[key].shape
    alike = [name for name in before if (before[name], variables[name].shape) == shapes]
    runs = [list(run) for _, run in itertools.groupby(_slots(file), lambda slot: slot.shape)]
    fitting = [run for earlier, run in itertools.pairwise(runs) if (earlier[0].shape, run[0].shape) == shapes]
    return [slot for run in fitting[alike.index(key) :: len(alike)] for slot in run]


def _trained(datasets: Mapping[str, Any], listed: Sequence[LayerConfig]) -> dict[str, Any]:
    trained = {}
    for name, dataset in datasets.items():
        entry = entry_for(name.rpartition("/")[0], "", listed)
        frozen = entry and entry.config and entry.config.get("trainable") is False
        if not frozen and not name.startswith(_GROUPS):
            trained[name] = dataset
    return trained


def _slots(file: Any) -> list[Any]:
    group = next((file[name] for name in _GROUPS if name in file), None)
    if group is None:
        return []
    found: list[str] = []
    group.visit(found.append)
    names = list(group.attrs.get("weight_names", ())) or sorted(found, key=natural)
    return [group[name] for name in names if isinstance(group[name], h5py.Dataset)]
