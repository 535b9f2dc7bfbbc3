"""Each method's own settings, and the table of methods."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from mrfil_ray.errors import UserError
from mrfil_ray.settings.parsing import suggest, validated
from mrfil_ray.settings.run import Amount, Count, Layers, RunSettings, Share

Rate = Annotated[float, Field(gt=0, le=1)]


class CloningSettings(RunSettings):
    """Behaviour cloning."""

    bc_updates: PositiveInt | None = None
    """Gradient steps of cloning. Default: a quarter of the transitions, from 1,500 to 20,000."""
    initial_log_std: float = -2.5
    """Log standard deviation of the exploration noise after cloning."""


class DiscountSettings(RunSettings):
    """Reinforcement learning."""

    gamma: Share = 0.97
    """Discount factor. For `mrfil`, 0.95 to 0.99 by how far a demonstrated step moves."""
    batch_size: Annotated[int, Field(ge=8, le=65536)] = 128
    """Rows per update."""
    actor_lr: Rate = 3e-4
    """Learning rate of the actor."""


class OffPolicySettings(DiscountSettings):
    """The shared SAC learner."""

    updates_per_step: Annotated[float, Field(gt=0, le=100)] = 1.0
    """Critic updates per environment step."""
    actor_every: PositiveInt = 2
    """Critic updates per update of the actor and the target."""
    critic_lr: Rate = 1e-3
    """Learning rate of the critics."""
    actor_optimiser: Literal["adam", "soap"] = "adam"
    """SOAP costs more per update, and gets far more from one."""
    critic_activation: Literal["relu", "silu"] = "relu"
    """SiLU gives the critics smooth slopes."""
    actor_clip: PositiveFloat | None = 1.0
    """Longest gradient of the actor."""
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
    """The BC policy's weight starts at five times `tau`, and is halved by this step. 0: `tau`."""


class MRFILSettings(SupervisedSettings):
    """MRFIL."""

    reward: Literal["graded", "binary", "constant", "adversarial"] = "graded"
    """1 / (1 + (variance / Th)^0.7); 1 at or below Th, else 0; for ablations, 0.5 or SAM's."""
    threshold_quantile: Annotated[float, Field(ge=0, le=1)] = 0.5
    """Th as a quantile of the variance on held-out demonstrations."""
    threshold: PositiveFloat | None = None
    """Th as an absolute variance, in place of the quantile."""
    held_out_share: Share = 0.3
    """The share of the demonstrations that sets Th rather than fitting the ensemble."""
    ensemble_size: Annotated[int, Field(ge=2, le=64)] = 5
    """Dynamics models in the reward's ensemble."""
    ensemble_hidden: Layers = [64, 64, 64]
    """Their layer sizes."""
    ensemble_updates: PositiveInt | None = None
    """Their gradient steps. Default: as for `bc_updates`."""
    ensemble_discord: Amount = 0.01
    """Weight of the loss that parts them in the empty space between demonstrated states."""
    balanced_variance: bool = True
    """Measure each column's variance against its own on the demonstrations."""
    bc_hold: Amount = 6.0
    """Weight over `tau` of BC's policy on demonstrated states, once the reward is the expert's."""
    sensor_noise: list[Amount] | None = None
    """Each observed column's white noise, to be smoothed out. `mrfil`: that of `state_noise`."""
    model_hidden: Layers = [96, 96, 96, 96]
    """Layer sizes of m0."""
    model_updates: PositiveInt | None = None
    """Gradient steps of m0 on the demonstrations. Default: two fifths of that of `bc_updates`."""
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
    online_model: bool = True
    """Refit m0 on real steps and keep branching during the online phase."""
    model_updates_per_step: Annotated[float, Field(gt=0, le=100)] = 0.7
    """Gradient steps of m0 per environment step."""
    full_effort_steps: Count = 5000
    """After this, updates per step fade: to a tenth, or up to half while behind. 0: level."""
    model_horizon: Annotated[int, Field(ge=0, le=100)] = 10
    """Steps of m0 that the actor's gradient runs through."""
    branches: Annotated[int, Field(ge=3, le=65536)] = 64
    """How many such branches an update makes."""

    @property
    def adversary(self) -> "DiscriminatorSettings | None":
        """SAM's defaults, where its reward is asked for."""
        return DiscriminatorSettings() if self.reward == "adversarial" else None


