"""The RBF kernel that FAIL and MobILE measure distributions with."""

import torch
from torch import Tensor


def bandwidth(points: Tensor, quantile: float) -> Tensor:
    """A quantile of the distances between distinct points."""
    distances = torch.pdist(points[:2000])
    apart = distances[distances > 0]
    return apart.quantile(quantile) if len(apart) else points.new_ones(())


def gram(points: Tensor, width: Tensor) -> Tensor:
    # In double precision: the squared distances come from a difference of large products.
    scaled = points.double() / width
    return (-0.5 * torch.cdist(scaled, scaled).square()).exp().float()
