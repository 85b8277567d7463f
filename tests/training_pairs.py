"""Random pairs of training scripts: right ports, and ports with planted faults."""

import random
from dataclasses import replace

from training_scripts import Recipe, script, write_data


def _with(mistake):
    return lambda r: replace(r, mistakes=r.mistakes | {mistake})


def _set(**changes):
    return lambda r: replace(r, **changes)


def _is_loop(r):
    return r.style in ("loader", "indices", "tape")


def _has_modes(r):
    return r.dropout or r.norm == "batch"


# Each is a cause, the recipes that it can be planted in, and the change.
FAULTS = [
    ("different-data", lambda r: r.front != "embedding", _with("scaled")),
    ("different-data", lambda r: r.task != "tags", _with("labels shuffled")),
    ("different-data", lambda r: True, _with("half the data")),
    ("batching", lambda r: not r.schedule, lambda r: replace(r, batch=r.batch // 2)),
    ("batching", lambda r: True, lambda r: replace(r, shuffle=not r.shuffle)),
    ("batching", lambda r: True, _set(epochs=2)),
    ("not-trained", lambda r: r.front != "none" and not r.has("detached"), _with("front frozen")),
    ("not-trained", lambda r: r.is_torch, _with("head left out")),
    ("two-biases", lambda r: r.is_torch and r.cell != "GRU", _with("both biases")),
    ("initial-values", lambda r: True, _with("default start")),
    ("initial-values", lambda r: r.is_torch and r.cell == "LSTM", _with("no forget bias")),
    ("axes-swapped", lambda r: r.is_torch and not (r.masked or r.cell_loop), _with("axes swapped")),
    ("activation-twice", lambda r: r.is_torch and r.task != "number" and not r.smoothing, _with("activated twice")),
    ("norm-epsilon", lambda r: r.norm, _set(epsilon=1e-5)),
    ("dropout", lambda r: not r.has("inference mode"), lambda r: replace(r, dropout=r.dropout + 0.15)),
    ("dropout", lambda r: r.dropout and not r.has("inference mode"), _set(dropout=0.0)),
    ("dropout", lambda r: r.dropout, lambda r: replace(r, dropout_before=not r.dropout_before)),
    ("training-mode", lambda r: _is_loop(r) and _has_modes(r), _with("inference mode")),
    ("training-mode", lambda r: r.norm == "batch", _set(momentum=0.1)),
    ("loss-reduction", lambda r: not (r.second_weight or _has_other_loss(r)), _set(reduction="sum")),
    ("loss-broadcast", lambda r: r.is_torch and r.task == "number" and _has_plain_loss(r), _with("broadcast")),
    ("loss-padding", lambda r: r.is_torch and r.task == "tags" and r.masked, _with("padding counted")),
    ("loss-formula", lambda r: r.task == "classes" and _has_plain_loss(r), _set(smoothing=0.1)),
    ("loss-formula", lambda r: r.task == "number" and _has_plain_loss(r), _with("other loss")),
    ("loss-formula", lambda r: r.second_weight and _has_plain_loss(r), lambda r: replace(r, second_weight=1.0)),
    ("backward-only", lambda r: r.front != "none" and not (r.masked or r.has("front frozen")), _with("detached")),
    ("gradients-accumulate", lambda r: r.is_torch, _with("never zeroed")),
    ("gradient-clipping", lambda r: True, lambda r: replace(r, clip=None if r.clip else ("global", 5.0))),
    ("gradient-clipping", lambda r: r.clip, lambda r: replace(r, clip=("each", 2 * r.clip[1]))),
    ("optimizer-settings", lambda r: True, lambda r: replace(r, rate=r.rate * 1.5)),
    ("optimizer-settings", lambda r: True, _set(beta=0.8)),
    ("optimizer-settings", lambda r: r.is_torch or r.optimizer == "AdamW", lambda r: replace(r, decay=r.decay + 0.01)),
    ("optimizer-settings", lambda r: True, lambda r: replace(r, schedule="" if r.schedule else "steps")),
    ("optimizer-settings", lambda r: r.optimizer != "SGD", _set(optimizer="SGD", decay=0.0)),
]


def _has_other_loss(r):
    return r.smoothing or r.has("other loss") or r.has("broadcast")


def _has_plain_loss(r):
    return r.reduction == "mean" and not (_has_other_loss(r) or r.has("activated twice") or r.second_weight == 1)


def _model(stream):
    def one_in(count):
        return stream.randrange(count) == 0

    front = stream.choice(["embedding", "embedding", "conv", "none"])
    task = stream.choice(["classes", "binary", "number", "tags"])
    optimizer = stream.choice(["SGD", "Adam", "AdamW", "RMSprop", "Adagrad"])
    return Recipe(
        front=front,
        norm=stream.choice({"conv": ["", "batch", "batch", "layer"]}.get(front, ["", "", "", "layer"])),
        cell=stream.choice(["LSTM", "LSTM", "GRU", "SimpleRNN"]),
        bidirectional=one_in(4),
        layers=1 + one_in(5),
        masked=front == "embedding" and one_in(2),
        static=task != "tags" and one_in(4),
        task=task,
        second_weight=0.3 * (task != "tags" and one_in(5)),
        dropout=stream.choice([0.0, 0.0, 0.2, 0.5]),
        dropout_before=one_in(2),
        optimizer=optimizer,
        rate=0.05 if optimizer in ("SGD", "Adagrad") else 0.002,
        decay=0.004 * (optimizer == "AdamW"),
        schedule=stream.choice(["", "", "cosine", "steps"]),
        clip=stream.choice([None, None, None, ("global", 1.0), ("each", 0.5), ("value", 0.1)]),
        batch=stream.choice([12, 16, 20]),
        shuffle=not one_in(5),
    )


def _written(recipe, style, stream):
    """In one of the ways that change nothing."""
    flips = [stream.random() < 0.4 for _ in range(5)]
    is_plain = recipe.layers == 1 and not (recipe.bidirectional or recipe.masked or recipe.task == "tags")
    recipe = replace(recipe, style=style, logits=flips[0], guarded=flips[1], lengths_given=flips[2])
    cell_loop = recipe.is_torch and is_plain and flips[3]
    return replace(recipe, cell_loop=cell_loop, time_major=recipe.is_torch and flips[4] and not cell_loop)


def random_pair(seed, faults, keras_styles=("fit", "fit", "dataset", "tape")):
    """The recipes of an original and its port, and the causes that were planted."""
    stream = random.Random(seed)
    model, in_keras, in_torch = _model(stream), stream.choice(keras_styles), stream.choice(["loader", "indices"])
    styles = stream.choice(
        [(in_keras, in_torch)] * 5 + [("loader", in_torch)] * 2 + [(in_torch, in_keras), ("fit", in_keras)]
    )
    original, port = (_written(model, style, stream) for style in styles)
    causes = set()
    while len(causes) < faults:
        cause, fits, change = stream.choice(FAULTS)
        if cause not in causes and fits(port):
            causes.add(cause)
            port = change(port)
    return original, port, causes


def write_pair(folder, original, port, seed=0):
    write_data(folder / "data.npz", original, seed)
    (folder / "original.py").write_text(script(original))
    (folder / "port.py").write_text(script(port))
