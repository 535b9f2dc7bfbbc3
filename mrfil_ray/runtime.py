"""Loading native libraries."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any


def open_session(model: bytes | Path) -> Any:
    """ONNX Runtime on one thread, and silent."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def load_triton() -> None:
    """torch.optim and pretrained models load it, which crashes once Mesa has drawn a frame."""
    with suppress(ImportError):
        import_module("triton")
