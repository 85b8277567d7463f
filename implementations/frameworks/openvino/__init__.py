"""OpenVINO: its own files, and ONNX or TFLite files as `openvino:FILE`."""

from ....cases.case import CELLS
from ....cases.space import Support
from ...adapter import Entry, Option
from ..record import Framework, ProgramFormat, Runtime, Sample, is_instance


def _is_ir(sample: Sample) -> bool:
    return sample.head.startswith(b"<?xml") and b"<net " in sample.head


_ENTRY = Entry(
    "openvino",
    "ONNX's LSTM, GRU and RNN operators in OpenVINO, in float32",
    ".frameworks.openvino.operators:OpenVinoOperators",
    lambda options: dict.fromkeys(CELLS, Support(("float32",), gradients=False)),
    options={
        "axes": Option("fixed", "whether the model is compiled for one number of steps and rows", ("fixed", "free"))
    },
    paths=("axes=free",),
    needs=("openvino", "onnx", "onnxruntime"),
    extra="openvino,onnx",
    form="onnx",
)
FRAMEWORK = Framework(
    "OpenVINO",
    entries=(_ENTRY,),
    extras={"openvino": "openvino"},
    runtimes={"openvino": Runtime(".frameworks.openvino.operators:OpenVinoOperators", _ENTRY.needs, ("float32",))},
    programs=(ProgramFormat("OpenVINO", ".frameworks.openvino.program:open_file", _is_ir, ("openvino",), "openvino"),),
    as_program=".frameworks.openvino.live:from_object",
    is_model=lambda value: is_instance(value, "openvino", "Model", "CompiledModel"),
)
