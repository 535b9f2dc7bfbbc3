"""What a CUDA graph does, on the CPU: an update's kernels, repeated on memory that stays put.

A replay leaves out autograd, views, allocation and the Python between the kernels, which at our
sizes cost as much as the arithmetic. Its results are the same to the bit.
"""

import weakref
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

READ_BY_PYTHON = ("_local_scalar_dense", "nonzero", "lift_fresh")
"""Operators by which values pass between tensors and Python, so that a replay would miss them."""
BINDINGS: dict[str, Callable[..., object]] = {
    **{name: getattr(torch, name) for name in ("mm", "addmm", "bmm", "baddbmm", "cat", "stack")},
    **{name: getattr(torch, name) for name in ("add", "sub", "mul", "div", "addcmul", "pow")},
    **{name: getattr(torch, name) for name in ("sum", "mean", "clamp", "tanh", "exp", "gt", "lt")},
    **{name: getattr(torch, name) for name in ("neg", "log", "reciprocal", "index_select")},
    **{name: getattr(torch._C._nn, name) for name in ("silu", "softplus", "hardtanh")},
    "relu": partial(torch.clamp_min, min=0),
}
"""For the commonest operators, functions that take `out`, in a third of the operator's own time."""
FILLERS = {"zeros": Tensor.zero_, "randn_like": Tensor.normal_}


class Pool:
    """Memory for a recording's tensors. One's place is used again once it has been dropped."""

    def __init__(self) -> None:
        self.blocks: dict[int, UntypedStorage] = {}
        self.free = defaultdict[int, list[UntypedStorage]](list)

    def tensor_like(self, like: Tensor) -> Tensor:
        free = self.free[size := like.untyped_storage().nbytes()]
        block = free.pop() if free else UntypedStorage(size)
        self.blocks[block.data_ptr()] = block
        weakref.finalize(lent := block[:], free.append, block)
        return laid_on(lent, like)

    def alias(self, tensor: Tensor) -> Tensor:
        """The same memory, without keeping its place in the pool taken."""
        storage = tensor.untyped_storage()
        return laid_on(self.blocks.get(storage.data_ptr(), storage), tensor)


def laid_on(storage: UntypedStorage, like: Tensor) -> Tensor:
    return like.new_empty(0).set_(storage, like.storage_offset(), like.shape, like.stride())


class CpuGraph(TorchDispatchMode):
    """Inside `with`, operators run and are noted."""

    def __init__(self, pool: Pool) -> None:
        super().__init__()
        self.pool, self.calls = pool, list[Callable[[], object]]()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise torch imports its compiler, which takes seconds.

    @torch.inference_mode()
    def replay(self) -> None:
        for call in self.calls:
            call()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        if name in READ_BY_PYTHON and not is_counter(args[0]):
            raise RuntimeError(f"An update calls {func} outside `on_host`.")
        result = func(*args, **kwargs)
        if func.is_view or torch.Tag.inplace_view in func.tags or name == "_unsafe_view":
            return result
        args, kwargs = tree_map_only(Tensor, self.pool.alias, (args, kwargs))
        if func._schema.is_mutable:
            self.calls.append(partial(func._op, *args, **kwargs))
            return result
        kept = tree_map_only(Tensor, self.pool.tensor_like, result)
        if places := [self.pool.alias(it) for it in tensors(kept)]:
            direct = writing_directly(func, args, kwargs, places[0])
            self.calls.append(direct or partial(fill, places, partial(func._op, *args, **kwargs)))
            fill(places, lambda: result)
        return kept


def writing_directly(func: Any, args: Any, kwargs: Any, out: Tensor) -> Callable[[], object] | None:
    """A form of the operator that saves copying its result, if one is known."""
    forms = func.overloadpacket
    if forms.__name__ in ("threshold_backward", "silu_backward", "tanh_backward"):
        return partial(forms.grad_input._op, *args, **kwargs, grad_input=out)
    if filler := FILLERS.get(forms.__name__):
        return partial(filler, out)
    if binding := BINDINGS.get(forms.__name__):
        with suppress(TypeError):  # Not every overload has one.
            (call := partial(binding, *args, **kwargs, out=out))()
            return call
    return None


def fill(places: list[Tensor], call: Callable[[], Any]) -> None:
    for place, value in zip(places, tensors(call()), strict=True):
        place.copy_(value)


def tensors(result: Any) -> list[Tensor]:
    if isinstance(result, Tensor):
        return [result]
    return [it for it in tree_leaves(result) if isinstance(it, Tensor)]


def is_counter(tensor: Tensor) -> bool:
    """An update may branch on one, if its `case` says so."""
    return tensor.shape == () and tensor.dtype == torch.long
