"""Whether the learner runs on a GPU. One that is counted may still be unable to compute."""

import logging

import ray
import torch

from mrfil_ray.errors import UserError


def uses_gpu(device: str, index: int = 0) -> bool:
    """`auto` falls back on the CPU, and warns if that leaves a GPU unused. `cuda` raises."""
    if device == "cpu":
        return False
    if not torch.cuda.device_count():
        problem, warn = "torch sees no GPU", False
    elif not may_use_gpu():  # Not even tried, as a CUDA context would take memory from others.
        problem, warn = "the trial reserves no GPU, as learners(num_gpus_per_learner=1) does", False
    elif error := failure_on(index):
        problem, warn = f"torch {torch.__version__} cannot compute on the GPU ({error})", True
    else:
        return True
    if device == "cuda":
        raise UserError(f"device is cuda, but {problem}. Give --set device=auto to use the CPU.")
    if warn:
        logging.getLogger(__name__).warning(f"Learning on the CPU: {problem}.")
    return False


def may_use_gpu() -> bool:
    """A worker of Ray sees every GPU, but RLlib gives it only one that it has reserved."""
    in_worker = ray.is_initialized() and ray.get_runtime_context().worker.mode == ray.WORKER_MODE
    return not in_worker or bool(ray.get_gpu_ids())


def failure_on(index: int) -> str | None:
    """Runs torch's own kernels and cuBLAS, either of which a build may lack for an older card."""
    try:
        ones = torch.ones(2, 2, device=f"cuda:{index}")
        (ones @ ones).sum().item()
    except Exception as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None
