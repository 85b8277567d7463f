"""A compiled model and the arguments of its `fit`, which say all that it would do."""

import ast
import contextlib
import inspect
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ....programs.trees import as_array
from ....training import nests, places
from ....training.record import FOREVER, Batch, Batching, CannotWatch, Updating
from ....training.watch import MOST_VALUES, PROBED, Budget
from .backends import Tensors, backend_of
from .optimizers import clipping_of, inner, rates_of, rules_of
from .trainee import KerasTrainee

Example = tuple[Any, Any, Any]  # one batch: x, y and sample_weight, each a nest of arrays or None
MENDABLE = (
    *("start", "frozen", "trained", "norms", "dropout", "clipping", "updating"),
    *("batches_line", "batch_size", "shuffled"),
)


def as_batch(example: Example) -> Batch:
    x, y, weights = example
    return Batch(nests.flat(x, "x"), nests.flat(y, "y") | nests.flat(weights, "sample_weight"))


def as_example(*parts: Any) -> Example:
    x, y, weights = (_numpy(part) for part in (*parts, None, None)[:3])
    return x, y, weights


def _numpy(nest: Any) -> Any:
    is_numbers = isinstance(nest, list) and nest and not hasattr(nest[0], "shape")
    if is_numbers:
        return np.asarray(nest)
    return nests.mapped(lambda _, array: array if isinstance(array, np.ndarray) else as_array(array), nest, "")


def compiled_trainee(keras: Any, model: Any, example: Example, class_weight: Any = None) -> KerasTrainee:
    """It is built, if it was not."""
    x, y, weights = example

    def call(inputs: Tensors, training: bool) -> Any:
        options = {"training": training} if getattr(model, "_call_has_training_arg", True) else {}
        return model(nests.filled(x, "x", inputs), **options)

    def loss(inputs: Tensors, labels: Tensors, returned: Any) -> Any:
        sample_weight = nests.filled(weights, "sample_weight", labels)
        if class_weight:
            sample_weight = backend.tensor(_by_class(as_array(labels["y"]), class_weight))
        return model.compute_loss(nests.filled(x, "x", inputs), nests.filled(y, "y", labels), returned, sample_weight)

    backend = backend_of(keras, model)
    if not model.built or not all(layer.built for layer in model.layers):
        call({name: backend.tensor(array) for name, array in nests.flat(x, "x").items()}, False)
    return KerasTrainee(model, call, loss, getattr(model, "optimizer", None))


def _by_class(y: Any, class_weight: Mapping[int, float]) -> Any:
    if y.ndim > 1:
        y = y.argmax(-1) if y.shape[-1] > 1 else y[..., 0]
    return np.vectorize(lambda label: float(class_weight.get(round(label), 1.0)))(y)


def updating_of(trainee: KerasTrainee, updates: int | None) -> Updating:
    optimizer = trainee.optimizer
    return Updating(rules_of(optimizer, trainee.trained), rates_of(optimizer, updates), clipping_of(optimizer))


