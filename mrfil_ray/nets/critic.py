"""Twin action-value networks."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

from mrfil_ray.nets.mlp import MLP


class Critic(MLP):
    def __init__(
        self, input_size: int, hidden: Sequence[int], activation: str, layer_norm: bool
    ) -> None:
        super().__init__([input_size, *hidden, 1], 2, getattr(F, activation), layer_norm)

    def forward(self, *inputs: Tensor) -> Tensor:
        """Q(obs, action) by each twin, as [2, batch]. The two inputs may come joined."""
        return super().forward(*inputs)[..., 0]
