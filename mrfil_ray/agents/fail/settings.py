from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from mrfil_ray.nets.settings import Rate
from mrfil_ray.settings.base import Share
from mrfil_ray.settings.run import RunSettings


class FAILSettings(RunSettings):
    """FAIL."""

    horizon: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """Time steps, each with its own policy. Default: the longest demonstration."""
    game_updates: PositiveInt = 20
    """Gradient steps on the kernel IPM per time step."""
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


FAIL_DEFAULTS = {"steps": 400_000, "round_steps": 2500, "report_every": 2500, "hidden": [64]}
