"""MobILE's reward: a discriminator that is linear in an RBF kernel's random features."""

import math

import torch
from torch import Tensor

from mrfil_ray.data.batch import Batch
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.data.stores import ReplayBuffer
from mrfil_ray.nets.metrics import Metrics, to_metrics
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.rewards.reward import Reward
from mrfil_ray.rewards.settings import KernelSettings

SAMPLE = 2000
"""States of the expert, and of the learner, that the discriminator is fitted to in a round."""


class KernelReward(Reward):
    """Minus MobILE's cost, shifted to be positive. It judges the next state alone."""

    settings: KernelSettings
    frequencies: Tensor
    shifts: Tensor
    expert_mean: Tensor

    def __init__(self, settings: KernelSettings, normaliser: Normaliser, demos: Episodes) -> None:
        super().__init__(settings, normaliser, demos)
        self.register_buffer("frequencies", torch.zeros(normaliser.obs_size, settings.features))
        self.register_buffer("shifts", torch.zeros(settings.features))
        self.register_buffer("expert_mean", torch.zeros(settings.features))
        self.witness = torch.zeros(settings.features)

    def fit(self) -> None:
        expert = self.demos.sample(4 * SAMPLE).next_obs
        width = bandwidth(expert, self.settings.bandwidth_quantile)
        self.frequencies.copy_(torch.randn_like(self.frequencies) / width)
        self.shifts.copy_(2 * math.pi * torch.rand_like(self.shifts))
        self.expert_mean.copy_(self.features(expert).mean(0))

    def features(self, obs: Tensor) -> Tensor:
        scale = math.sqrt(2 / len(self.shifts))
        return torch.addmm(self.shifts, obs, self.frequencies).cos() * scale

    def update(self, replay: ReplayBuffer, new_steps: int) -> Metrics:
        """Find the function of bounded second moment that best tells the two apart.

        It is the least-squares fit of 1 on the expert's states and 0 on the learner's, so it is
        as sharp where the two nearly meet as elsewhere, and pays nothing where neither has been.
        """
        visited = replay.newest(self.settings.memory_steps).next_obs
        learner = self.features(visited[:: math.ceil(len(visited) / SAMPLE)])
        expert = self.features(self.demos.sample(SAMPLE).next_obs)
        moment = expert.T @ expert / len(expert) + learner.T @ learner / len(learner)
        moment.diagonal().add_(self.settings.ridge / len(moment))
        self.witness = torch.linalg.solve(moment, expert.mean(0))
        return to_metrics(ipm=(self.expert_mean - learner.mean(0)) @ self.witness)

    def forward(self, batch: Batch) -> Tensor:
        return (0.1 + self.features(batch.next_obs) @ self.witness).clamp(0, 1.5)


def bandwidth(points: Tensor, quantile: float) -> Tensor:
    """A quantile of the distances between distinct points."""
    distances = torch.pdist(points[:SAMPLE])
    apart = distances[distances > 0]
    return apart.quantile(quantile) if len(apart) else points.new_ones(())
