"""Demonstrated states, drawn evenly over the space that they cover."""

import torch
from torch import Tensor

from mrfil_ray.agents.replay import Steps
from mrfil_ray.agents.units import Units

MOST = 4000
HEAVIEST = 10.0
"""The weight of the loneliest states, against the median one's."""


class Landmarks:
    """Most rows repeat a steady gait. Episodes fail where rows are few, as in getting under way."""

    def __init__(self, units: Units, demos: Steps) -> None:
        self.states = units.batch(demos.spaced(MOST)).s
        nearest = max(len(self.states) // 100, 3)
        room = torch.cat(
            [
                torch.cdist(part, self.states).kthvalue(nearest, 1).values + 1e-3
                for part in self.states.split(500)
            ]
        )
        self.weights = (room / room.median()).square().clamp(max=HEAVIEST)

    def draw(self, count: int) -> Tensor:
        return self.states[torch.multinomial(self.weights, count, replacement=True)]