class DiscriminatorSettings(DiscountSettings):
    """The discriminator."""

    discriminator_hidden: Layers = [64]
    """Its layer sizes."""
    discriminator_lr: Rate = 5e-4
    """Its learning rate."""
    gradient_penalty: Amount = 10.0
    """Weight of the penalty on its slope between expert and learner."""
    expert_label: Annotated[float, Field(gt=0.5, le=1)] = 1.0
    """The label of demonstrations. Below 1 is one-sided smoothing."""
    discriminator_updates_per_step: Annotated[float, Field(gt=0, le=100)] = 0.5
    """Its updates per environment step."""
    absorbing: bool = False
    """Learn a reward for the state after termination, as DAC does. On if that is success."""
    observations_only: bool = False
    """Judge (state, next state) rather than (state, action). On if there are no actions."""


class SAMSettings(SupervisedSettings, DiscriminatorSettings):
    """SAM."""

    n_step: Annotated[int, Field(ge=1, le=100)] = 2
    """Steps of the second critic target, beside the one-step target."""
    demo_share: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The share of each batch that is demonstrated."""


class GAILSettings(DiscriminatorSettings):
    """GAIL."""

    ppo_epochs: PositiveInt = 10
    """Passes over each rollout."""
    ppo_clip: PositiveFloat = 0.2
    """PPO's clipping range."""
    gae_lambda: Rate = 0.95
    """Lambda of the advantage estimate."""


class DAggerSettings(CloningSettings):
    """DAgger."""

    expert: str | None = None
    """The policy that labels states: ONNX, a run, an SB3 zip or `module:function`."""
    beta_steps: Count = 2000
    """Steps over which the expert's share of the actions falls from 1 to 0."""
    refit_updates: PositiveInt = 500
    """Gradient steps on all the labels after each round."""


class FAILSettings(RunSettings):
    """FAIL."""

    horizon: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """Time steps, each with its own policy. Default: the longest demonstration."""
    game_updates: PositiveInt = 20
    """Descent steps on the kernel IPM per time step."""
    game_lr: Rate = 3e-4
    """Their learning rate."""
    exploring_std: PositiveFloat = 0.3
    """Noise of the one exploratory action, with actions in [-1, 1]."""
    policy_std: PositiveFloat = 0.3
    """Width of the policy's density in the importance weights."""
    bandwidth_quantile: Share = 0.3
    """The kernel's bandwidth, as a quantile of distances between states."""
    min_rollouts: PositiveInt = 100
    """The fewest roll-ins per time step that the budget must allow."""


class MobILESettings(OffPolicySettings):
    """MobILE."""

    ensemble_size: Annotated[int, Field(ge=2, le=64)] = 3
    """Dynamics models."""
    model_hidden: Layers = [128, 128]
    """Their layer sizes."""
    model_updates_per_step: Annotated[float, Field(gt=0, le=100)] = 0.25
    """Their gradient steps per environment step."""
    branch_length: PositiveInt = 5
    """Steps in a model rollout."""
    real_share: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The share of each batch that is real rather than imagined."""
    features: PositiveInt = 512
    """Random Fourier features of the discriminator."""
    bandwidth_quantile: Share = 0.3
    """The kernel's bandwidth, as a quantile of distances between demonstrated states."""
    memory_steps: PositiveInt = 20_000
    """How many of the newest steps stand for the learner in the discriminator."""
    bonus: Annotated[float, Field(ge=0, lt=1)] = 0.02
    """Weight of the optimism bonus against the discriminator."""


