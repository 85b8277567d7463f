"""What every trial of trained layers has in common: its sizes, its dtype, and the user's inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from .....cases.case import LIMITS, MAX_ACTIVATIONS, Case
from .....cases.errors import UsageError
from .....cases.inputs import UserInputs
from .....cases.space import Pins, Space, Support
from .....cases.traps import find_case
from .....implementations.layers.layer import Layer, all_weights, stack_name
from .....implementations.layers.tensors import coarsest
from ....opening.side import Side
from ....running.cells.trial import CellTrial
from ....settings import Settings
from ..plan import replay_line, trial_between


def sizes_of(stack: Sequence[Layer]) -> Pins:
    """The fields of a case that the weights fix."""
    first = stack[0]
    sizes = {"input": first.input_size, "hidden": first.hidden, "layers": len(stack), "directions": first.directions}
    return sizes | {"proj": first.proj, "bias": first.bias, "peepholes": first.peepholes}


def is_wanted(stack: Sequence[Layer], settings: Settings) -> bool:
    """`--cell`, pinned sizes and a replayed case choose among the layers."""
    asked = vars(find_case(settings.case)) if settings.case else {"cell": settings.cell, **settings.pins}
    family = (asked["cell"] or stack[0].cell)[:3] == stack[0].cell[:3]
    return family and all(
        asked.get(name, size) == size for name, size in sizes_of(stack).items() if name not in ("bias", "peepholes")
    )


def choose_dtype(layers: Sequence[Layer], support: Support, settings: Settings, as_stored: bool = False) -> str:
    """float32 holds stored half-precision weights exactly and shows more. A live layer computes in its own dtype."""
    if asked := find_case(settings.case).dtype if settings.case else settings.dtype:
        if asked not in support.dtypes:
            raise UsageError(
                f"{layers[0].name} cannot run in {asked} on both sides. Use {' or '.join(support.dtypes)}."
            )
        return asked
    stored = coarsest(layer.dtype for layer in layers)
    as_stored = as_stored or stored == "float64" or any(layer.live and layer.dtype == stored for layer in layers)
    return stored if as_stored and stored in support.dtypes else "float32"


def layer_trial(
    stack: Sequence[Layer], dtype: str, support: Support, sides: Sequence[Side], settings: Settings
) -> CellTrial:
    """A trial whose problems hold the weights of `stack`."""
    name = stack_name(stack)
    try:
        Case(stack[0].cell, **sizes_of(stack))
    except UsageError as error:
        raise UsageError(f"{name} is too large to run. {error} Select others as FILE:LAYER.") from None
    asked = vars(find_case(settings.case)) if settings.case else settings.pins
    for feature, able in (("lengths", support.lengths), ("state", support.state)):
        if asked.get(feature) and not able:
            raise UsageError(f"A side of {name} takes no {feature}. Drop that pin, or copy the case from its report.")
    space = Space(stack[0].cell, dtype, support, {**settings.pins, **sizes_of(stack)}, trained=True)
    weights = all_weights([layer.rounded(dtype) for layer in stack])
    return replace(trial_between(name, space, sides, settings), weights=weights)


def on_inputs(trial: CellTrial, inputs: UserInputs, sides: Sequence[Side], settings: Settings) -> Iterator[CellTrial]:
    """The trial on the user's inputs, with as many sequences at a time as one case may hold."""
    support, path = trial.space.support, str(settings.inputs)
    for name, given, able in (("lengths", inputs.lengths, support.lengths), ("h0", inputs.h0, support.state)):
        if given is not None and not able:
            raise UsageError(f"{path} holds {name}, which a side of {trial.name} does not take. Save it without.")
    steps, batch = inputs.x.shape[:2]
    one = replace(trial.space.fit(Case()), steps=1, batch=1, lengths=None, twice=False, state=inputs.h0 is not None)
    one = replace(one, padded=settings.padding if settings.padding in support.padded else support.padded[0])
    if steps > (longest := min(LIMITS["steps"], MAX_ACTIVATIONS // one.activations)):
        raise UsageError(f"x in {path} has {steps:,} steps, and the limit for these layers is {longest:,}. Cut it.")
    size = min(LIMITS["batch"], MAX_ACTIVATIONS // (one.activations * steps))
    trial = replace(trial, inputs=inputs, explains=False, replay=replay_line(sides, settings, inputs=path))
    for start in range(0, batch, size):
        case = replace(one, steps=steps, batch=min(size, batch - start), seed=start)
        rows = f"[{start}:{start + case.batch}]" if batch > size else ""
        if settings.case in (None, case.id):
            yield replace(trial, name=f"{trial.name} on {path}{rows}", cases=(case,))
