"""What every method's learning has in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from mrfil_ray.agents.descent import Metrics, Progress, Tally
from mrfil_ray.agents.networks import Actor
from mrfil_ray.agents.replay import Steps
from mrfil_ray.agents.units import Units
from mrfil_ray.errors import RunError

if TYPE_CHECKING:
    from mrfil_ray.settings import RunSettings

Arrays = dict[str, np.ndarray]
Phase = Callable[[Progress], Metrics]


class Agent(nn.Module):
    """Learns a policy from demonstrations and from the real steps that it is handed.

    `actor` explores. `policy` is what is evaluated and exported.
    """

    def __init__(self, settings: RunSettings, units: Units, actor: Actor, demos: Steps) -> None:
        super().__init__()
        self.units, self.actor, self.demos, self.tally = units, actor, demos, Tally()
        self.settings, self.policy = settings, actor

    def phases(self) -> dict[str, Phase]:
        """The learning that comes before the first step, in order."""
        return {}

    def remember(self, steps: Steps, signal: np.ndarray | None) -> None:
        """Keep real steps. `signal` is what the method is told of each: a reward, or a label."""

    def learn(self, count: int) -> Metrics:
        """Make the updates that the newest `count` real steps have earned."""
        return {}

    def learn_all(self, count: int) -> Metrics:
        """As `learn`, for any number of steps, such as a whole long episode."""
        return self.learn(count)


def arrays(module: nn.Module) -> Arrays:
    """A copy of a module's whole state, as plain arrays."""
    state: dict[str, Tensor] = module.state_dict()
    for name, tensor in state.items():
        if not tensor.isfinite().all():
            raise RunError(f"Learning diverged: {name} is not finite. Lower the rates.")
    return {name: tensor.cpu().numpy().copy() for name, tensor in state.items()}


def load_arrays(module: nn.Module, state: Arrays) -> None:
    module.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
