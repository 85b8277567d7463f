"""An `InferenceSession` of ONNX Runtime, as a side. It runs as its owner has set it up."""

from pathlib import Path
from typing import Any

import onnx

from ....cases.errors import UsageError
from ....cases.problem import Outputs
from ...programs.program import Program
from ...programs.trees import Inputs, as_outputs
from .program import OnnxProgram, in_onnx_runtime
from .tensors import load_whole


class SessionProgram(OnnxProgram):
    """A copy with other weights is made from the session's model, and runs on the CPU."""

    def __init__(self, session: Any) -> None:
        self._session = session
        super().__init__(_model_of(session), self._opened)

    def _opened(self, model: Any) -> Any:
        return None if model is self._model else in_onnx_runtime(model)

    def run(self, inputs: Inputs) -> Outputs:
        return as_outputs(dict(zip(self._names, self._session.run(None, inputs))))

    def about(self) -> dict[str, str]:
        import onnxruntime

        provider = self._session.get_providers()[0].removesuffix("ExecutionProvider")
        return {"device": provider.lower(), "onnx": onnx.__version__, "onnxruntime": onnxruntime.__version__}


def _model_of(session: Any) -> Any:
    try:
        if session._model_bytes:
            return onnx.load_from_string(session._model_bytes)
        return load_whole(Path(session._model_path))
    except UsageError:
        raise
    except Exception as error:  # its file has been removed, or is in ONNX Runtime's own format
        raise UsageError(
            f"The model of this session cannot be read again ({error}). Pass a function that calls the session."
        ) from None


def from_object(value: object, inference: bool) -> Program:
    """A `ModelProto`, or a session."""
    return SessionProgram(value) if hasattr(value, "get_providers") else OnnxProgram(value)
