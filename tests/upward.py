"""A user's own reward, as docs/contributing.md describes one."""

from mrfil_ray.rewards.reward import Reward


class Upward(Reward):
    """Pays for a large first action."""

    def forward(self, batch):
        return (1 + batch.action[:, 0]) / 2
