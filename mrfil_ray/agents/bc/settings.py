from typing import Literal

from pydantic import PositiveInt

from mrfil_ray.nets.settings import OptimiserSettings, Rate
from mrfil_ray.settings.base import Amount


class CloningSettings(OptimiserSettings):
    """Behaviour cloning."""

    bc_updates: PositiveInt | None = None
    """Gradient steps of cloning and of a gait's course. Default: rows / 4, from 1,500 to 20,000."""
    bc_optimiser: Literal["soap", "adam"] = "soap"
    """Default: `adam` for a directed task's few episodes, which SOAP would fit too closely."""
    bc_lr: Rate = 3e-3
    """Its learning rate."""
    bc_weight_decay: Amount | None = None
    """Its weight decay. Default: 400 over the number of transitions, up to 2."""
    initial_log_std: float = -2.5
    """Log standard deviation of the exploration noise after cloning."""


BC_DEFAULTS = {"steps": 0}
MIXED_DEFAULTS = {"bc_optimiser": "adam", "bc_lr": 1e-2, "bc_weight_decay": 0.05}
"""For demonstrations that are few enough to be mixed."""
