"""A pretend CUDA device: values stay on the CPU, and CUDA's rules on mixing devices are enforced.

A tensor is on the device if its storage is tagged. This shows no fault of a real kernel.
"""

import traceback
from contextlib import contextmanager
from dataclasses import dataclass, field
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import _device
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

CUDA = torch.device("cuda", 0)
MAY_MIX = ("copy_", "_has_compatible_shallow_copy_type")
INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")
MAKE_TENSORS_INSIDE = (torch.autograd.grad, Tensor.backward, Tensor.quantile)


def on_gpu(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "pretend", False)


def tagged(tensor):
    with torch._C.DisableTorchFunction():
        tensor.untyped_storage().pretend = True
    return tensor


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for part in value for tensor in tensors_in(part)]
    return [value] if isinstance(value, Tensor) else []


def is_cuda(device):
    return device is not None and torch.device(device).type == "cuda"


def layout(tensor):
    strides = [step for step, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]
    return *strides, tensor.dtype, tensor.shape


@dataclass
class Gpu:
    problems: set[str] = field(default_factory=set)
    """What CUDA would have refused, and where."""
    kernels: set[str] = field(default_factory=set)
    copying: bool = False
    inside: bool = False
    """Within a call on the device, which makes new tensors where its inputs are."""

    def refuse(self, what):
        frames = [f for f in traceback.extract_stack() if f.filename != __file__]
        caller = [frame for frame in frames if "/torch/" not in frame.filename][-1]
        self.problems.add(f"{what} at {caller.filename}:{caller.lineno}")


class Kernels(TorchDispatchMode):
    """Checks each operator's inputs, and tags its outputs."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        inputs = tensors_in([args, list(kwargs.values())])
        runs_on_gpu = any(map(on_gpu, inputs)) if inputs else self.gpu.inside
        if not runs_on_gpu or self.gpu.copying or name in MAY_MIX:
            return func(*args, **kwargs)
        self.gpu.kernels.add(name)
        self.check(func, name, args, inputs)
        result = func(*args, **kwargs)
        for output in tensors_in(result):
            if not any(output is given for given in inputs):
                tagged(output)
        return result

    def check(self, func, name, args, inputs):
        strays = [tensor for tensor in inputs if not on_gpu(tensor)]
        elementwise = torch.Tag.pointwise in func.tags or name == "fill_"
        if strays and name in INDEXING and on_gpu(inputs[0]):  # Indices may be on the CPU.
            strays = [t for t in tensors_in(args[2:]) if not on_gpu(t) and t.dim()]
        elif elementwise and (not name.endswith("_") or on_gpu(inputs[0])):
            strays = [tensor for tensor in strays if tensor.dim()]  # So may a scalar that is read.
        if strays:
            self.gpu.refuse(f"mixed devices in {name}")
        if name == "_fused_adamw_":
            for group in zip(*args[:4], strict=True):
                if len(set(map(layout, group))) > 1:
                    self.gpu.refuse("differing strides in fused AdamW")


class Calls(TorchFunctionMode):
    """Answers the Python calls that name a device."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if func == Tensor.device.__get__ and on_gpu(args[0]):
            return CUDA
        if func in (Tensor.numpy, Tensor.__array__) and on_gpu(args[0]):
            self.gpu.refuse("a CUDA tensor as a NumPy array")
        if func is Tensor.cpu:
            return self.to(args[0], "cpu")
        if func is Tensor.to:
            return self.to(*args, **kwargs)
        device = kwargs.get("device")
        if device is None and func in _device._device_constructors():
            device = _device.CURRENT_DEVICE
        if is_cuda(device):
            made = func(*args, **kwargs | {"device": "cpu"})
            return tagged(made.clone() if func is torch.as_tensor else made)
        self.gpu.inside = func in MAKE_TENSORS_INSIDE and any(map(on_gpu, tensors_in(args)))
        try:
            return func(*args, **kwargs)
        finally:
            self.gpu.inside = False

    def to(self, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], Tensor):
            wanted, dtype = on_gpu(args[0]), args[0].dtype
        else:
            device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
            wanted = on_gpu(tensor) if device is None else is_cuda(device)
        if wanted == on_gpu(tensor):
            return tensor.to(dtype or tensor.dtype, copy=copy)
        self.gpu.copying = True
        try:
            moved = tensor.to(dtype or tensor.dtype, copy=True)
        finally:
            self.gpu.copying = False
        return tagged(moved) if wanted else moved


def export_unwatched(*args, export=torch.onnx.export, **kwargs):
    """Torch's tracer cannot run under a dispatch mode."""
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        return export(*args, **kwargs)


@contextmanager
def pretend_gpu():
    """A Learner that is built inside lives on the device."""
    gpu, chooser = Gpu(), "ray.rllib.core.learner.torch.torch_learner.get_device"
    with (
        mock.patch(chooser, lambda *_: CUDA),
        mock.patch("torch.onnx.export", export_unwatched),
        Kernels(gpu),
        Calls(gpu),
    ):
        yield gpu
