from typing import Annotated

from pydantic import Field, PositiveInt

from mrfil_ray.agents.sac.settings import SupervisedSettings
from mrfil_ray.nets.settings import BatchSize, Fraction, ModelSettings, PerStep, Rate
from mrfil_ray.rewards.settings import ENSEMBLE_REWARDS, EnsembleSettings
from mrfil_ray.settings.base import Amount, Count


class PaperSettings(ModelSettings, EnsembleSettings, SupervisedSettings):
    """MRFIL as in the paper."""

    mbsr_updates: Count = 200
    """SAC updates in MBSR pre-training."""
    mbsr_trains_actor: bool = False
    """Let MBSR pre-training move the actor, not only the critics."""
    exploration_length: PositiveInt = 2
    """Steps in an exploration branch of pre-training."""
    exploration_noise: Amount = 0.3
    """Noise added to actions in exploration branches."""
    exploitation_length: PositiveInt = 10
    """Steps in an exploitation branch of pre-training."""
    finish_multiple: Amount = 4.0
    """A successful termination earns this multiple of the last reward, up to 1, for ever."""
    standing_steps: PositiveInt = 1000
    """How many of the newest steps `standing` is measured on."""


class MRFILSettings(PaperSettings):
    """What the default adds to the paper."""

    bc_hold: Amount = 6.0
    """Weight over `tau` of BC's policy on demonstrated states, once the reward is the expert's."""
    opening_hold: Amount = 0.0
    """Weight over `tau` of the demonstrations' first ten actions. 1 on a gait."""
    anchor_hold: Amount = 0.0
    """Weight over `tau` of the policy's own slow average, while it does not fall. 8 on a gait."""
    sensor_noise: list[Amount] | None = None
    """Each observed column's white noise, to be smoothed out. `mrfil` estimates it."""
    online_model: bool = True
    """Refit m0 on real steps and keep branching during the online phase."""
    model_updates_per_step: PerStep = 0.7
    """Gradient steps of m0 per environment step."""
    model_batch_size: BatchSize = 256
    """Rows in each of those."""
    model_demo_share: Fraction = 0.3
    """The share of those rows that is demonstrated."""
    full_effort_steps: Count = 5000
    """The step after which fewer updates are made per step. 0 keeps the rate constant."""
    min_update_share: Rate = 0.1
    """The share of the updates that is still made long after that, at the expert's standing."""
    max_update_share: Rate = 0.5
    """The share that is still made if the standing is poor."""
    actor_lr_fading: Amount = 0.5
    """The actor's rate fades with this power of that share."""
    give_up_steps: Count = 0
    """An episode is cut after this many steps far outside the demonstrations. 50 on a gait."""
    model_horizon: Annotated[int, Field(ge=0, le=100)] = 10
    """Steps of m0 that the actor's gradient runs through. With 0, the rest below has no effect."""
    branches: Annotated[int, Field(ge=3, le=65536)] = 64
    """How many such rollouts an update makes."""
    start_noise: Amount = 0.1
    """Noise on a rollout's first state and on held openings, to practise recovering."""
    opening_steps: PositiveInt = 25
    """Unless the task is directed, rollouts also start within these first steps of episodes."""
    lost_reward: Amount = 0.08
    """Later rollouts go on from where one ended only if its last reward was above this."""
    final_value_weight: Amount = 0.5
    """The weight that the actor gives to the critics' value at a rollout's end."""
    critic_input_noise: Amount = 0.1
    """Noise on the critics' inputs, which smooths the gradients that the actor follows."""
    td_lambda: Fraction = 0.9
    """Lambda of the real steps' returns that the critics are fitted to."""
    reward_every: PositiveInt = 1
    """One in this many steps of a rollout is scored. Default: 2, or 1 in a directed task."""
    tracking: Amount = 0.0
    """Weight of a rollout's distance from the demonstrator's way: 1, or 2.5 if directed."""
    task_reward: Amount = 0.0
    """The weight with which the environment's own reward is added, to get past the demonstrator."""

    @property
    def as_in_paper(self) -> bool:
        """Whether every addition that is declared here is off."""
        additions = self.bc_hold, self.sensor_noise, self.online_model, self.full_effort_steps
        more = self.model_horizon, self.give_up_steps, self.opening_hold, self.anchor_hold
        return self.reward in ENSEMBLE_REWARDS and not any((*additions, *more))


GAMMA_RANGE = 0.95, 0.99
"""Within which the default's `gamma` follows the demonstrations."""
GIVE_UP_STEPS = 50
MRFIL_DEFAULTS = {
    "batch_size": 96,
    "actor_every": 1,
    "actor_optimiser": "soap",
    "critic_activation": "silu",
    "target_rate": 0.05,
    "policy_averaging": 0.003,
    "alpha": 0.005,
    "bc_trust_steps": 800,
}
UNDIRECTED_DEFAULTS = {
    "updates_per_step": 0.6,
    "model_updates_per_step": 1.0,
    "actor_lr": 1.4e-3,
    "actor_lr_fading": 1.0,
    "policy_averaging": 0.015,
    "mbsr_updates": 100,
    "full_effort_steps": 3000,
    "min_update_share": 0.2,
    "tau": 2.0,
    "bc_hold": 1.0,
    "opening_hold": 1.0,
    "anchor_hold": 8.0,
    "reward_every": 2,
}
DIRECTED_DEFAULTS = {
    "updates_per_step": 0.25,
    "model_updates_per_step": 0.35,
    "actor_lr": 5e-4,
    "policy_averaging": 0.012,
    "mbsr_updates": 100,
    "final_value_weight": 0.05,
}
"""Tracking gives a far clearer gradient than the critics do, so fewer updates go further."""
TASK_REWARD_DEFAULTS = {"min_update_share": 0.5}
"""Reaching the demonstrator's standing is then no reason to slow down."""
PAPER_DEFAULTS = {
    "reward": "binary",
    "threshold_quantile": 0.95,
    "supervised_target": "bc",
    "tau": 10.0,
    "mbsr_updates": 2000,
    "mbsr_trains_actor": True,
    "ensemble_hidden": [128, 128, 128],
    "ensemble_discord": 0.0,
    "balanced_variance": False,
    "bc_hold": 0.0,
    "online_model": False,
    "full_effort_steps": 0,
    "model_horizon": 0,
    "alpha": 0.01,
    "entropy_in_target": True,
    "initial_log_std": -2.0,
}
