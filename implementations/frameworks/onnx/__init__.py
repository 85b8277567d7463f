"""ONNX, in ONNX Runtime."""

import re

from ....cases.case import CELLS
from ....cases.space import Support
from ...adapter import Entry, Option
from ...layers.layer import Layer
from ...layers.writing import ACTIVATIONS, Target
from ..record import ON_CPU, Format, Framework, ProgramFormat, Runtime, Sample, is_instance


def _is_model(sample: Sample) -> bool:
    """A ModelProto starts with its IR version, then a later field. So may a raw buffer, by chance."""
    starts_so = re.match(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]", sample.head)
    return bool(starts_so) and sample.path.suffix.lower() != ".bin"


def _cannot_hold(layer: Layer) -> str:
    if "hard_tanh" in (layer.declared.gate, layer.activation):
        return "uses hard_tanh, which ONNX does not have"
    if layer.dtype == "float64":
        return "holds float64 weights, and ONNX Runtime runs these operators only in float32"
    return ""


_LENGTHS = "pass the lengths to the recurrent node as sequence_lens, its fifth input"
_ADVICE = {
    "axes-swapped": "put a Transpose with perm=[1, 0, 2] before the recurrent node, which is time-major",
    "fixed-size": "export it with free axes: dynamic_axes (dynamo=False) in torch, None in tf2onnx's input_signature",
    "initial-state-ignored": "pass the state to the recurrent node as initial_h and initial_c",
    "lengths-ignored": _LENGTHS,
    "reverse-over-padding": _LENGTHS,
    "training-mode": "set training_mode to false on its Dropout and BatchNormalization nodes",
    "reduced-precision": "use the file from before quantize_dynamic, quantize_static or convert_float_to_float16",
    "state-saturates": (
        "give quantize_static a CalibrationDataReader that runs sequences as long as yours and feeds each state back; "
        "or keep the state in float, with op_types_to_quantize=['MatMul', 'Gemm', 'Conv']"
    ),
    "input-clipped": "give quantize_static a CalibrationDataReader that yields your data, on the scale that you serve",
}
_ENTRIES = (
    Entry(
        "onnxruntime",
        "ONNX's LSTM, GRU and RNN operators in ONNX Runtime",
        ".frameworks.onnx.operators:OnnxOperators",
        lambda options: dict.fromkeys(
            CELLS, Support(("float32",), gradients=False, peepholes=bool(options["peepholes"]))
        ),
        options={
            "linear_before_reset": Option(
                True, "apply the GRU's reset gate after the product; ONNX's default is not to"
            ),
            "input_forget": Option(False, "couple the LSTM's gates as f = 1 − i"),
            "peepholes": Option(False, "give the LSTM the input P"),
            "opset": Option(22, "the version of the operators", ("7", "14", "22")),
        },
        paths=("opset=7", "opset=14"),
        needs=("onnx", "onnxruntime"),
        extra="onnx",
        environment=ON_CPU,
        form="onnx",
    ),
)
FRAMEWORK = Framework(
    "ONNX",
    extras={"onnx": "onnx", "onnxruntime": "onnx"},
    entries=_ENTRIES,
    formats=(
        Format(
            "ONNX",
            (".onnx",),
            ".frameworks.onnx.file:read_file",
            _is_model,
            needs=("onnx",),
            edit=".frameworks.onnx.editor:edit",
            loader=".frameworks.onnx.loader:load_ordinarily",
            also_mends=(*ACTIVATIONS, "gru-reset-placement"),
            fix=".frameworks.onnx.fixes:fix",
        ),
    ),
    runtimes={
        "onnx": Runtime(".frameworks.onnx.runtime:OnnxRuntime", ("onnxruntime", "onnx"), ("float32",)),
        "onnx-reference": Runtime(".frameworks.onnx.runtime:Evaluator", ("onnxruntime", "onnx"), ("float32",)),
    },
    programs=(
        ProgramFormat("ONNX", ".frameworks.onnx.program:open_file", _is_model, ("onnx", "onnxruntime"), advice=_ADVICE),
        ProgramFormat(
            "ONNX", ".frameworks.onnx.program:open_in_evaluator", lambda sample: False, ("onnx",), "onnx-reference"
        ),
    ),
    as_program=".frameworks.onnx.session:from_object",
    is_model=lambda value: is_instance(value, "onnxruntime", "InferenceSession"),
    live=".frameworks.onnx.live",
    targets={
        "onnx": Target(
            "ONNX",
            (".onnx",),
            ".frameworks.onnx.writer",
            ("onnx", "onnxruntime"),
            (*ACTIVATIONS, "gru-reset-placement"),
            projections=(),
            inputs=("state", "lengths"),
            verified="loaded and run in ONNX Runtime",
            cannot_hold=_cannot_hold,
        )
    },
)
