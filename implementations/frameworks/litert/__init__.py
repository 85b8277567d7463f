"""LiteRT: its fused operators, and TFLite files."""

from dataclasses import replace

from ....cases.space import Support
from ...adapter import Entry, Option
from ..record import Format, Framework, ProgramFormat, Sample, is_instance


def _is_tflite(sample: Sample) -> bool:
    return sample.head[4:8] == b"TFL3"


def _is_interpreter(value: object) -> bool:
    return any(is_instance(value, package, "Interpreter") for package in ("ai_edge_litert", "tensorflow"))


_ADVICE = {
    "fixed-size": "convert it from an Input whose steps are None, and call resize_tensor_input for each length",
    "state-leaks-between-calls": "call reset_all_variables() before each sequence, or make a new Interpreter",
    "reduced-precision": "convert it without converter.optimizations and target_spec.supported_types",
    "state-saturates": (
        "give converter.representative_dataset the states that long sequences reach. The converter sees a fused "
        "LSTM's state only at the end of each call, so add beginnings of your sequences, with zeros in front"
    ),
    "input-clipped": "give converter.representative_dataset your data, on the scale that you serve",
}
_FUSED = Support(("float32",), lengths=False, gradients=False)
_ENTRY = Entry(
    "litert",
    "LiteRT's fused LSTM and RNN operators; it has none for a GRU",
    ".frameworks.litert.operators:LiteOperators",
    lambda options: {
        "lstm": replace(_FUSED, projection=True, square_projection=True),
        "rnn-tanh": _FUSED,
        "rnn-relu": _FUSED,
    },
    options={
        "time_major": Option(True, "the operator's layout"),
        "axes": Option("fixed", "whether the number of steps is in the file, or is set by resizing", ("fixed", "free")),
        "merge_outputs": Option(False, "let the operator join the outputs of two directions"),
        "cell_clip": Option(0.0, "bound the LSTM's cell state; TensorFlow's converter writes 10"),
    },
    # The first and the last together read past a tensor's end. That varies with the memory, so no baseline can hold it.
    paths=("time_major=false", "axes=free", "merge_outputs=true"),
    needs=("ai_edge_litert",),
    extra="litert",
)
FRAMEWORK = Framework(
    "LiteRT",
    entries=(_ENTRY,),
    extras={"ai_edge_litert": "litert", "tflite_micro": "tflite-micro"},
    formats=(
        Format(
            "TFLite", (".tflite",), ".frameworks.litert.file:read_file", _is_tflite, fix=".frameworks.litert.fixes:fix"
        ),
    ),
    programs=(
        ProgramFormat("TFLite", ".frameworks.litert.program:open_file", _is_tflite, advice=_ADVICE),
        ProgramFormat(
            "TFLite Micro",
            ".frameworks.litert.micro:open_file",
            needs=("tflite_micro",),
            prefix="tflite-micro",
            advice=_ADVICE | {"state-leaks-between-calls": "call the interpreter's Reset() before each sequence"},
        ),
    ),
    as_program=".frameworks.litert.interpreter:from_object",
    is_model=_is_interpreter,
)
