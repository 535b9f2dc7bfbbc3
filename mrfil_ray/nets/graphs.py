"""Updates as CUDA graphs. An update is a thousand small kernels, so launching them is its cost.

A graph repeats kernels and runs no Python. So whatever in an update reads or changes anything but
tensors on the device, such as a counter, a rate or a replay buffer, goes through `on_host`. That
ends one graph and begins the next, and is called again between the two in every replay.
"""

import gc
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

allowed = ContextVar("allowed", default=False)
recording: ContextVar[Recording | None] = ContextVar("recording", default=None)


def on_host[Result](call: Callable[[], Result]) -> Result:
    """What `call` returns: tensors of constant shapes, and numbers. No gradient runs through it."""
    under_way = recording.get()
    return call() if under_way is None else under_way.interrupt(call)


class Recording:
    """One update, which is made as it is recorded."""

    def __init__(self, update: Callable[..., Any], inputs: tuple[Any, ...]) -> None:
        self.pieces: list[Callable[[], object]] = []
        self.pool = torch.cuda.graph_pool_handle()
        self.inputs = tree_map(lambda it: it.clone() if isinstance(it, Tensor) else it, inputs)
        torch.cuda.empty_cache()  # Only this frees the memory of earlier recordings.
        collects = gc.isenabled()
        gc.disable()  # CUDA refuses to destroy a graph while another is captured.
        self.begin()
        try:
            self.outputs = update(*self.inputs)
        finally:
            if collects:
                gc.enable()
            if recording.get():
                self.end()

    def begin(self) -> None:
        self.graph = torch.cuda.CUDAGraph()
        self.graph.capture_begin(self.pool, capture_error_mode="thread_local")
        recording.set(self)

    def end(self) -> None:
        recording.set(None)
        with warnings.catch_warnings(action="ignore"):  # The graph may be empty.
            self.graph.capture_end()
        self.pieces.append(self.graph.replay)
        self.graph.replay()

    @torch.no_grad()
    def interrupt(self, call: Callable[[], Any]) -> Any:
        self.end()
        places = tree_map(self.place_for, call())
        leaves = tree_leaves(places)
        self.pieces.append(lambda: refill(leaves, call()))
        self.begin()
        return places

    def place_for(self, value: Tensor | float | None) -> Tensor | None:
        if isinstance(value, int | float):
            return torch.full((), float(value), device=tree_leaves(self.inputs)[0].device)
        return None if value is None else value.clone()

    @torch.no_grad()
    def replay(self, inputs: tuple[Any, ...]) -> None:
        refill(tree_leaves(self.inputs), inputs)
        for piece in self.pieces:
            piece()


def refill(places: list[Any], values: Any) -> None:
    for place, value in zip(places, tree_leaves(values), strict=True):
        if isinstance(place, Tensor):
            (place.copy_ if isinstance(value, Tensor) else place.fill_)(value)


class Graphs:
    """Each case of an update runs once as it is, is then recorded, and from then on is replayed."""

    def __init__(self) -> None:
        self.cases: dict[Hashable, Recording | None] = {}

    def run[Result](
        self, update: Callable[..., Result], *inputs: Any, case: Hashable = None
    ) -> Result:
        """`case` holds whatever else than its inputs decides which kernels the update runs."""
        if not allowed.get():
            return update(*inputs)
        shapes = (it.shape if isinstance(it, Tensor) else it for it in tree_leaves(inputs))
        if (key := (update, case, *shapes)) not in self.cases:
            self.cases[key] = None
            with aside():
                return tree_map(Tensor.detach, update(*inputs))
        if recorded := self.cases[key]:
            recorded.replay(inputs)
        else:
            with aside():
                self.cases[key] = recorded = Recording(update, inputs)
        return tree_map(lambda it: it.detach().clone(), recorded.outputs)


@cache
def side_stream(device: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


@contextmanager
def aside() -> Iterator[None]:
    """The default stream cannot be captured."""
    torch.cuda.synchronize()
    with torch.cuda.stream(side_stream(torch.cuda.current_device())):
        yield
    torch.cuda.synchronize()
