"""Updates as graphs. An update is a thousand small kernels, so launching them is much of its cost.

A graph repeats kernels and runs no Python. So whatever in an update reads or changes anything but
tensors on its device, such as a counter, a rate or a replay buffer, goes through `on_host`. That
ends one graph and begins the next, and is called again between the two in every replay.
"""

import gc
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from mrfil_ray.nets.cpu_graph import CpuGraph, Pool

PLAIN_RUNS = 20
"""Of an update before it is recorded, which takes about as long as these."""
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
        self.device = tree_leaves(inputs)[0].device
        self.inputs = tree_map(lambda it: it.clone() if isinstance(it, Tensor) else it, inputs)
        self.capture = ExitStack()
        self.graph = (cuda_graphs if self.device.type == "cuda" else cpu_graphs)(self.pieces)
        collects = gc.isenabled()
        gc.disable()  # CUDA refuses to destroy a graph while another is captured.
        self.begin()
        try:
            self.outputs = update(*self.inputs)
        finally:
            if collects:
                gc.enable()
            self.end()

    def begin(self) -> None:
        self.capture.enter_context(self.graph())
        recording.set(self)

    def end(self) -> None:
        recording.set(None)
        self.capture.close()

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
            return torch.full((), float(value), device=self.device)
        return None if value is None else value.clone()

    @torch.no_grad()
    def replay(self, inputs: tuple[Any, ...]) -> None:
        refill(tree_leaves(self.inputs), inputs)
        for piece in self.pieces:
            piece()


def cpu_graphs(pieces: list[Callable[[], object]]) -> Callable[[], AbstractContextManager[Any]]:
    pool = Pool()

    def capture() -> CpuGraph:
        pieces.append((graph := CpuGraph(pool)).replay)
        return graph

    return capture


def cuda_graphs(pieces: list[Callable[[], object]]) -> Callable[[], AbstractContextManager[Any]]:
    pool = torch.cuda.graph_pool_handle()
    torch.cuda.empty_cache()  # Only this frees the memory of earlier recordings.

    @contextmanager
    def capture() -> Iterator[None]:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(pool, capture_error_mode="thread_local")
        try:
            yield
        finally:
            with warnings.catch_warnings(action="ignore"):  # The graph may be empty.
                graph.capture_end()
        pieces.append(graph.replay)
        graph.replay()

    return capture


def refill(places: list[Any], values: Any) -> None:
    for place, value in zip(places, tree_leaves(values), strict=True):
        if isinstance(place, Tensor):
            (place.copy_ if isinstance(value, Tensor) else place.fill_)(value)


class Graphs:
    """Each case of an update first runs as it is, is then recorded, and afterwards replayed."""

    def __init__(self) -> None:
        self.cases: dict[Hashable, Recording] = {}
        self.runs = Counter[Hashable]()

    def run[Result](
        self, update: Callable[..., Result], *inputs: Any, case: Hashable = None
    ) -> Result:
        """`case` holds whatever else than its inputs decides which kernels the update runs."""
        if not allowed.get():
            return update(*inputs)
        shapes = (it.shape if isinstance(it, Tensor) else it for it in tree_leaves(inputs))
        device = tree_leaves(inputs)[0].device
        if recorded := self.cases.get(key := (update, case, *shapes)):
            recorded.replay(inputs)
        else:
            self.runs[key] += 1
            with aside(device) if device.type == "cuda" else nullcontext():
                if self.runs[key] <= PLAIN_RUNS:
                    return tree_map(Tensor.detach, update(*inputs))
                self.cases[key] = recorded = Recording(update, inputs)
        return tree_map(lambda it: it.detach().clone(), recorded.outputs)


@cache
def side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


@contextmanager
def aside(device: torch.device) -> Iterator[None]:
    """The default stream cannot be captured."""
    torch.cuda.synchronize()
    with torch.cuda.stream(side_stream(device)):
        yield
    torch.cuda.synchronize()
