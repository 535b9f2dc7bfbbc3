"""What the settings of several methods share."""

from mrfil_ray.nets.settings import BatchSize, Rate
from mrfil_ray.settings.base import Share
from mrfil_ray.settings.run import RunSettings

FROM_SCRATCH = {"steps": 100_000, "max_log_std": 2.0}
"""Defaults of the methods that start from no clone."""


class DiscountSettings(RunSettings):
    """Reinforcement learning."""

    gamma: Share = 0.97
    """Discount factor."""
    batch_size: BatchSize = 128
    """Rows per update."""
    actor_lr: Rate = 3e-4
    """Learning rate of the actor."""
