"""Tensors from torch's files. No code from a file is run."""

import io
import math
import pickle
from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor

TYPES = {"Float": torch.float32, "Double": torch.float64, "Half": torch.half, "Long": torch.int64}
PREAMBLE = 3
"""Pickles before the contents: a magic number, a version and the machine's facts."""


def read_weights(data: bytes) -> Any:
    """Many published agents are in the format before 1.6, which torch reads only unsafely."""
    if data.startswith(b"PK"):
        return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    file, storages = io.BytesIO(data), dict[str, Tensor]()
    for _ in range(PREAMBLE):
        OldFormat(file, storages).load()
    start = file.tell()
    OldFormat(file, storages).load()  # This names the storages, whose numbers follow it.
    for key in OldFormat(file, storages).load():
        dtype, count = storages[key].dtype, int.from_bytes(file.read(8), "little")
        numbers = bytearray(file.read(count * dtype.itemsize))
        storages[key] = torch.frombuffer(numbers, dtype=dtype, count=count)
    file.seek(start)
    return OldFormat(file, storages, filled=True).load()


class OldFormat(pickle.Unpickler):
    """Knows only dictionaries and tensors."""

    def __init__(self, file: io.BytesIO, storages: dict[str, Tensor], filled: bool = False) -> None:
        super().__init__(file)
        self.storages, self.filled = storages, filled

    def find_class(self, module: str, name: str) -> Any:
        known = {
            "collections.OrderedDict": OrderedDict,
            "torch._utils._rebuild_tensor_v2": lambda *parts: view(*parts) if self.filled else None,
            **{f"torch.{kind}Storage": dtype for kind, dtype in TYPES.items()},
        }
        if (path := f"{module}.{name}") not in known:
            raise pickle.UnpicklingError(f"{path} is not a tensor")
        return known[path]

    def persistent_load(self, saved: Any) -> str | Tensor:
        _, dtype, key, *_ = saved
        storage = self.storages.setdefault(key, torch.empty(0, dtype=dtype))
        return storage if self.filled else key


def view(storage: Tensor, offset: int, shape: Any, strides: Any, *_: Any) -> Tensor:
    if math.prod(shape) > len(storage):
        raise pickle.UnpicklingError("a tensor is larger than its storage")
    return storage.as_strided(shape, strides, offset)
