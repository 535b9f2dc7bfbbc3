"""A module's whole state as plain arrays, which is how checkpoints hold it."""

import numpy as np
import torch
from torch import Tensor, nn

from mrfil_ray.errors import RunError

Arrays = dict[str, np.ndarray]


def distinct_tensors(module: nn.Module) -> dict[str, Tensor]:
    """A part that several others share, such as the normaliser, goes by its first name."""
    first: dict[int, tuple[str, Tensor]] = {}
    for name, tensor in module.state_dict(keep_vars=True).items():
        first.setdefault(id(tensor), (name, tensor.detach()))
    return dict(first.values())


def to_arrays(module: nn.Module) -> Arrays:
    tensors = distinct_tensors(module)
    for name, tensor in tensors.items():
        if not tensor.isfinite().all():
            raise RunError(f"Learning diverged: {name} is not finite. Lower the rates.")
    return {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}


def load_arrays(module: nn.Module, arrays: Arrays) -> None:
    tensors = {name: torch.tensor(array) for name, array in arrays.items()}
    unknown = module.load_state_dict(tensors, strict=False).unexpected_keys
    if misfits := [*unknown, *sorted(distinct_tensors(module).keys() - arrays.keys())]:
        raise RunError(f"The checkpoint and this method's networks differ in {misfits[0]}.")
