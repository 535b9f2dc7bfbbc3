"""A model of the environment's own reward, for imagined steps."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mrfil_ray.data.batch import Batch
from mrfil_ray.nets.mlp import MLP
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.nets.optim import AdamW


class PredictedReward(nn.Module):
    """It sees the next state too, in which most rewards are simple."""

    scale: Tensor
    """The unit of the network's output: the rewards' root mean square, at its highest so far."""
    experience: Tensor
    """The real steps so far, each counted by the standing: a lost learner's teach little."""

    def __init__(self, normaliser: Normaliser) -> None:
        super().__init__()
        inputs = 2 * normaliser.obs_size + normaliser.action_size
        self.net = MLP([inputs, 64, 64, 1], activation=F.silu)
        self.optimiser = AdamW(self.net.parameters(), 3e-3, weight_decay=0.01)
        self.register_buffer("scale", torch.tensor(0.0))
        self.register_buffer("experience", torch.tensor(0.0))

    def standardised(self, batch: Batch) -> Tensor:
        return self.net(batch.obs, batch.action, batch.next_obs)[:, 0].float()

    def forward(self, batch: Batch) -> Tensor:
        return self.scale * self.standardised(batch)

    def update(self, batch: Batch) -> Tensor:
        assert batch.task_reward is not None
        size = batch.task_reward.square().mean().sqrt()
        risen = self.scale.lerp(size, 0.01).maximum(self.scale)
        self.scale.copy_(torch.where(self.scale > 0, risen, size))
        target = batch.task_reward / (self.scale + 1e-12)
        return self.optimiser.step(F.mse_loss(self.standardised(batch), target))
