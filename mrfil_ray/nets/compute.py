"""How torch computes while a method learns: threads, precision and random numbers."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch

from mrfil_ray.nets import graphs


def stream(seed: int, *place: int | str) -> int:
    """A seed for one place in a run, such as a phase or a step number."""
    return zlib.crc32(repr((seed, *place)).encode())


@contextmanager
def computing(seed: int, threads: int, bfloat16: bool, replay: bool = False) -> Iterator[None]:
    """Set torch up for a piece of learning, and put everything back afterwards.

    Each piece is seeded by its place in the run. The counters are then the whole random state,
    and neither a resume nor other users of torch in the process can change a result.
    """
    matmul = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before = torch.get_num_threads(), matmul.fp32_precision
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices):
        torch.default_generator.manual_seed(seed)
        if devices:
            torch.cuda.manual_seed(seed)
        torch.set_num_threads(threads)
        torch.set_flush_denormal(True)
        if bfloat16 and torch.cpu.get_capabilities().get("avx512_bf16"):
            matmul.fp32_precision = "bf16"
        earlier = graphs.allowed.set(replay)
        try:
            yield
        finally:
            graphs.allowed.reset(earlier)
            torch.set_flush_denormal(False)
            torch.set_num_threads(before[0])
            matmul.fp32_precision = before[1]


@contextmanager
def small_products() -> Iterator[torch.autocast]:
    """Plain float32, for products so small that rounding them costs more than it saves.

    Yields a context for the large ones among them, which runs wholly in bfloat16 if that is on.
    """
    matmul = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    if matmul.fp32_precision != "bf16":
        yield torch.autocast("cpu", enabled=False)
        return
    graphs.on_host(partial(setattr, matmul, "fp32_precision", "ieee"))
    try:
        yield torch.autocast("cpu", torch.bfloat16)
    finally:
        graphs.on_host(partial(setattr, matmul, "fp32_precision", "bf16"))
