"""GAIL's side of learning. The policy's updates are RLlib's PPO."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from mrfil_ray.agents.agent import Agent
from mrfil_ray.agents.descent import Metrics
from mrfil_ray.agents.discriminator import Discriminator
from mrfil_ray.agents.networks import Actor
from mrfil_ray.agents.replay import Batch, Steps
from mrfil_ray.agents.units import Units

if TYPE_CHECKING:
    from mrfil_ray.agents.methods import GAILSettings


class GAIL(Agent):
    settings: GAILSettings
    reward_scale: Tensor

    def __init__(self, settings: GAILSettings, units: Units, actor: Actor, demos: Steps) -> None:
        super().__init__(settings, units, actor, demos)
        self.discriminator = Discriminator(settings, units, demos)
        self.register_buffer("reward_scale", torch.tensor(0.0))

    def remember(self, steps: Steps, signal: np.ndarray | None) -> None:
        self.rollout = self.units.batch(steps)

    def learn(self, count: int) -> Metrics:
        for _ in range(math.ceil(count * self.settings.discriminator_updates_per_step)):
            rows = torch.randint(count, (256,), device=self.rollout.s.device)
            self.discriminator.update(Batch(*(column[rows] for column in self.rollout)), self.tally)
        mean = self.discriminator(self.rollout).mean()
        self.reward_scale.lerp_(mean, 0.1 if self.reward_scale else 1.0)
        self.tally.add(reward=mean)
        return self.tally.take()

    def rewards(self) -> np.ndarray:
        """For the newest rollout, scaled so that values stay near 1."""
        scale = (1 - self.settings.gamma) / (self.reward_scale + 1e-8)
        return np.asarray((self.discriminator(self.rollout) * scale).cpu().numpy())
