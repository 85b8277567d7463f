"""Conventions of behaviour: most are shown by experiment, since no setting of the reference reproduces them."""

from .layout import FRAMES, INITIAL_STATES, chunks_in_words
from .record import NO_WEIGHT_FIX, Convention, Finding, Words, listed

# Rounding to bfloat16 in one place is as large as rounding to float16 in all, so the two share a name.
PRECISIONS = {2.0**-24: "float32", 2.0**-11: "half", 2.0**-8: "half"}
IF_INTENDED = "if that is intended, add --allow reduced-precision, which still catches a fault beneath it"
SATURATION = "int8-saturation"  # a value of reduced-precision that is a fault, and is never allowed


def _ignored_state(found: Finding) -> Words:
    ignored, lost = found.conventions.ignores_state, found.conventions.loses_state
    states = "hc" if found.cell == "lstm" else "h"
    names = [f"{name}0" for name in ignored if name in states]
    mistakes = []
    if names:
        mistakes.append((f"starts from zeros in place of the given {listed(names)}", "start from the given state"))
    if lost:
        what = (
            "goes back to its initial state" if lost == "given" else f"drops {listed(n for n in lost if n in states)}"
        )
        mistakes.append((f"{what} {chunks_in_words(found)}", "hand the state that each call returns to the next"))
    return Words(names, *(" and ".join(parts) for parts in zip(*mistakes)))


def _precision(found: Finding) -> Words:
    name = PRECISIONS.get(found.allowance.roundoff, "half")
    like = "a half type or int8 would, at most" if name == "half" else name
    fix = "keep weights, state and sums in the full type, without quantising them or printing them with few digits"
    fix += ", and turn TF32 off" if found.on_gpu else ""
    return Words(name, f"rounds along the way, about as coarsely as {like}", f"{fix}; {IF_INTENDED}")


CONVENTIONS = (
    Convention(
        "initial-state-ignored",
        ("ignores_state", "loses_state"),
        "starts from zeros in place of the given state, or loses its state between frames or chunks",
        "an export without state inputs, a call that leaves out initial_state, or a state that is not fed back",
        "pass the state to the layer, in every call",
        (INITIAL_STATES, FRAMES),
        _ignored_state,
        shows_with="state",
        local=True,
    ),
    Convention(
        "state-leaks-between-calls",
        ("flush", "settled"),
        "gives results that depend on the call before",
        "Keras's stateful=True, TFLite's variable tensors, or a static buffer in C",
        f"reset the state at the start of each call; {NO_WEIGHT_FIX}",
        demonstrated=True,
    ),
    Convention(
        "batch-leak",
        ("single_row",),
        "lets one sequence's input change another's results",
        "a wrong stride or reshape, a reduction over the batch, or rows sorted by length and not put back",
        f"keep each row's data apart, and undo any sorting; {NO_WEIGHT_FIX}",
        demonstrated=True,
    ),
    Convention(
        "nondeterministic",
        ("jitter",),
        "gives different results for the same call",
        "dropout left in training mode, uninitialised memory, or a race",
        f"switch to inference mode and initialise every buffer; {NO_WEIGHT_FIX}",
        demonstrated=True,
    ),
    Convention(
        "reduced-precision",
        ("roundoff",),
        "rounds more coarsely than its dtype",
        "TF32 on NVIDIA GPUs since Ampere, mixed precision, quantisation, or a state or weights stored in a half type",
        f"keep weights, state and sums in the full type; {NO_WEIGHT_FIX}",
        words=_precision,
    ),
    Convention(
        "backward-only",
        ("forward_only",),
        "has gradients that do not belong to its outputs",
        "a detached state, truncation, clipped gradients, a hand-written backward pass; NaN from 1 / (1 + exp(-a))",
        f"check the backward pass; inference is not affected by this, and {NO_WEIGHT_FIX}",
    ),
)
OF_TRAINED_MODELS = (
    Convention(
        "fixed-size",
        (),
        "is right only at the length or batch size that it was traced with",
        "tracing unrolls a Python loop, and keeps a size that Python computed as a constant",
        "use a recurrent layer or a scripted loop, take sizes from the tensor, and export again",
    ),
    Convention(
        "chunk-boundary",
        (),
        "is right within one chunk of steps, and not past it or not for a shorter last chunk",
        "a chunked scan or kernel that was tested only at lengths up to its chunk, or at multiples of it",
        "check what a chunk hands to the next, and the padding of the last one",
    ),
    Convention(
        "training-mode",
        (),
        "has dropout or batch statistics active",
        "a model that was not put in eval(), F.dropout without training=self.training, or training=True in Keras",
        "switch to inference mode before calling or exporting it",
    ),
    Convention(
        "looks-ahead",
        (),
        "has outputs that depend on later steps, so chunks cannot equal the whole",
        "a mean or a norm over time, a centred convolution, or a bidirectional layer, in a streaming model",
        "use only past steps, and carry what is needed of them in the state",
    ),
    Convention(
        "state-saturates",
        (),
        "keeps a state in a range that long sequences leave",
        "quantisation that was calibrated on short clips, or on single frames that each start from zeros",
        "calibrate it on sequences as long as yours, with each state fed back; or keep the state in float",
    ),
    Convention(
        "input-clipped",
        (),
        "clips an input to the range that it was calibrated on, which your data leaves",
        "calibration on random numbers, on too few examples, or on data with another scale",
        "calibrate it on your data, on the scale that you serve",
    ),
    Convention(
        "different-weights",
        (),
        "holds weights that no convention maps onto the other side's",
        "another checkpoint, further training, or a tensor that was not copied",
        "export it again, from the same checkpoint as the original",
    ),
)
