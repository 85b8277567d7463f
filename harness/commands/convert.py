"""`convert`: write a draft, load it in the target framework, hold it against the source, and only then keep it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...cases.errors import Unavailable, UsageError, one_of
from ...cases.space import Support
from ...implementations.adapter import Run, load
from ...implementations.layers.assumptions import Assumptions
from ...implementations.layers.layer import Model, stack_name, stacks
from ...implementations.layers.writing import Stack, Target, prefixes, written_dtype
from ...implementations.loading.reading import read_model, split_selection
from ...implementations.registry import TARGETS, require
from ...reports.files import check_replaceable, replacing
from ...reports.words import counted, tally
from ..examining.examination import examine
from ..opening.side import Side
from ..opening.workers.runner import InProcess, describe
from ..settings import Settings
from .compare.layers.trials import layer_trial

# A few steps use every weight, and keep a sensitive model from turning chaotic.
_VERIFYING = Settings(cases=16, pins={"steps": 5})
_FURTHER_INPUTS = {
    "state": "It takes its state as h0, and c0 for an LSTM. To stream, start from zeros, and feed h and c back.",
    "lengths": "It takes lengths as int32, for sequences that are padded on the right.",
}


@dataclass(frozen=True)
class _Loaded:
    run: Run

    def about(self) -> dict[str, str]:
        return {}


def convert_model(
    spec: str, out: Path, to: str | None, assume: Iterable[str] = (), force: bool = False, inputs: Sequence[str] = ()
) -> list[str]:
    """What was done, line by line. Raises `UsageError` if it cannot be exact, `Unavailable` if it was not verified."""
    target = TARGETS[_format(out, to)]
    if lacking := [name for name in inputs if name not in target.inputs]:
        raise UsageError(
            f"--with-{lacking[0]} is for ONNX. In {target.title}, the code that calls the layer passes it."
        )
    _check_output(spec, out, force)
    assumptions = Assumptions(assume)
    model = read_model(spec, assumptions)
    assumptions.check_used()
    groups = _convertible(model, target)
    require(target.needs, f"Cannot write and verify {out}")
    writer = load(target.module)
    support = Support(outputs=target.outputs, lengths="lengths" in inputs, state="state" in inputs, gradients=False)
    with replacing(out) as draft:
        try:
            writer.write(groups, draft, **dict.fromkeys(inputs, True))
            runs = writer.load(groups, draft)
        except (UsageError, Unavailable, OSError):
            raise
        except Exception as error:
            raise Unavailable(f"{out} was not written: {target.title} raised {describe(error)}.") from None
        agreed = sum(
            _verified(stack, run, written_dtype(groups), support, out) for stack, run in zip(groups, runs, strict=True)
        )
        _check_output(spec, out, force)
    checked = target.verified or f"loaded and run in {target.title}"
    return [
        f"{out} holds {counted(len(model.layers), 'recurrent layer')} of {spec} in {written_dtype(groups)}.",
        *_contents(groups, target),
        *(_FURTHER_INPUTS[name] for name in inputs),
        f"Verified: {checked}; {agreed} cases agree with the source's weights and conventions.",
        *_remarks(model),
    ]


def _format(out: Path, to: str | None) -> str:
    by_suffix = next((key for key, target in TARGETS.items() if out.suffix.lower() in target.suffixes), None)
    if out.name.lower().endswith(".weights.h5"):
        raise UsageError(f"Keras keeps the ending of {out} for weights without a model. Use .keras or a plain .h5.")
    if to is None and by_suffix is None:
        suffixes = ", ".join(suffix for target in TARGETS.values() for suffix in target.suffixes)
        raise UsageError(f"The name {out} gives no format to write. End it with one of {suffixes}, or add --to.")
    key = one_of("format", (to or by_suffix or "").lower(), TARGETS)
    if by_suffix not in (None, key) and out.suffix.lower() != ".bin":
        raise UsageError(f"--to {key} and the name {out} disagree. End the name with {TARGETS[key].suffixes[0]}.")
    return key


def _check_output(spec: str, out: Path, force: bool) -> None:
    source = split_selection(spec)[0]
    if out.exists() and source.exists() and out.samefile(source):
        raise UsageError(f"{out} is the model itself, whose other layers would be lost. Choose another name.")
    check_replaceable(out, force)


def _convertible(model: Model, target: Target) -> list[Stack]:
    if model.skipped:
        raise UsageError(f"In {model.label}, {model.skipped[0]}. Select the other layers as FILE:LAYER,LAYER.")
    layers = [layer.folded() for layer in model.layers]
    for layer in layers:
        if reason := target.obstacle(layer):
            able = [key for key, other in TARGETS.items() if not other.obstacle(layer)]
            step = f"It can be written as {' or '.join(able)}." if able else "Leave it out with FILE:LAYER,LAYER."
            if layer.assumed:
                step += " If what was assumed of it is wrong, see `rnnparity inspect`."
            raise UsageError(f"No exact conversion to {target.title} exists: {layer.name} {reason}. {step}")
    groups = stacks(layers)
    if target.one_stack and len(groups) > 1:
        names = ", ".join(map(stack_name, groups))
        raise UsageError(
            f"A {target.title} file holds one stack, and {model.label} has {names}. Choose one as FILE:LAYER."
        )
    return groups


def _verified(stack: Stack, run: Run, dtype: str, support: Support, out: Path) -> int:
    side = Side(str(out), InProcess(_Loaded(run)), {}, declares={stack[0].cell: stack[0].conventions}, own_weights=True)
    (section,) = examine([layer_trial(stack, dtype, support, [side], _VERIFYING)], _VERIFYING)
    if section.verdict != "equivalent":
        finding = f" {section.smallest_case.finding}" if section.smallest_case else ""
        raise Unavailable(f"{out} was not written: {section.name} failed verification, {tally(section)}.{finding}")
    return section.agreed


def _contents(groups: Sequence[Stack], target: Target) -> Iterator[str]:
    for stack, prefix in zip(groups, prefixes(groups, ".")):
        line = f"{stack_name(stack)}: {stack[0]}, {counted(len(stack), 'layer')}"
        yield f"{line}; {target.loading(stack, prefix)}" if target.loading else line


def _remarks(model: Model) -> Iterator[str]:
    if any(layer.folded() is not layer for layer in model.layers):
        yield "The forget offset that the source adds at run time is now in the bias."
    yield from model.notes()
