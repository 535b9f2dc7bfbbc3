from pydantic import PositiveFloat, PositiveInt

from mrfil_ray.agents.settings import DiscountSettings
from mrfil_ray.nets.settings import Rate
from mrfil_ray.rewards.settings import DiscriminatorSettings


class GAILSettings(DiscriminatorSettings, DiscountSettings):
    """GAIL."""

    ppo_epochs: PositiveInt = 10
    """Passes over each rollout."""
    ppo_clip: PositiveFloat = 0.2
    """PPO's clipping range."""
    gae_lambda: Rate = 0.95
    """Lambda of the advantage estimate."""


GAIL_DEFAULTS = {
    "steps": 1_000_000,
    "round_steps": 2500,
    "report_every": 2500,
    "hidden": [64, 64],
    "gamma": 0.99,
    "batch_size": 250,
    "discriminator_updates_per_step": 0.02,
    "discriminator_lr": 1e-3,
    "discriminator_batch_size": 256,
    "gradient_penalty": 1.0,
}
