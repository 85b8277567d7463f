"""An optax optimizer, taken apart. It is a chain of closures, whose settings are their free variables."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ...training.record import FOREVER, GLOBAL_NORM, MOMENTS, VALUE, Clipping, Rule

# By the function that made a step: the optimizer that it stands for, and a rule's names for its settings.
_SCALINGS = {
    "scale_by_adam": ("Adam", {"b1": "beta_1", "b2": "beta_2", "eps": "epsilon", "nesterov": "nesterov"}),
    "scale_by_rms": ("RMSprop", {"decay": "rho", "eps": "epsilon"}),
    "scale_by_rss": ("Adagrad", {"initial_accumulator_value": "initial_accumulator_value", "eps": "epsilon"}),
    "trace": ("", {"decay": "momentum", "nesterov": "nesterov"}),
    "identity": ("", {}),
}
_CLIPS = {"clip_by_global_norm": (GLOBAL_NORM, "max_norm"), "clip": (VALUE, "max_delta")}
_RATES = ("scale", "scale_by_schedule")
_DECAY = "add_decayed_weights"
_SCHEDULE_END = 20_000


@dataclass(frozen=True)
class Link:
    init: Callable[..., Any]
    update: Callable[..., Any]

    @property
    def name(self) -> str:
        return self.update.__qualname__.partition(".")[0]

    @property
    def settings(self) -> dict[str, Any]:
        functions = filter(inspect.isfunction, (self.init, self.update))
        return {name: value for one in functions for name, value in inspect.getclosurevars(one).nonlocals.items()}

    def parts(self) -> Iterator["Link"]:
        settings = self.settings
        if self.name == "with_extra_args_support":
            yield from Link(self.init, settings["tx"].update).parts()
        elif self.name == "chain":
            for init, update in zip(settings["init_fns"], settings["update_fns"]):
                yield from Link(init, update).parts()
        else:
            yield self


class Chain:
    def __init__(self, optimizer: Any) -> None:
        self.links = list(Link(optimizer.init, optimizer.update).parts())
        self.unknown = [link.name for link in self.links if link.name not in (*_SCALINGS, *_CLIPS, *_RATES, _DECAY)]

    def rule(self) -> Rule:
        kind, settings, is_scaled, under_root = "SGD", {"rate": 1.0}, False, False
        for link in self.links:
            if link.name == _DECAY:
                settings["weight_decay" if is_scaled else "l2"] = float(link.settings["weight_decay"])
            elif link.name in _SCALINGS and link.name != "identity":
                own_kind, names = _SCALINGS[link.name]
                kind, is_scaled = own_kind or kind, True
                settings |= {name: float(link.settings.get(key, 0.0)) for key, name in names.items()}
                under_root |= link.settings.get("eps_in_sqrt", link.name == "scale_by_rss")
        return Rule(kind, settings, under_root)

    def clipping(self) -> Clipping:
        for link in self.links:
            if link.name in _CLIPS:
                kind, limit = _CLIPS[link.name]
                return Clipping(kind, float(link.settings[limit]))
        return Clipping()

    def rates(self) -> dict[int, float]:
        is_scheduled = any("step_size_fn" in link.settings for link in self.links if link.name in _RATES)
        updates = [update for update in MOMENTS if update < _SCHEDULE_END] if is_scheduled else [0, FOREVER]
        return {update: self.rate_at(update) for update in updates}

    def rate_at(self, update: int) -> float:
        rate = -1.0
        for link in self.links:
            if link.name in _RATES:
                size_at = link.settings.get("step_size_fn")
                rate *= float(size_at(update) if size_at else link.settings["step_size"])
        return rate

    def direction(self) -> list[Link]:
        """Without clipping, and without the learning rate."""
        return [link for link in self.links if link.name not in (*_CLIPS, *_RATES)]
