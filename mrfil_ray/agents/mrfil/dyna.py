"""MRFIL with `model_horizon=0`: the paper's update, on stored rollouts of a refitted model."""

from torch import Tensor

from mrfil_ray.agents.mrfil.extended import ExtendedMRFIL, demos_last
from mrfil_ray.agents.returns import Backup
from mrfil_ray.data.sampler import Sampler
from mrfil_ray.nets.metrics import Metrics


class DynaMRFIL(ExtendedMRFIL):
    def begin_round(self, new_steps: int) -> Metrics:
        metrics = super().begin_round(new_steps)
        self.imagine(self.starts(8 * new_steps), length=5)
        self.imagine(self.starts(4 * new_steps), length=1, noise=self.settings.exploration_noise)
        return metrics

    def starts(self, count: int) -> Tensor:
        """Half visited states, and half demonstrated ones."""
        obs = self.demos.sample(count).obs
        obs[: count // 2] = self.replay.sample(count // 2).obs
        return obs

    def backups(self, count: int) -> Backup:
        sampler = Sampler({self.demos: 1, self.replay: 2, self.imagined: 5}, self.reward.relabel)
        return self.backup(demos_last(sampler, count, self.settings.batch_size))
