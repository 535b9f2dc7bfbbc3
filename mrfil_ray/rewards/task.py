"""The environment's own reward."""

from torch import Tensor

from mrfil_ray.data.batch import Batch
from mrfil_ray.rewards.reward import Reward


class TaskReward(Reward):
    """For real steps that were stored with it. No model predicts it."""

    def forward(self, batch: Batch) -> Tensor:
        return batch.known_reward
