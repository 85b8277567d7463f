"""Keras's optimizers and schedules, read as rules and rates; and made from them."""

from __future__ import annotations

import inspect
from typing import Any, Mapping

from ..record import EACH_NORM, FOREVER, GLOBAL_NORM, MOMENTS, VALUE, Clipping, Rule, Updating
from .keras_weights import as_array

_SETTINGS = (
    *("momentum", "nesterov", "beta_1", "beta_2", "amsgrad", "rho", "centered", "epsilon"),
    *("initial_accumulator_value", "weight_decay"),
)
_CLIPS = {"clipnorm": EACH_NORM, "global_clipnorm": GLOBAL_NORM, "clipvalue": VALUE}
_EPSILON_UNDER_ROOT = ("RMSprop", "Adagrad")
_EXCLUSIONS = ("_exclude_from_weight_decay", "_exclude_from_weight_decay_pattern", "_exclude_from_weight_decay_names")


def inner(optimizer: Any) -> Any:
    """Without the scaling of the loss that mixed precision wraps it in."""
    return getattr(optimizer, "inner_optimizer", optimizer)


def rules_of(optimizer: Any, variables: Mapping[str, Any]) -> dict[str, Rule]:
    config, kind = optimizer.get_config(), type(optimizer).__name__
    settings = {name: float(config[name]) for name in _SETTINGS if config.get(name) is not None}
    settings["rate"] = 1.0
    has_exclusions = settings.get("weight_decay") and any(getattr(optimizer, name, None) for name in _EXCLUSIONS)
    if has_exclusions:
        optimizer = unused_copy(optimizer)
        optimizer.build(list(variables.values()))
    rules = {}
    for name, variable in variables.items():
        decays = not has_exclusions or optimizer._use_weight_decay(variable)
        own = settings if decays else {**settings, "weight_decay": 0.0}
        rules[name] = Rule({"AdamW": "Adam"}.get(kind, kind), own, kind in _EPSILON_UNDER_ROOT, rate_in_momentum=True)
    return rules


def clipping_of(optimizer: Any) -> Clipping:
    for name, kind in _CLIPS.items():
        limit = getattr(optimizer, name, None)
        if limit:
            return Clipping(kind, float(limit))
    return Clipping()


def schedule_of(optimizer: Any) -> Any:
    """A function of the update, or None."""
    rate = getattr(optimizer, "_learning_rate", None) if hasattr(optimizer, "_learning_rate") else optimizer.lr
    return rate if any(base.__name__ == "LearningRateSchedule" for base in type(rate).__mro__) else None


def rate_of(optimizer: Any, update: int) -> float:
    schedule = schedule_of(optimizer)
    if schedule:
        return float(as_array(schedule(update)))
    return float(as_array(optimizer.learning_rate))


def rates_of(optimizer: Any, updates: int | None) -> dict[int, float]:
    if not schedule_of(optimizer):
        return dict.fromkeys((0, FOREVER), rate_of(optimizer, 0))
    return {update: rate_of(optimizer, update) for update in MOMENTS if update < (updates or 20_000)}


def unused_copy(optimizer: Any, **changes: Any) -> Any:
    """Without clipping, and without a schedule."""
    config = optimizer.get_config()
    for name in config.keys() & {*_CLIPS, "gradient_accumulation_steps", "loss_scale_factor"}:
        config[name] = None
    twin = type(optimizer).from_config({**config, "learning_rate": 1.0, **changes})
    vars(twin).update({name: vars(optimizer)[name] for name in _EXCLUSIONS if name in vars(optimizer)})
    return twin


def made_from(keras: Any, updating: Updating, clipping: Clipping) -> Any:
    """With the first tensor's rule, and the first rate."""
    rule = next(iter(updating.rules.values()))
    kind = getattr(keras.optimizers, rule.kind)
    known = inspect.signature(kind.__init__).parameters
    options: dict[str, Any] = {name: value for name, value in rule.settings.items() if name in known}
    options.update({name: bool(value) for name, value in options.items() if isinstance(known[name].default, bool)})
    options.update({name: clipping.limit for name, kind in _CLIPS.items() if kind == clipping.kind})
    return kind(learning_rate=updating.rates[0], **options)
