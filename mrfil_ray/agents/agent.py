"""What every method's learning has in common."""

from collections.abc import Callable
from typing import Any

from torch import nn

from mrfil_ray.data.episodes import Episodes
from mrfil_ray.nets.metrics import Metrics, Progress
from mrfil_ray.nets.mixing import Demos
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.settings import RunSettings

Phase = Callable[[Progress], Metrics]


class Agent(nn.Module):
    """Learns a policy from demonstrations and from the real steps that it is handed.

    A checkpoint holds its parameters and buffers. Real steps are handed over again instead.
    """

    def __init__(
        self, settings: RunSettings, normaliser: Normaliser, actor: Any, demos: Episodes
    ) -> None:
        super().__init__()
        self.settings, self.normaliser = settings, normaliser
        self.demos = Demos(demos, normaliser)
        self.actor = actor
        """The one that is trained, and that explores."""
        self.exported_actor = actor
        """The one that is evaluated and exported."""

    def phases(self) -> dict[str, Phase]:
        """The learning that comes before the first step, in order."""
        return {}

    def remember(self, steps: Episodes) -> None:
        """Keep real steps."""

    def learn(self, new_steps: int) -> Metrics:
        """Make the updates that the newest real steps have earned."""
        return {}

    def is_lost(self) -> bool:
        """Whether the episode under way has nothing more to teach."""
        return False

    def go_on_from_actor(self) -> None:
        """The actor has been taught an earlier run's policy."""
        self.exported_actor.load_state_dict(self.actor.state_dict())
