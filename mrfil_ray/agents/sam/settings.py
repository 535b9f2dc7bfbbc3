from typing import Annotated

from pydantic import Field

from mrfil_ray.agents.sac.settings import SupervisedSettings
from mrfil_ray.agents.settings import FROM_SCRATCH
from mrfil_ray.rewards.settings import DiscriminatorSettings


class SAMSettings(DiscriminatorSettings, SupervisedSettings):
    """SAM."""

    n_step: Annotated[int, Field(ge=1, le=100)] = 2
    """Steps of the second critic target, beside the one-step target."""
    demo_share: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The share of each batch that is demonstrated."""


SAM_DEFAULTS = FROM_SCRATCH | {"bc_start": False, "tau": 0.0, "alpha": 0.01}
SAM_BC_DEFAULTS = {"actor_optimiser": "soap", "tau": 5.0, "bc_trust_steps": 800, "alpha": 0.005}
