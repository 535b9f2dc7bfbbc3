from pydantic import PositiveInt

from mrfil_ray.agents.bc.settings import CloningSettings
from mrfil_ray.settings.base import Count


class DAggerSettings(CloningSettings):
    """DAgger."""

    expert: str | None = None
    """The policy that labels states: ONNX, a run, an SB3 zip or `module:function`."""
    beta_steps: Count = 2000
    """Steps over which the expert's share of the actions falls from 1 to 0."""
    refit_updates: PositiveInt = 500
    """Gradient steps on all the labels after each round."""


DAGGER_DEFAULTS = {"steps": 50_000, "round_steps": 500, "report_every": 500}
