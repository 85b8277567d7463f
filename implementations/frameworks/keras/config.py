"""What a Keras model's JSON config says of its recurrent layers. It is read as data, and never deserialised."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

STANDARD = ("LSTM", "GRU", "SimpleRNN", "LSTMCell", "GRUCell", "SimpleRNNCell", "CuDNNLSTM", "CuDNNGRU")
_WITH_CODE = ("Lambda", "__lambda__", "TFSMLayer", "TorchModuleWrapper")
# Keras 2 calls whatever a layer names under one of these keys, and its safe mode does not look.
_NAMING_CODE = ("function", "cls_symbol", "attr_name", "node_def")
_SLICING = "__operators__.getitem"  # as in y[:, -1]
_CONTAINERS = ("Bidirectional", "RNN", "StackedRNNCells", "TimeDistributed")


@dataclass(frozen=True)
class LayerConfig:
    """One layer or cell of the config."""

    kind: str = ""
    config: Mapping[str, Any] | None = None
    path: str = ""  # of its weights in a `.keras` archive
    names: tuple[str, ...] = ()  # its own, and those of what it is nested in
    anchor: str = ""  # the name of the outermost wrapper, or its own
    direction: str = ""  # forward or backward, inside a Bidirectional
    merge: str | None = "concat"
    backwards: bool = False
    stateful: bool = False
    zeroes_padding: bool = False  # or returns only its last step


@dataclass(frozen=True)
class Header:
    """What a Keras file says beside its tensors."""

    version: str = ""
    layers: Sequence[LayerConfig] = ()
    guessed: bool = False  # the version


def entries(node: Any, outer: LayerConfig | None = None) -> Iterator[LayerConfig]:
    """Every layer that holds no other, in the model's order."""
    config = node.get("config")
    config = {"layers": config} if isinstance(config, list) else config if isinstance(config, dict) else {}
    kind, name, outer = str(node.get("class_name")), str(config.get("name", "")), outer or LayerConfig()
    here = replace(
        outer,
        kind=kind,
        config=config,
        names=(*outer.names, name),
        anchor=outer.anchor or (name if kind in _CONTAINERS else ""),
        merge=config.get("merge_mode", outer.merge),
        backwards=outer.backwards or bool(config.get("go_backwards")),
        zeroes_padding=outer.zeroes_padding
        or kind == "Bidirectional"
        or bool(config.get("zero_output_for_mask"))
        or config.get("return_sequences") is False,
        stateful=outer.stateful or bool(config.get("stateful")),
    )
    children = [] if kind in STANDARD else list(_children(kind, config))
    for path, child, direction in children:
        yield from entries(child, replace(here, path=f"{here.path}{path}/", direction=direction or here.direction))
    if not children:
        yield replace(here, anchor=here.anchor or name)


def _children(kind: str, config: Mapping[str, Any]) -> Iterator[tuple[str, Any, str]]:
    if kind == "Bidirectional":
        forward = config["layer"]
        flipped = forward["config"] | {"go_backwards": not forward["config"].get("go_backwards")}
        yield "forward_layer", forward, "forward"
        yield "backward_layer", config.get("backward_layer") or forward | {"config": flipped}, "backward"
        return
    for key in ("layer", "cell"):
        if isinstance(config.get(key), dict):
            yield key, config[key], ""
    for key in ("layers", "cells"):
        seen: Counter[str] = Counter()
        for child in config[key] if isinstance(config.get(key), list) else ():
            if isinstance(child, dict):
                name = _snake_case(str(child.get("class_name")))
                yield f"{key}/{name}_{seen[name]}" if seen[name] else f"{key}/{name}", child, ""
                seen[name] += 1


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name.rpartition(">")[2]).lower()


def entry_for(group: str, direction: str, listed: Sequence[LayerConfig]) -> LayerConfig | None:
    """The entry whose weights lie in `group`: by path in an archive, by names in the older HDF5 layout."""
    if exact := [entry for entry in listed if f"{group}/" in (entry.path, f"{entry.path}cell/")]:
        return exact[0]
    if group.startswith("layers/"):
        return None
    parts = {part for whole in group.split("/") for part in (whole, re.sub("^(for|back)ward_", "", whole))}
    scored = [
        (sum(name in parts for name in entry.names), entry)
        for entry in listed
        if f"/{entry.anchor}/" in f"/{group}/" and (not direction or entry.direction in (direction, ""))
    ]
    best = [entry for score, entry in scored if score == max(score for score, _ in scored)]
    return best[0] if len(best) == 1 else None


def holds_code(node: object) -> bool:
    """Whether loading this config would run code from it, or import a module or read a file that it names.

    Keras's safe mode decides too, but only Keras 3's covers HDF5 files and operators.
    """
    if isinstance(node, list):
        return any(map(holds_code, node))
    if not isinstance(node, dict):
        return False
    package = str(node.get("module") or "keras").partition(".")[0]
    foreign = package not in ("keras", "tf_keras") and not (
        package == "builtins" and node.get("class_name") == "function"
    )
    names_code = any(node.get(key, _SLICING) != _SLICING for key in _NAMING_CODE)
    names_file = isinstance(node.get("vocabulary"), str)  # a lookup layer takes a path in place of its words
    if foreign or names_code or names_file or node.get("class_name") in _WITH_CODE:
        return True
    return any(map(holds_code, node.values()))
