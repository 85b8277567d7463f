"""torch's optimizers and schedulers, read as rules and rates; and made from them."""

from __future__ import annotations

import collections
import contextlib
import copy
from typing import Any, Mapping

import torch

from ..record import MOMENTS, Rule, Updating

# A rule's names for the settings of a group of parameters.
_SETTINGS = {
    "momentum": "momentum",
    "dampening": "dampening",
    "nesterov": "nesterov",
    "amsgrad": "amsgrad",
    "alpha": "rho",
    "rho": "rho",
    "centered": "centered",
    "eps": "epsilon",
    "initial_accumulator_value": "initial_accumulator_value",
    "lr_decay": "lr_decay",
    "maximize": "maximize",
}
_MOST_STEPS, _MOST_EPOCHS = 20_000, 200  # of a scheduler that is run ahead


def main_group(optimizers: list[Any]) -> dict[str, Any]:
    """The one whose learning rate stands for the side's."""
    groups: list[dict[str, Any]] = [group for optimizer in optimizers for group in optimizer.param_groups]
    return max(groups, key=lambda group: sum(parameter.numel() for parameter in group["params"]))


def unused_copy(optimizer: Any) -> Any:
    """Of the same parameters. Adagrad has a state even before its first step."""
    twin = copy.copy(optimizer)
    twin.param_groups = [dict(group) for group in optimizer.param_groups]
    twin.state = collections.defaultdict(dict)
    if isinstance(optimizer, torch.optim.Adagrad):
        for parameter in optimizer.state:
            start = torch.full_like(parameter, optimizer.defaults["initial_accumulator_value"])
            twin.state[parameter] = {"step": torch.tensor(0.0), "sum": start}
    return twin


def relative_rate(group: Mapping[str, Any], main: Mapping[str, Any]) -> float:
    """A scheduler keeps each group's own rate as `initial_lr`, and may start from zero."""
    key = "lr" if main["lr"] else "initial_lr"
    return float(group.get(key, 1.0) / main[key]) if main.get(key) else 1.0


def rules_of(optimizers: list[Any], names: Mapping[int, str]) -> dict[str, Rule]:
    main = main_group(optimizers)
    rules: dict[str, Rule] = {}
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            rule = _rule(optimizer, group, relative_rate(group, main))
            for parameter in group["params"]:
                if id(parameter) in names and parameter.requires_grad:
                    rules[names[id(parameter)]] = rule
    return rules


def _rule(optimizer: Any, group: Mapping[str, Any], rate: float) -> Rule:
    kind = type(optimizer).__name__
    settings = {name: float(group[key]) for key, name in _SETTINGS.items() if isinstance(group.get(key), (int, float))}
    settings.update(zip(("beta_1", "beta_2"), map(float, group.get("betas", ()))))
    is_decoupled = kind == "AdamW" or group.get("decoupled_weight_decay")
    settings["weight_decay" if is_decoupled else "l2"] = float(group.get("weight_decay", 0.0))
    return Rule({"AdamW": "Adam", "NAdam": "Nadam"}.get(kind, kind), {**settings, "rate": rate})


def made_from(updating: Updating, parameters: Mapping[str, Any]) -> list[tuple[Any, float]]:
    """An optimizer for each tensor, with its relative rate."""
    made = []
    for name, rule in updating.rules.items():
        settings = rule.settings
        kind = "AdamW" if rule.kind == "Adam" and settings.get("weight_decay") else rule.kind
        optimizer = getattr(torch.optim, {"Nadam": "NAdam"}.get(kind, kind))([parameters[name]], lr=1.0)
        group = optimizer.param_groups[0]
        for key, setting in _SETTINGS.items():
            if key in group:
                group[key] = type(group[key] or 0.0)(settings.get(setting, 0.0))
        if "betas" in group:
            group["betas"] = settings["beta_1"], settings["beta_2"]
        group["weight_decay"] = settings.get("weight_decay") or settings.get("l2", 0.0)
        optimizer.defaults.update({key: value for key, value in group.items() if key != "params"})
        made.append((unused_copy(optimizer), settings.get("rate", 1.0)))
    return made


def rates_ahead(scheduler: Any, group: Mapping[str, Any], updates: int, period: int) -> dict[int, float]:
    """After the given number of updates, for a scheduler that steps once in each period."""
    rates, stepped = {}, scheduler.last_epoch
    # Past its T_max, where training usually ends, a cosine schedule rises again.
    last = min(getattr(scheduler, "T_max", _MOST_STEPS), _MOST_STEPS if period == 1 else _MOST_EPOCHS)
    with contextlib.suppress(ValueError):  # OneCycleLR refuses to go past its end
        for update in MOMENTS:
            if update < updates or update // period > last:
                continue
            for _ in range(update // period - stepped):
                scheduler.step()
                stepped += 1
            rates[update] = float(group["lr"])
    return rates
