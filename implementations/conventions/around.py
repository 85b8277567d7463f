"""Causes around a model: in what its caller does to the input and the output, and in the loop that feeds it."""

from dataclasses import dataclass

from .record import Convention, Words


@dataclass(frozen=True)
class Around:
    """What the code around a model does. With every default, it does nothing."""

    casts_input: bool = False  # to whole numbers, before the gain
    input_gain: float = 1.0
    input_offset: float = 0.0
    output_gain: float = 1.0
    output_offset: float = 0.0
    reset_every: int = 0  # steps
    lost_state: str = ""  # an input that is never fed back
    late_by: int = 0  # steps; a negative number means early
    late_input: bool = False  # it is the input that is held back, and the model first runs on zeros
    blank_context: int = 0  # samples at the start of each frame


def _affine(name: str, gain: float, offset: float) -> str:
    """For example "32768 × x + 3"."""
    scaled = name
    if 0 < gain < 0.01:
        scaled = f"{name} / {1 / gain:.6g}"
    elif gain != 1:
        scaled = f"{gain:.6g} × {name}"
    if not offset:
        return scaled
    return f"{scaled} {'+' if offset > 0 else '−'} {abs(offset):.6g}"


def _steps(count: int) -> str:
    return "1 step" if count == 1 else f"{count:,} steps"


def _input_scale(around: Around) -> Words:
    value = {"gain": around.input_gain, "offset": around.input_offset, "cast": around.casts_input}
    given = _affine("int(x)" if around.casts_input else "x", around.input_gain, around.input_offset)
    fix = "scale and shift the input as the original's caller does"
    if around.casts_input:
        fix = "quantise the input as round(x / scale + zero_point); a cast alone is not enough"
    return Words(value, f"runs the model on {given} in place of x", fix)


def _output_scale(around: Around) -> Words:
    value = {"gain": around.output_gain, "offset": around.output_offset}
    given = _affine("y", around.output_gain, around.output_offset)
    return Words(value, f"returns {given} in place of y", "undo that gain and offset where the output is read")


def _state_reset(around: Around) -> Words:
    if around.lost_state:
        summary = f"starts {around.lost_state} from zeros in every call"
        return Words(around.lost_state, summary, f"feed {around.lost_state} back, like the rest of the state")
    when = "at every step" if around.reset_every == 1 else f"every {_steps(around.reset_every)}"
    fix = "keep the state from one block to the next, and clear it only where a new stream begins"
    return Words(around.reset_every, f"loses its state {when}", fix)


def _delay(around: Around) -> Words:
    steps = _steps(abs(around.late_by))
    fix = "line the two up, or add --allow delay if that latency is intended"
    if around.late_input:
        return Words(around.late_by, f"gets its input {steps} late, and runs on zeros until then", fix)
    return Words(around.late_by, f"gives its outputs {steps} {'late' if around.late_by > 0 else 'early'}", fix)


def _missing_context(around: Around) -> Words:
    count = around.blank_context
    summary = f"has zeros in place of the {count:,} samples that each frame shares with the one before"
    return Words(count, summary, f"keep the last {count:,} samples of each frame, and start the next one with them")


WORDS = {
    "input-scale": _input_scale,
    "output-scale": _output_scale,
    "state-reset": _state_reset,
    "delay": _delay,
    "missing-context": _missing_context,
}
CONVENTIONS = (
    Convention(
        "input-scale",
        (),
        "gives the model its input with another gain or offset",
        "16-bit samples that are not divided by 32768, a mean that is not subtracted, or a cast to int8 with no scale",
        "scale and shift the input as the original's caller does",
    ),
    Convention(
        "output-scale",
        (),
        "returns the model's output with another gain or offset",
        "an output that is left as 16-bit samples or as int8, or a normalisation that is not undone",
        "undo that gain and offset where the output is read",
    ),
    Convention(
        "state-reset",
        (),
        "loses its state every so many steps",
        "a state that is a local variable of the audio callback, or one predict() for each frame",
        "keep the state from one block to the next",
    ),
    Convention(
        "delay",
        (),
        "gives the right outputs some steps late or early",
        "a double buffer, a block of latency, or a first block that is dropped",
        "line the two up",
    ),
    Convention(
        "missing-context",
        (),
        "gives the model frames that lack their overlap with the frame before",
        "a frame that is longer than its hop, such as Silero's 512 samples with 64 of context",
        "start each frame with the end of the one before",
    ),
)
