"""Pretend CUDA graphs: a capture notes each operator, and a replay runs those and no Python."""

from contextlib import contextmanager, nullcontext
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mrfil_ray.nets import graphs

NEED_THE_HOST = ("_local_scalar_dense", "nonzero", "lift_fresh")


class Graph(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.overloadpacket.__name__ in NEED_THE_HOST:
            assert args[0].shape == () and args[0].dtype == torch.long, func  # A counter is there.
        result = func(*args, **kwargs or {})
        if not func.is_view and torch.Tag.inplace_view not in func.tags:
            self.calls.append((func, args, kwargs or {}, result))
        return result

    def capture_begin(self, *args, **kwargs):
        self.calls, self.has_run = [], True
        self.__enter__()

    def capture_end(self):
        self.__exit__(None, None, None)

    def replay(self):
        """The first is skipped, as the capture has had its effects already."""
        calls, self.has_run = [] if self.has_run else self.calls, False
        for func, args, kwargs, result in calls:
            for old, new in zip(*map(tree_leaves, (result, func(*args, **kwargs))), strict=True):
                if isinstance(old, torch.Tensor) and old is not new:
                    old.data.copy_(new)


@contextmanager
def pretend_graphs():
    with (
        mock.patch.multiple(torch.cuda, CUDAGraph=Graph, graph_pool_handle=tuple),
        mock.patch.multiple(graphs, aside=nullcontext, allowed=mock.Mock(get=lambda: True)),
    ):
        yield