@dataclass(frozen=True)
class Method:
    settings: type[RunSettings]
    config: str
    """The name of its RLlib config in `mrfil_ray.algorithms`."""
    learns_from: Literal["actions", "observations", "reward", "labels"]
    """The least that it needs."""
    defaults: dict[str, Any] = field(default_factory=dict)
    adapts: bool = False
    """Whether `gamma` and `sensor_noise`, unless given, follow the demonstrations."""


FROM_SCRATCH = {"steps": 100_000, "max_log_std": 2.0}
METHODS = {
    "mrfil": Method(
        MRFILSettings,
        "MRFILConfig",
        "actions",
        {
            "batch_size": 96,
            "actor_every": 1,
            "actor_optimiser": "soap",
            "critic_activation": "silu",
            "target_rate": 0.05,
            "policy_averaging": 0.003,
            "alpha": 0.005,
            "bc_trust_steps": 800,
        },
        adapts=True,
    ),
    "mrfil-paper": Method(
        MRFILSettings,
        "MRFILConfig",
        "actions",
        {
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
        },
    ),
    "bc": Method(CloningSettings, "BCConfig", "actions", {"steps": 0}),
    "sac": Method(
        SACSettings,
        "SACExpertConfig",
        "reward",
        FROM_SCRATCH
        | {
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
        },
    ),
    "sam": Method(
        SAMSettings,
        "SAMConfig",
        "observations",
        FROM_SCRATCH | {"bc_start": False, "tau": 0.0, "alpha": 0.01},
    ),
    "sam-bc": Method(
        SAMSettings,
        "SAMConfig",
        "actions",
        {"actor_optimiser": "soap", "tau": 5.0, "bc_trust_steps": 800, "alpha": 0.005},
    ),
    "gail": Method(
        GAILSettings,
        "GAILConfig",
        "observations",
        {
            "steps": 1_000_000,
            "round_steps": 2500,
            "report_every": 2500,
            "hidden": [64, 64],
            "gamma": 0.99,
            "batch_size": 250,
            "discriminator_updates_per_step": 0.02,
            "discriminator_lr": 1e-3,
            "gradient_penalty": 1.0,
        },
    ),
    "dagger": Method(
        DAggerSettings,
        "DAggerConfig",
        "labels",
        {"steps": 50_000, "round_steps": 500, "report_every": 500},
    ),
    "fail": Method(
        FAILSettings,
        "FAILConfig",
        "observations",
        {"steps": 400_000, "round_steps": 2500, "report_every": 2500, "hidden": [64]},
    ),
    "mobile": Method(
        MobILESettings,
        "MobILEConfig",
        "observations",
        FROM_SCRATCH
        | {
            "round_steps": 250,
            "updates_per_step": 0.5,
            "alpha": 0.01,
            "policy_averaging": 0.004,
        },
    ),
}


def method(algo: object) -> Method:
    if not isinstance(algo, str) or algo not in METHODS:
        raise UserError(f"Unknown method '{algo}'. {suggest(str(algo), METHODS)}")
    return METHODS[algo]


def check_names(names: Iterable[str], algo: str) -> None:
    fields = method(algo).settings.model_fields
    for name in names:
        if name in fields:
            continue
        if owners := [key for key, m in METHODS.items() if name in m.settings.model_fields]:
            raise UserError(f"'{name}' is a setting of {', '.join(owners)}, not of {algo}.")
        raise UserError(f"Unknown setting '{name}'. {suggest(name, fields)}")


def resolve(given: Mapping[str, Any]) -> RunSettings:
    """The method's defaults, overridden by `given`."""
    algo = given.get("algo", "mrfil")
    check_names(given, algo)
    settings = validated(METHODS[algo].settings, {**METHODS[algo].defaults, **given})
    if algo == "bc":  # It takes no step, whatever budget the methods beside it are given.
        settings = settings.model_copy(update={"steps": 0})
    if (settings.expert_return is None) != (settings.random_return is None):
        raise UserError("A score needs both expert_return and random_return.")
    if settings.expert_return is not None and settings.expert_return == settings.random_return:
        raise UserError("expert_return and random_return must differ.")
    return settings
