"""ONNX Runtime, as policies and encoders run on it."""

from pathlib import Path
from typing import Any


def open_session(model: bytes | Path) -> Any:
    """On one thread, and silent."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
