"""Each reward's settings. They load without torch."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt
from pydantic_core import PydanticCustomError

from mrfil_ray.nets.settings import BatchSize, Fraction, PerStep, Rate
from mrfil_ray.settings.base import Amount, Layers, Share
from mrfil_ray.settings.run import RunSettings

ENSEMBLE_REWARDS = ("graded", "binary")


def reward_name(name: str) -> str:
    known = (*ENSEMBLE_REWARDS, "constant", "adversarial")
    if name not in known and not re.fullmatch(r"[\w.]+:\w+", name):
        choices = {"choices": ", ".join(known)}
        raise PydanticCustomError("reward", "choose from {choices}, or give module:name", choices)
    return name


class EnsembleSettings(RunSettings):
    """MRFIL's reward."""

    reward: Annotated[str, AfterValidator(reward_name)] = "graded"
    """`graded`, `binary` (1 up to Th, else 0), `constant`, `adversarial` or your `module:Class`."""
    reward_exponent: PositiveFloat = 0.7
    """The p of the graded reward, 1 / (1 + (variance / Th)^p)."""
    threshold_quantile: Fraction = 0.5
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
    ensemble_lr: Rate = 2e-3
    """Their learning rate."""
    ensemble_discord: Amount = 0.01
    """Weight of the loss that makes them disagree in the gaps between demonstrated states."""
    balanced_variance: bool = True
    """Measure each column's variance against its own on the demonstrations."""
    progress: bool = True
    """In a directed task, pay only for steps that go the way that the demonstrator went."""


class DiscriminatorSettings(RunSettings):
    """The discriminator."""

    discriminator_hidden: Layers = [64]
    """Its layer sizes."""
    discriminator_lr: Rate = 5e-4
    """Its learning rate."""
    discriminator_batch_size: BatchSize = 128
    """The learner's rows in each of its updates, beside as many of the expert's."""
    gradient_penalty: Amount = 10.0
    """Weight of the penalty on its gradient between expert and learner."""
    expert_label: Annotated[float, Field(gt=0.5, le=1)] = 1.0
    """The label of demonstrations. Below 1 is one-sided smoothing."""
    discriminator_updates_per_step: PerStep = 0.5
    """Its updates per environment step."""
    absorbing: bool = False
    """Learn a reward for the state after termination, as DAC does. Default: if that is success."""
    observations_only: bool = False
    """Judge (state, next state) rather than (state, action). Default: if there are no actions."""


class KernelSettings(RunSettings):
    """MobILE's discriminator."""

    features: PositiveInt = 512
    """Its random Fourier features."""
    bandwidth_quantile: Share = 0.3
    """The kernel's bandwidth, as a quantile of distances between demonstrated states."""
    memory_steps: PositiveInt = 20_000
    """How many of the newest steps stand for the learner."""
    ridge: PositiveFloat = 0.02
    """The regularisation of its least-squares fit."""
