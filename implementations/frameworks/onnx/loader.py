"""ONNX's own loaders."""

from pathlib import Path

import onnx
import onnxruntime


def load_ordinarily(path: Path, trust: bool) -> None:
    onnx.checker.check_model(str(path))
    onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
