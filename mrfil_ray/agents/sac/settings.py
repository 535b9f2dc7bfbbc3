from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from mrfil_ray.agents.bc.settings import CloningSettings
from mrfil_ray.agents.settings import FROM_SCRATCH, DiscountSettings
from mrfil_ray.nets.settings import OptimiserSettings, PerStep, Rate
from mrfil_ray.settings.base import Amount, Count


class OffPolicySettings(DiscountSettings, OptimiserSettings):
    """The shared SAC learner."""

    updates_per_step: PerStep = 1.0
    """Critic updates per environment step."""
    actor_every: PositiveInt = 2
    """Critic updates per update of the actor and the target."""
    critic_lr: Rate = 1e-3
    """Learning rate of the critics."""
    actor_optimiser: Literal["adam", "soap"] = "adam"
    """SOAP costs more per update, and gets far more from one."""
    critic_activation: Literal["relu", "silu"] = "relu"
    """SiLU gives the critics smooth gradients."""
    actor_clip: PositiveFloat | None = 1.0
    """The largest norm of the actor's gradient."""
    critic_layer_norm: bool = True
    """Layer normalisation in the critics."""
    target_rate: Rate = 0.02
    """How fast the target critics follow."""
    policy_averaging: Rate = 0.004
    """How fast the exported policy follows the actor. 1 exports the actor itself."""
    alpha: PositiveFloat = 0.002
    """SAC's temperature, or its first value if tuned."""
    tune_alpha: bool = False
    """Tune the temperature towards an entropy of minus the number of actions."""
    entropy_in_target: bool = False
    """Count entropy in the critics' target, as standard SAC does."""
    replay_size: PositiveInt = 1_000_000
    """The most real steps kept to learn from."""


class SACSettings(OffPolicySettings):
    """SAC on the environment's reward."""

    warmup_steps: Annotated[int, Field(ge=2)] = 1000
    """Steps of uniform random actions before learning starts."""


class SupervisedSettings(OffPolicySettings, CloningSettings):
    """The supervised term."""

    bc_start: bool = True
    """Start from behaviour cloning."""
    tau: Amount = 1.0
    """Weight of the supervised term, with actions measured by their demonstrated spread."""
    supervised_target: Literal["demos", "bc", "both"] = "both"
    """Recorded actions on demonstrated states, the BC policy on visited states, or both."""
    bc_trust_steps: Count = 0
    """The step by which the weight of BC's policy has halved. 0 keeps that weight at `tau`."""
    bc_trust: Amount = 5.0
    """That weight at the first step, as a multiple of `tau`, where `bc_trust_steps` is set."""


SAC_DEFAULTS = FROM_SCRATCH | {
    "hidden": [256, 256],
    "batch_size": 256,
    "gamma": 0.99,
    "actor_every": 1,
    "critic_lr": 3e-4,
    "actor_clip": None,
    "critic_layer_norm": False,
    "target_rate": 0.005,
    "policy_averaging": 1.0,
    "alpha": 1.0,
    "tune_alpha": True,
    "entropy_in_target": True,
}
