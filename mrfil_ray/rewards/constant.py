"""The same reward for every step, as an ablation: it teaches only not to fall."""

import torch
from torch import Tensor

from mrfil_ray.data.batch import Batch
from mrfil_ray.rewards.reward import Reward


class ConstantReward(Reward):
    def forward(self, batch: Batch) -> Tensor:
        return torch.full_like(batch.terminal, 0.5)
