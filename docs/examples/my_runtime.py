"""An ONNX file in TensorRT, through ONNX Runtime's provider for it. It has been run with the CPU's provider only."""

from rnnparity.implementations.frameworks.record import ProgramFormat
from rnnparity.implementations.programs.program import Description, Program, TensorSpec

PROVIDER = "TensorrtExecutionProvider"
DTYPES = {"tensor(float)": "float32", "tensor(int32)": "int32", "tensor(int64)": "int64", "tensor(bool)": "bool"}
RUNTIME = ProgramFormat("TensorRT", "my_runtime:TensorRt", needs=("onnxruntime",), gpu=True)


class TensorRt(Program):
    def __init__(self, path, part):
        import onnxruntime  # only here, since every command imports this module

        self.session = onnxruntime.InferenceSession(path, providers=[PROVIDER])
        if PROVIDER not in self.session.get_providers():
            raise RuntimeError(f"this ONNX Runtime has no {PROVIDER}")

    def describe(self):
        # A free axis has a name in place of its size.
        inputs = self.session.get_inputs()
        return Description(tuple(TensorSpec(x.name, DTYPES[x.type], tuple(n or "" for n in x.shape)) for x in inputs))

    def run(self, inputs):
        names = [output.name for output in self.session.get_outputs()]
        return dict(zip(names, self.session.run(names, inputs)))

    def about(self):
        return {"device": PROVIDER}
