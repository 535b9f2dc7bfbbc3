import numpy as np
import torch
from torch import Tensor

from mrfil_ray.agents.agent import Agent
from mrfil_ray.agents.gail.settings import GAILSettings
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.data.stores import ReplayBuffer
from mrfil_ray.nets.actor import Actor
from mrfil_ray.nets.metrics import Metrics, to_metrics
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.rewards.discriminator import DiscriminatorReward


class GAIL(Agent):
    """Trains the discriminator on the newest rollout. The actor's updates are RLlib's PPO."""

    settings: GAILSettings
    reward_scale: Tensor
    """A running mean of the reward."""

    def __init__(
        self, settings: GAILSettings, normaliser: Normaliser, actor: Actor, demos: Episodes
    ) -> None:
        super().__init__(settings, normaliser, actor, demos)
        self.reward = DiscriminatorReward(settings, normaliser, demos)
        self.register_buffer("reward_scale", torch.tensor(0.0))

    def remember(self, steps: Episodes) -> None:
        with torch.device(self.reward_scale.device):
            self.rollout = ReplayBuffer(len(steps))
        self.rollout.add(self.normaliser.batch(steps), steps)

    def learn(self, new_steps: int) -> Metrics:
        metrics = self.reward.update(self.rollout, new_steps)
        mean = self.rewards().mean()
        self.reward_scale.lerp_(mean, 0.1 if self.reward_scale else 1.0)
        return metrics | to_metrics(reward=mean)

    def rewards(self) -> Tensor:
        batch = self.rollout.newest(len(self.rollout))
        return self.reward.relabel_with_finish(batch, self.settings.gamma).known_reward

    def scaled_rewards(self) -> np.ndarray:
        """For PPO, so that values stay near 1."""
        scale = (1 - self.settings.gamma) / (self.reward_scale + 1e-8)
        return np.asarray((self.rewards() * scale).cpu().numpy())
