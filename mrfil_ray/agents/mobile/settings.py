from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from mrfil_ray.agents.sac.settings import OffPolicySettings
from mrfil_ray.agents.settings import FROM_SCRATCH
from mrfil_ray.nets.settings import Fraction, PerStep, Rate
from mrfil_ray.rewards.settings import KernelSettings
from mrfil_ray.settings.base import Layers


class MobILESettings(KernelSettings, OffPolicySettings):
    """MobILE."""

    ensemble_size: Annotated[int, Field(ge=2, le=64)] = 3
    """Dynamics models."""
    model_hidden: Layers = [128, 128]
    """Their layer sizes."""
    model_lr: Rate = 2e-3
    """Their learning rate."""
    model_updates_per_step: PerStep = 0.25
    """Their gradient steps per environment step."""
    terminal_weight: PositiveFloat = 10.0
    """How many times as often as other steps they are fitted to terminal ones."""
    branch_length: PositiveInt = 5
    """Steps in a model rollout."""
    real_share: Fraction = 0.5
    """The share of each batch that is real rather than imagined."""
    bonus: Annotated[float, Field(ge=0, lt=1)] = 0.02
    """Weight of the optimism bonus against the discriminator."""


MOBILE_DEFAULTS = FROM_SCRATCH | {"round_steps": 250, "updates_per_step": 0.5, "alpha": 0.01}