def fit_arguments(keras: Any, model: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> dict[str, Any]:
    bound = inspect.signature(keras.Model.fit).bind(model, *arguments, **options)
    bound.apply_defaults()
    return dict(list(bound.arguments.items())[1:])


def from_fit(keras: Any, model: Any, given: dict[str, Any]) -> KerasTrainee:
    example, batching, per_epoch = _of_arrays(given) if _is_arrays(given["x"]) else _of_iterable(given)
    if texts := [name for name, array in batching.batches[0].inputs.items() if array.dtype.kind not in "biuf"]:
        raise CannotWatch(f"gives its model text, as {texts[0]}. Apply TextVectorization before the model.")
    passes = getattr(inner(model.optimizer), "gradient_accumulation_steps", None) or 1
    per_epoch = given["steps_per_epoch"] or per_epoch
    callbacks = list(given["callbacks"] or ())
    planned = per_epoch and (given["epochs"] - given["initial_epoch"]) * per_epoch // passes
    updates = None if _may_run_otherwise(keras, callbacks) else planned
    trainee = compiled_trainee(keras, model, example, given["class_weight"])
    updating = _with_callbacks(
        keras, replace(updating_of(trainee, planned), gain=1 / passes), callbacks, per_epoch, given
    )
    stateful = any(getattr(layer, "stateful", False) for layer in model._flatten_layers())
    setup = trainee.described(replace(batching, passes=passes, updates=updates, carries_state=stateful), updating)
    trainee.setup = replace(setup, mendable=MENDABLE)
    return trainee


def first_example(given: dict[str, Any]) -> Example:
    """A generator loses one batch by this."""
    if _is_arrays(given["x"]):
        return _of_arrays(given)[0]
    return _as_given(next(_epoch_of(given["x"], None)))


def _is_arrays(x: Any) -> bool:
    return hasattr(x, "shape") or isinstance(x, Mapping | list | tuple)


def _as_given(item: Any) -> Example:
    return as_example(*item) if isinstance(item, tuple | list) else as_example(item)


def _of_arrays(given: dict[str, Any]) -> tuple[Example, Batching, int]:
    whole = as_example(given["x"], given["y"], given["sample_weight"])
    arrays = nests.flat(whole, "")
    counts = {len(array) for array in arrays.values()}
    if len(counts) > 1:
        raise ValueError(f"The arrays that fit is given hold different numbers of examples: {sorted(counts)}")
    count = math.floor(counts.pop() * (1 - (given["validation_split"] or 0)))
    size = given["batch_size"] or 32
    values = sum(array[:1].size for array in arrays.values())
    kept = min(count, max(PROBED * size, MOST_VALUES // values))

    def part(start: int) -> Example:
        return nests.mapped(lambda _, array: array[start : min(start + size, kept)], whole, "")  # type: ignore[no-any-return]

    batches = [as_batch(part(start)) for start in range(0, kept, size)]
    return part(0), Batching(batches, kept == count, bool(given["shuffle"]), count), -(-count // size)


def _of_iterable(given: dict[str, Any]) -> tuple[Example, Batching, int | None]:
    """Two epochs, so that shuffling shows."""
    data, budget = given["x"], Budget()
    batches: list[Batch] = []
    first, length = None, None
    with contextlib.suppress(TypeError, NotImplementedError, AttributeError):
        length = len(data)
    for _ in range(2):
        for item in _epoch_of(data, length):
            example = _as_given(item)
            first = first or example
            batches.append(as_batch(example))
            budget.count(batches[-1])
            if budget.spent and len(batches) > PROBED:
                return first, Batching(batches, len(batches) >= (length or FOREVER), _shuffles(data, given)), length
        length = length or len(batches)
    if first is None:
        raise CannotWatch("gives fit no batches. Check its data.")
    return first, Batching(batches, True, _shuffles(data, given)), length


def _shuffles(data: Any, given: dict[str, Any]) -> bool | None:
    """fit itself shuffles the batches of a PyDataset. A tf.data pipeline names its steps."""
    if hasattr(data, "on_epoch_end"):
        return given["shuffle"] or None
    steps = [data]
    for step in steps:
        steps += step._inputs() if hasattr(step, "_inputs") else ()
    return any(getattr(step, "_reshuffle_each_iteration", False) for step in steps) or None


def _epoch_of(data: Any, length: int | None) -> Iterator[Any]:
    if hasattr(data, "on_epoch_end"):
        yield from (data[k] for k in itertools.islice(itertools.count(), length))
        data.on_epoch_end()
    else:
        yield from data


def _may_run_otherwise(keras: Any, callbacks: list[Any]) -> bool:
    """Whether the training may be shorter or longer than this one call says."""
    found = places.training_statement()
    files = places.user_files()
    is_repeated = found is not None and isinstance(found[1], ast.For | ast.While)
    stops = any(isinstance(callback, keras.callbacks.EarlyStopping) for callback in callbacks)
    return is_repeated or stops or bool(places.line_with("stop_training", files)) or has_several_fits(files)


def has_several_fits(files: list[str]) -> bool:
    return len(places.lines_with(r"\.fit\(.*epochs|model\w*\.fit\(", files)) > 1


def _with_callbacks(
    keras: Any, updating: Updating, callbacks: list[Any], per_epoch: int | None, given: dict[str, Any]
) -> Updating:
    files = places.user_files()
    if places.line_with(r"optimizer\.(learning_rate|lr)\b(\s*[*/]?=[^=]|\.assign|,)", files):
        updating = replace(updating, rates={0: updating.rates[0]})
    for callback in callbacks:
        if isinstance(callback, keras.callbacks.ReduceLROnPlateau):
            updating = replace(updating, plateau=callback.factor)
        elif isinstance(callback, keras.callbacks.LearningRateScheduler):
            epochs = range(given["initial_epoch"], given["epochs"] if per_epoch else given["initial_epoch"] + 1)
            updating = replace(updating, rates=_by_epoch(callback.schedule, updating.rates[0], epochs, per_epoch or 1))
    return updating


def _by_epoch(schedule: Any, rate: float, epochs: range, per_epoch: int) -> dict[int, float]:
    rates: dict[int, float] = {}
    for k, epoch in enumerate(epochs):
        try:
            rate = float(schedule(epoch, rate))
        except TypeError:  # the older form
            rate = float(schedule(epoch))
        rates |= dict.fromkeys((k * per_epoch, (k + 1) * per_epoch - 1), rate)
    return rates
